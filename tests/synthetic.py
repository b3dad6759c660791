"""Traces that no model wrote."""

import re

import numpy as np

from probes.trace import Trace


def trace_of(text, width=2):
    offsets = tuple((at, min(at + width, len(text))) for at in range(0, len(text), width))
    figures = np.full(len(offsets), -0.5, np.float32)
    rows = np.random.default_rng(0).normal(size=(4 + len(offsets), 4)).astype(np.float32)
    return Trace(text, offsets, figures, figures, -figures, {"layer": rows})


def unmarked(marked):
    """`a [b] c` -> the text without its brackets, and where they were."""
    return re.sub(r"[\[\]]", "", marked), marked.index("["), marked.index("]") - 1
