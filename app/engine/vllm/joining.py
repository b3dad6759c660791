"""Joins a request's two streams, vLLM's tokens and the worker's rows, which come in no order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.interface import Activations, Finish, Request, Token, Update
from app.engine.vllm.rows import TokenRow


class Sampled(NamedTuple):
    """What vLLM added to a reply. It samples one token more than we report."""

    tokens: Sequence[int]
    cached: int
    stopped: bool  # The last token is one that ends a reply.


def first_row(request: Request) -> int:
    """The first position that is captured, or whose logits are read."""
    captures = request.prompt_captures if request.taps else 0
    return max(len(request.prompt) - max(captures, 1), 0)


class Joiner:
    """A token is reported only with its own row, and a row counts only if its ids are vLLM's."""

    def __init__(self, request: Request) -> None:
        self.position = first_row(request)  # The next whose row is needed.
        self._request = request
        self._tokens = [*request.prompt, *(request.forced or ())]
        self._rows: dict[int, TokenRow] = {}
        self._latest: Sampled | None = None
        self._unfed: Token | None = None  # Chosen, and waiting for its own activations.
        self._prompt_activations: list[Activations] = []

    def add_sampled(self, sampled: Sampled) -> None:
        self._tokens += sampled.tokens
        self._latest = sampled

    def add_rows(self, rows: Mapping[int, TokenRow]) -> None:
        self._rows.update(rows)

    def update(self) -> Update | None:
        """What both streams have brought since the last one."""
        if not self._latest:
            return None
        request, accepted = self._request, []
        finish: Finish | None = None
        while not finish and (row := self._next_row()):
            if self._unfed:
                accepted.append(replace(self._unfed, activations=row.activations))
            elif row.activations is not None and request.prompt_captures:
                self._prompt_activations.append(row.activations)
            if self.position == request.length:
                finish = "length" if request.forced is None else "stop"
            elif self.position >= len(request.prompt):
                if math.isnan(row.following.logprob):
                    raise FloatingPointError("The model's logits are not numbers.")
                self._unfed = row.following
                if self._latest.stopped and self.position == len(self._tokens) - 1:
                    finish = "stop"
        if not (accepted or finish):
            return None
        captured, self._prompt_activations = self._prompt_activations, []
        prompt_activations = np.stack(captured) if captured else None
        return Update(tuple(accepted), prompt_activations, self._latest.cached, finish)

    def _next_row(self) -> TokenRow | None:
        """A row of a token that a preemption discarded stays here until its successor comes."""
        row, following = self._rows.get(self.position), self.position + 1
        if not row or following >= len(self._tokens) or row.fed != self._tokens[self.position]:
            return None
        rated = len(self._request.prompt) <= following < self._request.length
        if rated and row.following.id != self._tokens[following]:
            return None
        del self._rows[self.position]
        self.position = following
        return row
