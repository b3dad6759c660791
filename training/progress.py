"""Progress on standard error: a bar with the time left on a terminal, and lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

SECONDS_BETWEEN_LINES = 30


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yields a function to call once for each finished item."""
    console = Console(stderr=True)
    if console.is_terminal:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, speed_estimate_period=120) as bar:
            task = bar.add_task(label, total=total, completed=done)
            yield lambda: bar.advance(task)
        return

    started = last_line = time.monotonic()
    count = done

    def advance() -> None:
        nonlocal count, last_line
        count += 1
        if (now := time.monotonic()) - last_line >= SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - started) / (count - done) * (total - count)))
            say(f"{label}: {count}/{total}, {left} left")
            last_line = now

    say(f"{label}: {done}/{total}")
    yield advance
