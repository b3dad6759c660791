"""Measures false alarms on true prose that the model did not write, through a server.

    python -m benchmarks.prose DATA [--parts articles written] [--limit N] [serve's flags]

DATA holds facts/people.test.jsonl.gz and facts/films.test.jsonl.gz, best-known subjects first.
"""

import argparse
from collections.abc import Iterator, Sequence
from random import Random

import httpx

from app.text.sentences import sentences
from benchmarks.asking import Json, figures, held_out, run, score, share, user
from benchmarks.claims import WAYS
from training.claim_data.subjects import opening, read_tables
from training.claim_data.twins import Falsifier

Exchange = tuple[str, str]  # A request and its reply.
Twin = tuple[Exchange, int]  # With the place of the changed detail.


def articles(http: httpx.Client, asked: argparse.Namespace) -> None:
    """The first two sentences of each article, and each sentence with one detail changed."""
    originals, twins = zip(*_openings(asked), strict=True)
    true = _report_true(http, originals)
    changed = [twin for own in twins for twin in own]
    verdicts = _scored(http, [exchange for exchange, _ in changed])
    false = [  # One that gets no number counts as missed.
        next((c["probability"] for c in verdict["claims"] if c["start"] <= at < c["end"]), 1)
        for (_, at), verdict in zip(changed, verdicts, strict=True)
    ]
    print(share("Twins under 0.5", (chance < 0.5 for chance in false)))
    print(figures("Both", true + false, [True] * len(true) + [False] * len(false)))


def _openings(asked: argparse.Namespace) -> Iterator[tuple[Exchange, list[Twin]]]:
    """Yield each opening with its twins. A twin ends with the sentence that is changed."""
    tables = read_tables(asked.data / "facts", "test")
    for name, count in (("people", asked.limit * 2 // 3), ("films", asked.limit // 3)):
        falsifier = Falsifier(tables[name])
        for facts in [each for each in tables[name] if each["lead"]][:count]:
            request, text = WAYS[name][1].format(facts["name"]), opening(facts["lead"], 2)
            twins = []
            for (start, end), false in falsifier.in_article(facts, text, Random(text)):
                stop = next(each.end for each in sentences(text) if each.end >= end)
                twins.append(((request, text[:start] + false + text[end:stop]), start))
            yield (request, text), twins


def written(http: httpx.Client, _: argparse.Namespace) -> None:
    """True, model-written sentences in free wording."""
    truths = held_out("truths")["truth"]
    _report_true(http, [(each["request"], " ".join(each["sentences"])) for each in truths])


def _report_true(http: httpx.Client, exchanges: Sequence[Exchange]) -> list[float]:
    chances = [c["probability"] for verdict in _scored(http, exchanges) for c in verdict["claims"]]
    count = sum(len(sentences(reply)) for _, reply in exchanges)
    print(share("True sentences under 0.5", (p < 0.5 for p in chances)), f"({count} in all)")
    return chances


def _scored(http: httpx.Client, exchanges: Sequence[Exchange]) -> list[Json]:
    return score(http, ({"messages": user(ask), "response": reply} for ask, reply in exchanges))


if __name__ == "__main__":
    run(__doc__, [articles, written], 270)
