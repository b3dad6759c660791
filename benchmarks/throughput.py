"""Sends the same questions to OpenAI-compatible servers in turn, and compares their speed.

    python -m benchmarks.throughput QUESTIONS NAME=SERVER NAME=SERVER...

A SERVER is a URL, or a command that starts one, with {port} and perhaps {clients} in it. Every
round has new questions, so that no cache or drafter has seen them, and a new order of contenders.
"""

import argparse
import asyncio
import json
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice

import httpx
import numpy as np
from numpy.typing import NDArray

from benchmarks.servers import started
from training.data import sources


@dataclass(frozen=True)
class Load:
    clients: int
    size: int  # Questions in a round.
    max_tokens: int = 64


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)  # Of each round, like the next.
    tokens: list[int] = field(default_factory=list)
    first_tokens: list[float] = field(default_factory=list)  # Of each answer, like the next.
    latencies: list[float] = field(default_factory=list)

    @property
    def pace(self) -> float:
        return sum(self.tokens) / sum(self.seconds)

    @property
    def paces(self) -> NDArray[np.float64]:
        return np.divide(self.tokens, self.seconds)


async def ask(http: httpx.AsyncClient, model: str, question: str, load: Load, tally: Tally) -> None:
    body = {
        "model": model,
        "messages": [{"role": "user", "content": question}],
        "temperature": 0,
        "max_tokens": load.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    start, first = time.perf_counter(), None
    async with http.stream("POST", "/v1/chat/completions", json=body) as response:
        async for line in response.raise_for_status().aiter_lines():
            if line.startswith("data: {"):
                chunk = json.loads(line.removeprefix("data: "))
                if first is None and any(c["delta"].get("content") for c in chunk["choices"]):
                    first = time.perf_counter() - start
                if usage := chunk.get("usage"):
                    tally.tokens[-1] += usage["completion_tokens"]
    tally.latencies.append(time.perf_counter() - start)
    tally.first_tokens.append(first or tally.latencies[-1])


async def run_round(url: str, questions: list[str], load: Load, tally: Tally) -> None:
    async with httpx.AsyncClient(base_url=url, timeout=None, trust_env=False) as http:
        model = (await http.get("/v1/models")).json()["data"][0]["id"]
        work = iter(questions)

        async def client() -> None:
            for question in work:
                await ask(http, model, question, load, tally)

        tally.tokens.append(0)
        start = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(load.clients)))
        tally.seconds.append(time.perf_counter() - start)


def warm_up(urls: dict[str, str], questions: Iterator[str], clients: int) -> None:
    alternate(urls, questions, Load(clients, size=clients), rounds=1)


def alternate(
    urls: dict[str, str], questions: Iterator[str], load: Load, rounds: int
) -> dict[str, Tally]:
    tallies = {name: Tally() for name in urls}
    for number in range(rounds):
        asked = list(islice(questions, load.size))
        for name in reversed(urls) if number % 2 else urls:
            asyncio.run(run_round(urls[name], asked, load, tallies[name]))
    return tallies


def measure(
    servers: dict[str, str], questions: Iterator[str], clients: int, rounds: int, size: int
) -> dict[str, Tally]:
    with ExitStack() as stack:
        urls = {
            name: server.removesuffix("/v1")
            if server.startswith(("http://", "https://"))
            else stack.enter_context(
                started(shlex.split(server.replace("{clients}", f"{clients}")))
            )
            for name, server in servers.items()
        }
        warm_up(urls, questions, clients)
        return alternate(urls, questions, Load(clients, size), rounds)


def heading(first: str) -> str:
    return (
        "| Clients | Server | Answers/s | Tokens/s | First token, s | p95 latency, s "
        f"| Lead of {first} (by round) |\n{'|---' * 7}|"
    )


def row(name: str, clients: int, tally: Tally, first: Tally) -> str:
    ratios = first.paces / tally.paces
    lead = f"{first.pace / tally.pace:.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    cells = (
        f"{len(tally.latencies) / sum(tally.seconds):.2f}",
        f"{tally.pace:.1f}",
        f"{np.median(tally.first_tokens):.2f}",
        f"{np.percentile(tally.latencies, 95):.2f}",
        "" if tally is first else lead,
    )
    return f"| {clients} | {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("questions")
    parser.add_argument("contenders", nargs="+", metavar="NAME=SERVER")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--each", type=int, default=4, help="questions a client in a round")
    parser.add_argument("--fewest", type=int, default=8, help="questions in a round")
    asked = parser.parse_args()
    servers = dict(contender.split("=", 1) for contender in asked.contenders)
    questions = (each.question for each in sources.load(asked.questions).rows)

    print(heading(next(iter(servers))))
    for clients in asked.clients:
        size = max(asked.each * clients, asked.fewest)
        tallies = measure(servers, questions, clients, asked.rounds, size)
        for name, tally in tallies.items():
            print(row(name, clients, tally, next(iter(tallies.values()))), flush=True)


if __name__ == "__main__":
    main()
