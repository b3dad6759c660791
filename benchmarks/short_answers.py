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
    print(f"## By {asked.beside}")
    report_answers(rows, [c | {"correctness": v} for c, v in zip(choices, verdicts, strict=True)])


if __name__ == "__main__":
    main()
