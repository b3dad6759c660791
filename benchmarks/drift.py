"""Measures how far quantised weights, or a change of ours, move the scores, through a server.

    python -m benchmarks.drift DATA [--quantize HOW | --before CHECKOUT] [serve's flags]

The changed server answers TriviaQA and describes subjects. The unchanged one scores those same
replies, so that the figures differ by the scores alone, and not by which replies were written.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import claims
from benchmarks.asking import Json, answered, compare_answers, rescored, user
from benchmarks.servers import serving
from training.collecting.questions import conversation
from training.data.sources import load


def _in_common(choice: Json, other: Json) -> Json:
    """A reply that is given is not known to have been cut off, so its last claim can differ."""
    places = {(claim["start"], claim["end"]) for claim in other["correctness"]["claims"]}
    kept = [c for c in choice["correctness"]["claims"] if (c["start"], c["end"]) in places]
    return choice | {"correctness": choice["correctness"] | {"claims": kept}}


def _chances(choices: Sequence[Json]) -> list[float]:
    return [claim["probability"] for each in choices for claim in each["correctness"]["claims"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--quantize", default="int8")
    change.add_argument("--before", type=Path, help="a checkout of an earlier commit")
    parser.add_argument("--questions", type=int, default=1100)
    parser.add_argument("--limit", type=int, default=570, help="subjects")
    parser.set_defaults(only=())
    asked, flags = parser.parse_known_args()
    rows = load(str(asked.data / "tasks" / "triviaqa.test.jsonl"), limit=asked.questions).rows
    subjects = list(claims.subjects(asked))
    requests = tuple(request for *_, request in subjects)
    with serving(*flags, *(() if asked.before else ("--quantize", asked.quantize))) as http:
        answers, replies = answered(http, rows), claims.described(http, requests)
    with serving(*flags, checkout=asked.before) as http:
        answers_again = rescored(http, map(conversation, rows), answers)
        replies_again = rescored(http, map(user, requests), replies)

    compare_answers(rows, {"changed": answers, "unchanged": answers_again})
    ours = list(map(_in_common, replies, replies_again))
    theirs = list(map(_in_common, replies_again, replies))
    moves = np.abs(np.subtract(_chances(ours), _chances(theirs)))
    print(f"## Claims\nBoth find {len(moves):,} of {len(_chances(replies)):,}.")
    print(f"They move by {moves.mean():.4f} on average, and at most {moves.max():.3f}.")
    for name, own in (("changed", ours), ("unchanged", theirs)):
        print(f"## Those claims, {name}")
        claims.report(subjects, own)


if __name__ == "__main__":
    main()
