"""Compares the verdict that came with each reply to the one that /v1/score gives the same text.

python -m benchmarks.rescoring QUESTIONS [flags for serve]
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx
import numpy as np

from benchmarks.servers import serving
from training.data.sources import load

CLIENTS = 16


def verdicts(http: httpx.Client, question: str) -> tuple[Any, Any] | None:
    """None for a reply that was cut off, or not scored."""
    body = {"messages": [{"role": "user", "content": question}], "max_tokens": 64}
    (choice,) = http.post("/v1/chat/completions", json=body).raise_for_status().json()["choices"]
    if choice["finish_reason"] != "stop" or choice["correctness"]["status"] != "scored":
        return None
    again = http.post("/v1/score", json=body | {"response": choice["message"]["content"]})
    return choice["correctness"], again.raise_for_status().json()["correctness"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("questions")
    parser.add_argument("--limit", type=int, default=200)
    asked, flags = parser.parse_known_args()
    questions = [row.question for row in load(asked.questions, limit=asked.limit).rows]
    with serving(*flags) as http, ThreadPoolExecutor(CLIENTS) as pool:
        pairs = [pair for pair in pool.map(partial(verdicts, http), questions) if pair]
    same = sum(first["answer"] == again["answer"] for first, again in pairs)
    gaps = [abs(first["probability"] - (again["probability"] or 0)) for first, again in pairs]
    print(
        f"Of {len(pairs)} finished and scored replies, {same} get the same span and "
        f"{gaps.count(0)} the very same probability. It differs by {np.percentile(gaps, 95):.3f} "
        f"at the 95th percentile, and by {max(gaps):.3f} at most."
    )


if __name__ == "__main__":
    main()
