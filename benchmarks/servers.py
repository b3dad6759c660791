"""Starts a server for the length of a benchmark."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

MISGIVING = (sys.executable, "-m", "misgiving", "serve", "--port", "{port}")
PATIENT = ("--request-timeout", "7200")  # On a CPU, many long prompts outlast the usual limit.


@contextmanager
def running(
    command: Sequence[str], health: str = "/health", folder: Path | None = None
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Fills in {port}, and yields the URL and the process once `health` answers 200."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    url, arguments = f"http://127.0.0.1:{port}", [a.replace("{port}", str(port)) for a in command]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(arguments, stdout=log, stderr=log, cwd=folder) as server,
    ):
        try:
            while not _healthy(url + health):
                if server.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{log.read()}\n{arguments[0]} did not start.")
                time.sleep(0.2)
            yield url, server
        finally:
            server.terminate()


@contextmanager
def started(command: Sequence[str]) -> Iterator[str]:
    with running(command) as (url, _):
        yield url


@contextmanager
def serving(*flags: str, checkout: Path | None = None) -> Iterator[httpx.Client]:
    """A client of `misgiving serve` with these flags, as this checkout or another has it."""
    with (
        running([*MISGIVING, *PATIENT, *flags], folder=checkout) as (url, _),
        httpx.Client(base_url=url, timeout=None, trust_env=False) as http,
    ):
        yield http


def _healthy(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).status_code == 200
    return False
