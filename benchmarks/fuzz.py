"""Fuzzes every route of a server process, among valid streams and clients that leave.

    python -m benchmarks.fuzz --requests 100000

The tests' fake engine stands in for the model. It exits 1 if a check fails.
"""

import argparse
import gc
import json
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from random import Random

import httpx

from benchmarks.fuzz_cases import Case, Route, routes
from benchmarks.servers import started
from benchmarks.soak import at_rest

FAKE_SERVER = Path(__file__).parents[1] / "tests" / "fake_server.py"
HANG = 30.0  # Seconds without a byte.
LONGEST_ERROR = 2000  # Bytes.
ENDINGS = ("response.completed", "response.incomplete")
LEAVING = ("left within the body", "left before the reply", "left during the reply")


@dataclass
class Tally:
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)  # By route and outcome.
    faults: list[str] = field(default_factory=list)
    distinct: set[int] = field(default_factory=set)
    health: list[float] = field(default_factory=list)  # Seconds.


class Client:
    """One connection, kept alive. It is plain http.client, which costs far less than httpx."""

    def __init__(self, url: str, found: Sequence[Route], seed: int) -> None:
        self._http = HTTPConnection(url.removeprefix("http://"), timeout=HANG)
        self._routes, self._seed = found, seed
        self._weights = [1 if route.example is None else 12 for route in found]
        self._streaming = [route for route in found if route.streams]
        self._names = {"model": "unknown"}  # The model's, and the id of each route's last response.

    def run(self, numbers: Iterable[int]) -> list[tuple[Case, str]]:
        with closing(self._http):
            return [self._request(Random(f"{self._seed} {number}")) for number in numbers]

    def _request(self, chance: Random) -> tuple[Case, str]:
        luck = chance.random()
        if is_valid := luck < 0.06:
            case = chance.choice(self._streaming).valid_stream()
        else:
            names = list(self._names.values())
            (route,) = chance.choices(self._routes, self._weights)
            case = route.fuzzed(chance, names[int(chance.random() * len(names))])
        try:
            if case.body and chance.random() < (0.3 if is_valid else 0.03):
                return case, self._leave(case, chance.choice(LEAVING))
            return case, self._complete(case, is_valid)
        except (OSError, HTTPException, ValueError, LookupError) as error:
            self._http.close()
            return case, f"fault: {error!r}"

    def _send(self, case: Case, upto: int | None = None) -> None:
        headers = {"Content-Type": "application/json", "Content-Length": str(len(case.body))}
        self._http.request(case.method, case.path, case.body[:upto], headers)

    def _leave(self, case: Case, when: str) -> str:
        self._send(case, len(case.body) // 2 if when == LEAVING[0] else None)
        if when == LEAVING[2]:
            self._http.getresponse().close()
        self._http.close()
        return when

    def _complete(self, case: Case, is_valid: bool) -> str:
        self._send(case)
        response = self._http.getresponse()
        status, kind, body = response.status, response.getheader("Content-Type"), response.read()
        if status >= 500 or (is_valid and status != 200):
            return f"fault: {status} {body[:200]!r}"
        if status != 200:
            worded = case.method == "HEAD" or json.loads(body)["error"]["message"]
            return str(status) if worded and len(body) < LONGEST_ERROR else "fault: a bad error"
        if kind and kind.startswith("text/event-stream"):
            return "200 stream" if _is_whole(body) else f"fault: a stream ends {body[-200:]!r}"
        if case.body and "usage" in (reply := json.loads(body)):
            self._names |= {"model": reply["model"], case.route: reply["id"]}
        return "200"


def _is_whole(stream: bytes) -> bool:
    """Each event is JSON and no error, and the last is one of the wire formats' endings."""
    data = re.findall(rb"^data: (.*)$", stream, re.MULTILINE)
    events = [json.loads(each) for each in data if each != b"[DONE]"]
    if any(event.get("error") or event.get("type") == "error" for event in events):
        return False
    return b"[DONE]" in data[-1:] or events[-1]["type"] in ENDINGS


def fuzz(
    url: str, found: Sequence[Route], numbers: range, *, seed: int, clients: int, tally: Tally
) -> None:
    """A request's number and the seed decide it, but for ids. Meanwhile /health is asked."""
    work: Iterator[int] = iter(numbers)
    with (
        ThreadPoolExecutor(clients) as pool,
        closing(HTTPConnection(url.removeprefix("http://"), timeout=HANG)) as poller,
    ):
        running = [pool.submit(Client(url, found, seed).run, work) for _ in range(clients)]
        while wait(running, 0.05).not_done:
            start = time.perf_counter()
            poller.request("GET", "/health")
            if b'"ok"' not in (said := poller.getresponse().read()):
                tally.faults.append(f"/health said {said!r}")
            tally.health.append(time.perf_counter() - start)
    for case, outcome in (each for client in running for each in client.result()):
        tally.distinct.add(hash(case))
        tally.outcomes[case.route, outcome.partition(":")[0]] += 1
        if outcome.startswith("fault"):
            tally.faults.append(f"{outcome}\n    {case.method} {case.path} {case.body[:1000]!r}")


def report(tally: Tally, rests: Sequence[dict[str, float]], warnings: str) -> bool:
    """`rests` are the server's metrics after each tenth of the requests."""
    print(f"{tally.outcomes.total()} requests, of which {len(tally.distinct)} differ")
    for name in sorted({route for route, _ in tally.outcomes}):
        own = sorted((what, n) for (route, what), n in tally.outcomes.items() if route == name)
        print(f"  {name}:", ", ".join(f"{what} x {n}" for what, n in own))
    print(f"The server took {rests[-1]['process_cpu_seconds_total']:.0f} s of processor time.")
    print(*tally.faults[:20], warnings[:5000], sep="\n")
    memory = [round(each["process_resident_memory_bytes"] / 1e6) for each in rests]
    left = rests[-1]["num_requests_running"] + rests[-1]["num_requests_waiting"]
    waits = sorted(1000 * each for each in tally.health)
    checks = {
        f"5xx, hangs and broken responses: {len(tally.faults)}": not tally.faults,
        f"warnings and errors in the log: {len(warnings.splitlines())} lines": not warnings,
        f"requests left in the engine: {left:.0f}": not left,
        f"resident memory, in MB: {memory}": memory[-1] <= 1.1 * memory[0],
        f"/health, {len(waits)} times: median {waits[len(waits) // 2]:.0f} ms, 99th percentile "
        f"{waits[len(waits) * 99 // 100]:.0f} ms, slowest {waits[-1]:.0f} ms": waits[-1] <= 300,
    }
    for check, passed in checks.items():
        print("ok  " if passed else "FAIL", check)
    return all(checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--draws", type=int, default=100, help="Of each route, valid and not.")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    tally, rests = Tally(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        started([sys.executable, str(FAKE_SERVER), "{port}", folder]) as url,
    ):
        document = httpx.get(f"{url}/openapi.json", trust_env=False).json()
        found = routes(document, asked.seed, asked.draws)
        gc.freeze()  # A full collection in this process would count as a slow /health.
        for tenth in range(10):
            numbers = range(tenth, asked.requests, 10)
            fuzz(url, found, numbers, seed=asked.seed, clients=asked.clients, tally=tally)
            rests.append(at_rest(url))
            print(f"{tally.outcomes.total()} sent, {len(tally.faults)} faults", file=sys.stderr)
        warnings = Path(folder, "warnings.log").read_text()
    sys.exit(not report(tally, rests, warnings))


if __name__ == "__main__":
    main()
