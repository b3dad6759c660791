"""Measures the two limits that a machine sets on the native runner: python -m benchmarks.limits"""

from ctypes import c_double, c_int64, c_void_p
from pathlib import Path
from typing import NamedTuple

import torch

from app.engine.local.runners.native.library import compiled, variants
from app.engine.local.runners.native.memory import allocate

BYTES = 2 << 30  # Far more than any cache holds.
REPEATS = 50_000_000
TRIES = 7


class Limits(NamedTuple):
    bandwidth: float  # Bytes a second.
    arithmetic: float  # Products a second.

    def __str__(self) -> str:
        return (
            f"This machine reads {self.bandwidth / 1e9:.1f} GB a second, and with "
            f"{variants()[0]} makes {self.arithmetic / 1e9:.0f} billion products of int16."
        )


def measure() -> Limits:
    """The best of several tries, since a limit is what is reached when nothing interferes."""
    library = compiled(Path(__file__).with_suffix(".c"), variants()[0])
    library.bandwidth.restype = library.arithmetic.restype = c_double
    memory, threads = allocate(BYTES).fill_(1), torch.get_num_threads()
    start = c_void_p(memory.data_ptr())
    return Limits(
        max(library.bandwidth(start, c_int64(BYTES), threads) for _ in range(TRIES)),
        max(library.arithmetic(start, c_int64(REPEATS), threads) for _ in range(TRIES)),
    )


if __name__ == "__main__":
    print(measure())
