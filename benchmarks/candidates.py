"""Times a choice among candidates against one answer, in turns, on one server with no drafting.

python -m benchmarks.candidates QUESTIONS [flags for serve]
"""

import argparse
import time

import httpx

from benchmarks.servers import serving
from training.data.sources import load


def seconds(http: httpx.Client, question: str, candidates: int | None) -> float:
    body = {
        "messages": [{"role": "user", "content": question}],
        "max_tokens": 64,
        "correctness": {"candidates": candidates} if candidates else {},
    }
    start = time.perf_counter()
    http.post("/v1/chat/completions", json=body).raise_for_status()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("questions")
    parser.add_argument("--limit", type=int, default=30)
    parser.add_argument("--candidates", type=int, default=8)
    asked, flags = parser.parse_known_args()
    totals = dict.fromkeys((None, asked.candidates), 0.0)
    with serving("--no-drafting", *flags) as http:
        seconds(http, "Hello!", None)
        for number, row in enumerate(load(asked.questions, limit=asked.limit).rows):
            # Whichever goes second finds the prompt in the cache, so they take turns at that too.
            for candidates in list(totals)[:: -1 if number % 2 else 1]:
                totals[candidates] += seconds(http, row.question, candidates)
    one, several = totals.values()
    print(f"{asked.candidates} candidates take {several / one:.2f} times as long as one answer.")


if __name__ == "__main__":
    main()
