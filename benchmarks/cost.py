"""Measures what scoring claims takes from the tokens a second of streamed replies.

    python -m benchmarks.cost DATA [--rounds ALONE AT_16] [serve's flags]

Two servers get the same new prompts in turns, so that neither finds them in its cache, and one of
the two scores them. They change parts and order from round to round.
"""

import argparse
import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from random import Random

import httpx
import numpy as np

from benchmarks.asking import user
from benchmarks.claims import REPLY_TOKENS, subjects
from benchmarks.servers import serving

CLIENTS = (1, 16)


def pace(http: httpx.Client, requests: Sequence[str], *, enabled: bool) -> float:
    """In tokens a second, since rounding can part a reply from its twin."""

    def tokens(request: str) -> int:
        body = {
            "messages": user(request),
            "temperature": 0,
            "max_tokens": REPLY_TOKENS,
            "stream": True,
            "stream_options": {"include_usage": True},
            "correctness": {"enabled": enabled},
        }
        events = http.post("/v1/chat/completions", json=body).raise_for_status().text
        *_, usage, _done = events.split("\n\ndata: ")
        return int(json.loads(usage)["usage"]["completion_tokens"])

    start = time.perf_counter()
    with ThreadPoolExecutor(len(requests)) as pool:
        return sum(pool.map(tokens, requests)) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, nargs=2, default=(40, 20))
    asked, flags = parser.parse_known_args(namespace=argparse.Namespace(only=()))
    asked.limit = sum(CLIENTS) * (1 + max(asked.rounds))
    requests = [request for *_, request in subjects(asked)]
    Random(0).shuffle(requests)
    unseen = iter(requests)
    with serving(*flags) as one, serving(*flags) as other:
        for clients, rounds in zip(CLIENTS, asked.rounds, strict=True):
            costs = []
            for number in range(1 + rounds):  # The first only warms them.
                own = list(islice(unseen, clients))
                turns = list(zip((one, other), (number % 2 == 0, number % 2 == 1), strict=True))
                order = turns if number % 4 < 2 else turns[::-1]
                paces = {enabled: pace(http, own, enabled=enabled) for http, enabled in order}
                costs.append(1 - paces[True] / paces[False])
            draws = np.random.default_rng(0).choice(costs[1:], (1000, rounds))
            low, high = np.percentile(np.median(draws, axis=1), [2.5, 97.5])
            cost = np.median(costs[1:])
            print(f"At {clients} clients scoring costs {cost:.1%} ({low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
