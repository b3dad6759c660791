"""Measures what scoring claims takes from the tokens a second of streamed replies.

    python -m benchmarks.cost DATA [--clients N...] [--rounds N] [serve's flags]

Two servers get the same new prompts, and one of the two scores them. They change parts with each
round. A shared machine's speed wanders by far more than the cost, so they run in alternate slices
of time, each with the other stopped.
"""

import argparse
import json
import signal
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median

import httpx

from benchmarks.asking import user
from benchmarks.claims import REPLY_TOKENS, subjects
from benchmarks.servers import MISGIVING, running

SLICE = 0.2  # Seconds.
# Drafts and prefill that is paced by the clock would give the two servers different steps.
FLAGS = ("--no-drafting", "--prefill-tokens", "512")

Server = tuple[str, subprocess.Popen[bytes]]


def paces(scoring: Server, plain: Server, requests: Sequence[str]) -> list[float]:
    """In tokens a second, since rounding can part a reply from its twin."""
    urls, processes = (scoring[0], plain[0]), (scoring[1], plain[1])
    seconds = [0.0, 0.0]
    with (
        httpx.Client(timeout=None, trust_env=False) as http,
        ThreadPoolExecutor(2 * len(requests)) as pool,
    ):
        try:
            for process in processes:
                process.send_signal(signal.SIGSTOP)
            loads = [
                [pool.submit(_tokens, http, url, text, enabled=enabled) for text in requests]
                for url, enabled in zip(urls, (True, False), strict=True)
            ]
            while busy := [n for n, load in enumerate(loads) if wait(load, 0).not_done]:
                for number in busy:
                    start = time.perf_counter()
                    processes[number].send_signal(signal.SIGCONT)
                    wait(loads[number], SLICE)
                    processes[number].send_signal(signal.SIGSTOP)
                    seconds[number] += time.perf_counter() - start
        finally:
            for process in processes:
                process.send_signal(signal.SIGCONT)
    return [sum(r.result() for r in load) / own for load, own in zip(loads, seconds, strict=True)]


def _tokens(http: httpx.Client, url: str, request: str, *, enabled: bool) -> int:
    body = {
        "messages": user(request),
        "temperature": 0,
        "max_tokens": REPLY_TOKENS,
        "stream": True,
        "stream_options": {"include_usage": True},
        "correctness": {"enabled": enabled},
    }
    events = http.post(f"{url}/v1/chat/completions", json=body).raise_for_status().text
    *_, usage, _done = events.split("\n\ndata: ")
    return int(json.loads(usage)["usage"]["completion_tokens"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clients", type=int, nargs="+", default=(1, 16))
    parser.add_argument("--rounds", type=int, default=4)
    asked, flags = parser.parse_known_args(namespace=argparse.Namespace(only=(), limit=600))
    requests = [request for *_, request in subjects(asked)]
    Random(0).shuffle(requests)
    unseen, command = iter(requests), [*MISGIVING, *FLAGS, *flags]
    with running(command) as one, running(command) as other:
        paces(one, other, [next(unseen)])  # Warms them.
        for clients in asked.clients:
            costs = []
            for _ in range(asked.rounds):
                one, other = other, one
                scored, plain = paces(one, other, list(islice(unseen, clients)))
                costs.append(1 - scored / plain)
            rounds = ", ".join(f"{cost:.1%}" for cost in costs)
            print(f"At {clients} clients scoring costs {median(costs):.1%} ({rounds})", flush=True)


if __name__ == "__main__":
    main()
