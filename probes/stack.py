"""A head in two steps: a regression on each reading, then a small network over what those say."""

from dataclasses import dataclass

import numpy as np

from probes.card import StackCard
from probes.features import pool, statistics
from probes.linear import Linear
from probes.span import Span
from probes.trace import Floats, Trace


@dataclass(frozen=True)
class Stack:
    card: StackCard
    parts: Floats  # [readings, outputs, hidden]
    hidden: Linear  # The parts' outputs and the statistics -> the card's units.
    top: Linear  # All of those -> the outputs.

    @property
    def taps(self) -> tuple[str, ...]:
        return tuple(reading.tap for reading in self.card.recipe.readings)

    def __call__(self, trace: Trace, span: Span | None) -> Floats:
        """-> [outputs]: log-odds."""
        recipe = self.card.recipe
        readings = np.array([pool(trace, r.tap, r.pooling, span) for r in recipe.readings])
        said = np.einsum("rh,roh->ro", readings, self.parts).ravel()
        return self.combine(np.concatenate([said, statistics(recipe.statistics, trace, span)]))

    def combine(self, inputs: Floats) -> Floats:
        return self.top(np.concatenate([inputs, np.tanh(self.hidden(inputs))], axis=-1))
