"""Soaks a server with mixed, malformed and abandoned requests, and checks that it stays sound.

    python -m benchmarks.soak --model HuggingFaceTB/SmolLM2-360M-Instruct

Flags that it does not know go to `misgiving serve`. It exits 1 if a check fails. Each request
holds a number of its own for the model to repeat, which shows whose reply a client was given.
"""

import argparse
import asyncio
import json
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.servers import MISGIVING, started

HANG = 120.0  # Seconds without a byte.
CHAT = "/v1/chat/completions"
VARIANTS: list[dict[str, Any]] = [
    {},
    {"stream": True},
    {"stream": True, "logprobs": True, "top_logprobs": 2},
    {"stop": ["\n", "?"]},
    {"temperature": 0.7, "top_p": 0.9},
    {"stream": True, "n": 2, "temperature": 0.5},
    {"correctness": {"min_probability": 0.1}},
]
MALFORMED = [
    b"{",
    b"[" * 5000,
    b'{"messages": "x"}',
    b'{"messages": [{"role": "user", "content": "x"}], "model": "other"}',
    b'{"messages": [{"role": "user", "content": "x"}], "max_tokens": -2}',
    b'{"messages": [{"role": "user", "content": "x"}], "correctness": {"x": 1}}',
    b'{"messages": [{"role": "user", "content": "%s"}]}' % (b"word " * 40_000),
    b" " * (3 << 20),
]


@dataclass
class Tally:
    numbers: set[str]  # Every request's.
    outcomes: Counter[str] = field(default_factory=Counter)
    polls: list[float] = field(default_factory=list)  # Seconds, of /health and /metrics.


def draw(number: str) -> tuple[str, dict[str, Any]]:
    """A well-formed request: its route and its body."""
    chance = random.Random(number)
    messages = [{"role": "user", "content": f"Repeat this number: {number}"}]
    match chance.randrange(10):
        case 0:
            return "/v1/score", {"messages": messages, "response": f"It is {number}."}
        case 1:
            return "/v1/completions", {"prompt": f"{number}, {number},", "max_tokens": 8}
    return CHAT, {"messages": messages, "max_tokens": 14} | chance.choice(VARIANTS)


async def complete(http: httpx.AsyncClient, number: str, tally: Tally) -> str:
    route, body = draw(number)
    response = await http.post(route, json=body)
    if response.status_code != 200:
        return f"unexpected {response.status_code}"
    if route == "/v1/score":
        answer = response.json()["correctness"]["answer"]
        own = not answer or body["response"][answer["start"] : answer["end"]] == answer["text"]
        return "answered" if own else "misdelivered"
    events = re.findall(r"^data: (\{.*)$", response.text, re.MULTILINE) or [response.text]
    chunks = [json.loads(event) for event in events]
    if any("error" in chunk for chunk in chunks):
        return "unexpected error event"
    texts = ["", ""]
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        message = choice.get("message") or choice.get("delta") or {}
        texts[choice["index"]] += choice.get("text") or message.get("content") or ""
    repeated = set(re.findall(r"\d+", " ".join(texts))) & tally.numbers
    own_id = all(chunk["id"].endswith(response.headers["X-Request-Id"]) for chunk in chunks)
    if repeated - {number} or not own_id:
        return "misdelivered"
    return "answered with its own number" if repeated else "answered"


async def abandon(http: httpx.AsyncClient, number: str) -> str:
    """Leaves a long reply while it is queued, being read in, or being written."""
    chance = random.Random(number)
    messages = [{"role": "user", "content": f"Write a long story about {number}."}]
    body = {"messages": messages, "max_tokens": 64, "stream": chance.random() < 0.5}
    with suppress(TimeoutError):
        response = await asyncio.wait_for(http.post(CHAT, json=body), chance.uniform(0.01, 1.5))
        return "answered" if response.status_code == 200 else f"unexpected {response.status_code}"
    return "abandoned"


async def malform(http: httpx.AsyncClient, number: str) -> str:
    content, headers = random.Random(number).choice(MALFORMED), {"Content-Type": "application/json"}
    status = (await http.post(CHAT, content=content, headers=headers)).status_code
    return "refused" if status in (400, 404, 413) else f"unexpected {status}"


def connect(url: str) -> httpx.AsyncClient:
    return httpx.AsyncClient(base_url=url, timeout=HANG, verify=False, trust_env=False)


async def client(url: str, work: Iterator[tuple[int, str]], tally: Tally) -> None:
    async with connect(url) as http:
        for index, number in work:
            try:
                if index % 5 == 0:
                    outcome = await abandon(http, number)
                elif index % 10 == 1:
                    outcome = await malform(http, number)
                else:
                    outcome = await complete(http, number, tally)
            except httpx.HTTPError as error:
                outcome = f"unexpected {type(error).__name__}"
            tally.outcomes[outcome] += 1


async def poll(url: str, tally: Tally) -> None:
    async with connect(url) as http:
        while True:
            for route in ("/health", "/metrics"):
                await asyncio.sleep(0.1)
                start = time.perf_counter()
                (await http.get(route)).raise_for_status()
                tally.polls.append(time.perf_counter() - start)


async def load(url: str, numbers: list[str], clients: int) -> Tally:
    tally, work = Tally(set(numbers)), enumerate(numbers)
    async with asyncio.TaskGroup() as group:
        polling = group.create_task(poll(url, tally))
        await asyncio.gather(*(client(url, work, tally) for _ in range(clients)))
        polling.cancel()
    return tally


def at_rest(url: str) -> dict[str, float]:
    """The metrics, with labelled series added up, once abandoned work has had time to leave."""
    time.sleep(2)
    totals: dict[str, float] = {}
    for family in text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text):
        for sample in family.samples:
            name = sample.name.removeprefix("misgiving_")
            totals[name] = totals.get(name, 0) + sample.value
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--warm-up", type=int, default=200)
    parser.add_argument("--clients", type=int, default=64)
    asked, flags = parser.parse_known_args()
    drawn = random.Random(0).sample(range(10**6, 10**7), asked.warm_up + asked.requests)
    numbers = [str(number) for number in drawn]

    with started([*MISGIVING, *flags]) as url:
        asyncio.run(load(url, numbers[: asked.warm_up], asked.clients))
        before, start = at_rest(url), time.perf_counter()
        tally = asyncio.run(load(url, numbers[asked.warm_up :], asked.clients))
        seconds, after = time.perf_counter() - start, at_rest(url)

    print(f"{asked.requests} requests from {asked.clients} clients in {seconds:.0f} s")
    for outcome, count in tally.outcomes.most_common():
        print(f"{count:6} {outcome}")
    faults = sum(n for outcome, n in tally.outcomes.items() if outcome.startswith("unexpected"))
    wrong = tally.outcomes["misdelivered"]
    warm, final = (each["process_resident_memory_bytes"] / 1e6 for each in (before, after))
    held = after["kv_cache_usage_perc"]
    polls = sorted(1000 * each for each in tally.polls)
    checks = {
        f"5xx, hangs and other unexpected outcomes: {faults}": not faults,
        f"replies given to the wrong client: {wrong}": not wrong,
        f"KV cache in use at the end: {held:.0%}": held == before["kv_cache_usage_perc"] == 0,
        f"resident memory: {warm:.0f} MB, then {final:.0f} MB": abs(final / warm - 1) <= 0.1,
        f"/health and /metrics, {len(polls)} times: median {polls[len(polls) // 2]:.0f} ms, "
        f"slowest {polls[-1]:.0f} ms": polls[-1] <= 200,
    }
    for check, passed in checks.items():
        print("ok  " if passed else "FAIL", check)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
