"""Measures how claims are checked against passages, through a server.

    python -m benchmarks.sources DATA [--parts PART...] [--limit N] [--only SET...] [serve's flags]

DATA holds claims/SET.test.jsonl.gz, which people marked, and questions/squad2.test.jsonl.gz. The
help centre is invented and model-written, and training uses none of it.
"""

import argparse
import time
from collections.abc import Callable, Sequence

import httpx
import numpy as np

from benchmarks import help_centre
from benchmarks.asking import (
    Json,
    answered,
    claims_of,
    figures,
    held_out,
    report_answers,
    run,
    score,
    share,
)
from benchmarks.checker import Checker, word_overlap
from probes.words import overlap
from training import metrics
from training.data.sources import load
from training.lessons.marking import Marking
from training.row import Row

SETS = ("ragtruth_qa", "ragtruth_summary", "ragtruth_data2txt", "qa_feedback")


def _test_rows(asked: argparse.Namespace, name: str) -> list[Row]:
    """Those on one passage come together, so that the server reads it once."""
    rows = load(str(asked.data / f"{name}.test.jsonl.gz"), limit=asked.limit).rows
    return sorted(rows, key=lambda row: row.context or "")


def marked(http: httpx.Client, asked: argparse.Namespace, checker: Checker | None = None) -> None:
    for name in asked.only or SETS:
        rows = _test_rows(asked, f"claims/{name}")
        start = time.perf_counter()
        verdicts = score(
            http,
            ({"messages": r.messages, "response": r.response, "writer": r.writer} for r in rows),
        )
        print(f"{name}: {(time.perf_counter() - start) / len(rows):.1f} s a reply")
        _report(rows, verdicts, checker)


def beside_a_checker(http: httpx.Client, asked: argparse.Namespace) -> None:
    marked(http, asked, Checker())


def _report(rows: Sequence[Row], verdicts: Sequence[Json], checker: Checker | None) -> None:
    rivals: dict[str, Callable[[str, Sequence[str]], list[float]]] = {"word overlap": word_overlap}
    if checker:
        rivals["the checker"] = checker
    of_claims, of_replies, inside = [], [], []
    for number, (row, verdict) in enumerate(zip(rows, verdicts, strict=True)):
        marking, claims = Marking(row.response or "", row.marks, "sources"), claims_of(verdict)
        inside += [any(overlap(place, (c.start, c.end)) for c in claims) for place in marking.wrong]
        if not claims:
            continue
        theirs = np.array(
            [rival(row.context or "", [c.text for c in claims]) for rival in rivals.values()]
        )
        for claim, own in zip(claims, theirs.T, strict=True):
            if (right := marking.of(claim)) is not None:
                of_claims.append((claim.probability, right, row.writer, number, *own))
        of_replies.append(
            (verdict["all_claims"], not marking.wrong, row.writer, number, *theirs.min(axis=1))
        )
    print(" ", share("Replies with claims", (bool(verdict["claims"]) for verdict in verdicts)))
    print(" ", share("Marked spans inside a claim", inside))
    for name, points in (("Claims", of_claims), ("Replies", of_replies)):
        chances, correct, writers, replies, *others = zip(*points, strict=True)
        beside = dict(zip(rivals, others, strict=True))
        print(" ", figures(name, chances, correct, beside, {"writer": writers, "reply": replies}))
    print(f"  F1 of flagging the replies under 0.5: {metrics.f1_of_wrong(chances, correct):.3f}")
    if checker:
        print(f"  The checker took {checker.reset() / len(of_replies):.1f} s a reply")


def squad(http: httpx.Client, asked: argparse.Namespace) -> None:
    rows = _test_rows(asked, "questions/squad2")
    report_answers(rows, answered(http, rows))


def support(http: httpx.Client, asked: argparse.Namespace) -> None:
    rows = help_centre.questions(help_centre.halves()[1])
    report_answers(rows, answered(http, rows))


def pairs(http: httpx.Client, asked: argparse.Namespace) -> None:
    articles = held_out("help_centre")["article"]
    for kind in ("yes_no", "numbers"):
        bodies = [
            {
                "messages": help_centre.messages(each["ask"], article, articles),
                "response": each[side],
            }
            for article in articles
            for each in article[kind]
            for side in ("right", "wrong")
        ]
        verdicts = score(http, bodies)
        for field in ("probability", "all_claims"):
            chances = np.array([verdict[field] for verdict in verdicts], float).reshape(-1, 2)
            print(
                share(
                    f"{kind}: the right reply has the higher {field}", chances[:, 0] > chances[:, 1]
                )
            )


if __name__ == "__main__":
    run(__doc__, [marked, beside_a_checker, squad, support, pairs], 600)
