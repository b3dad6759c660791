"""Measures short answers through a server, and what another probe says of the same replies.

python -m benchmarks.short_answers QUESTIONS [--beside PROBE] [--limit N] [serve's flags]
"""

import argparse

from benchmarks.asking import answered, compare_answers, report_answers, rescored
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
        again = rescored(http, map(conversation, rows), choices)
    compare_answers(rows, {"The server's own probe": choices, asked.beside: again})


if __name__ == "__main__":
    main()
