"""Measures short answers through a server, and what another probe says of the same replies.

python -m benchmarks.short_answers QUESTIONS [--beside PROBE] [--limit N] [serve's flags]
"""

import argparse

from benchmarks.asking import answered, report_answers, score
from benchmarks.servers import serving
from training.collecting.questions import conversation
from training.data.sources import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("questions")
    parser.add_argument("--beside")
    parser.add_argument("--limit", type=int, default=1000)
    asked, flags = parser.parse_known_args()
    rows = load(asked.questions, limit=asked.limit).rows
    with serving(*flags) as http:
        choices = answered(http, rows)
    report_answers(rows, choices)
    if not asked.beside:
        return
    with serving(*flags, "--probe", asked.beside) as http:
        verdicts = score(
            http,
            (
                {"messages": conversation(row), "response": choice["message"]["content"]}
                for row, choice in zip(rows, choices, strict=True)
            ),
        )
    # A reply that is given is not known to have been cut off, so only the same rows compare.
    shared = [
        (row, choice, choice | {"correctness": verdict})
        for row, choice, verdict in zip(rows, choices, verdicts, strict=True)
        if choice["correctness"]["answer"] and verdict["answer"]
    ]
    both, *each = zip(*shared, strict=True)
    for name, own in zip(("the server's own probe", asked.beside), each, strict=True):
        print(f"## Where both score, by {name}")
        report_answers(both, own)


if __name__ == "__main__":
    main()
