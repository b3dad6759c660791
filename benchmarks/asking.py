"""What the benchmarks of accuracy share: asking a server many things, and a line of figures."""

import argparse
import tomllib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

from app.scoring.verdict import Claim, Detail
from benchmarks.servers import serving
from training import metrics
from training.collecting.questions import conversation
from training.grading.grader import is_correct
from training.row import Row

Json = dict[str, Any]
Part = Callable[[httpx.Client, argparse.Namespace], None]

CLIENTS = 48


def run(description: str | None, every: Sequence[Part], limit: int) -> None:
    """The command line of a benchmark in parts: DATA [--parts ...] [flags for serve]."""
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--limit", type=int, default=limit)
    parser.add_argument("--only", nargs="+", default=(), help="Of the tables, or the marked sets.")
    asked, flags = parser.parse_known_args()
    with serving(*flags) as http:
        for name in asked.parts:
            print(f"## {name}", flush=True)
            parts[name](http, asked)


def held_out(name: str) -> Json:
    return tomllib.loads((Path(__file__).parent / "material" / f"{name}.toml").read_text("utf-8"))


def user(text: str) -> list[Json]:
    return [{"role": "user", "content": text}]


def chat(http: httpx.Client, bodies: Iterable[Json]) -> list[Json]:
    """The first choice of each, greedy and with its log-probabilities."""
    usual = {"temperature": 0, "logprobs": True}
    return [r["choices"][0] for r in _post(http, "chat/completions", (usual | b for b in bodies))]


def score(http: httpx.Client, bodies: Iterable[Json]) -> list[Json]:
    return [response["correctness"] for response in _post(http, "score", bodies)]


def answered(http: httpx.Client, rows: Sequence[Row]) -> list[Json]:
    return chat(http, ({"messages": conversation(row), "max_tokens": 64} for row in rows))


def rescored(
    http: httpx.Client, conversations: Iterable[object], choices: Sequence[Json]
) -> list[Json]:
    """Another server's choices, with this one's verdicts on them."""
    bodies = (
        {"messages": messages, "response": choice["message"]["content"]}
        for messages, choice in zip(conversations, choices, strict=True)
    )
    pairs = zip(choices, score(http, bodies), strict=True)
    return [choice | {"correctness": verdict} for choice, verdict in pairs]


def compare_answers(rows: Sequence[Row], versions: Mapping[str, Sequence[Json]]) -> None:
    """A reply that is given is not known to have been cut off, so only the same rows compare."""
    shared = [
        each
        for each in zip(rows, *versions.values(), strict=True)
        if all(choice["correctness"]["answer"] for choice in each[1:])
    ]
    both, *columns = zip(*shared, strict=True)
    for (name, choices), own in zip(versions.items(), columns, strict=True):
        print(f"## {name}")
        print(share("With a span", (bool(c["correctness"]["answer"]) for c in choices)))
        report_answers(both, own)


def report_answers(rows: Sequence[Row], choices: Sequence[Json]) -> None:
    verdicts = [choice["correctness"] for choice in choices]
    print(share("Scored", (verdict["status"] == "scored" for verdict in verdicts)))
    print(share("Against sources", (verdict.get("basis") == "sources" for verdict in verdicts)))
    points = []
    for row, choice, verdict in zip(rows, choices, verdicts, strict=True):
        if answer := verdict["answer"]:
            right = not row.unanswerable and is_correct(row, choice["message"]["content"])
            lowest = lowest_logprob(choice, answer["start"], answer["end"])
            points.append((verdict["probability"], right, lowest, row.unanswerable))
    groups = {"Replies": points}
    if any(row.unanswerable for row in rows):
        groups["  where there is an answer"] = [point for point in points if not point[3]]
    for name, own in groups.items():
        chances, correct, lowests, _ = zip(*own, strict=True)
        print(figures(name, chances, correct, {"lowest log-probability": lowests}))


def claims_of(correctness: Json) -> list[Claim]:
    return [
        Claim(
            c["text"],
            c["start"],
            c["end"],
            c["probability"],
            tuple(Detail(**d) for d in c["details"]),
        )
        for c in correctness["claims"]
    ]


def lowest_logprob(choice: Json, start: int, end: int) -> float:
    """Of the tokens that wrote these code points of the content."""
    content, at, own = choice["message"]["content"], 0, []
    first, last = len(content[:start].encode()), len(content[:end].encode())
    for token in choice["logprobs"]["content"]:
        if at < last and (at := at + len(token["bytes"])) > first:
            own.append(token["logprob"])
    return float(min(own, default=0.0))


def figures(
    name: str,
    probabilities: Sequence[float],
    right: Sequence[bool],
    rivals: Mapping[str, Sequence[float]] | None = None,
    within: Mapping[str, Sequence[Hashable]] | None = None,
) -> str:
    if (interval := metrics.auc_interval(probabilities, right)) is None:
        return f"{name}: {len(right):,}, not both right and wrong"
    parts = [
        f"{name}: {len(right):,}, {1 - sum(right) / len(right):.1%} wrong",
        "AUC {:.3f} ({:.3f} to {:.3f})".format(metrics.auc(probabilities, right) or 0, *interval),
        *(
            f"within one {group} {area:.3f} ({metrics.pairs_within(right, groups):,} pairs)"
            for group, groups in (within or {}).items()
            if (area := metrics.auc_within(probabilities, right, groups)) is not None
        ),
        *(f"{rival} {metrics.auc(own, right):.3f}" for rival, own in (rivals or {}).items()),
        f"ECE {metrics.ece(probabilities, right):.3f}",
        f"by chance {metrics.ece_of_perfect_calibration(probabilities):.3f}",
    ]
    return ", ".join(parts)


def share(name: str, holds: Iterable[bool]) -> str:
    own = list(holds)
    return f"{name}: {sum(own):,} of {len(own):,}, {sum(own) / max(len(own), 1):.1%}"


def _post(http: httpx.Client, route: str, bodies: Iterable[Json]) -> list[Json]:
    def post(body: Json) -> Json:
        response = http.post(f"/v1/{route}", json=body)
        if not response.is_success:
            raise SystemExit(f"The server refused {body}: {response.text}")
        return dict(response.json())

    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(post, bodies))
