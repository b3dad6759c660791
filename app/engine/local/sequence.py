"""A request's progress through the engine, and its share of one step. No tensors."""

import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from app.engine.interface import Activations, Finish, Listener, Request, Token, Update
from app.engine.local.guidance import Guide


class Sequence:
    """`tokens[:computed]` have been through the model. Later ones are known but not yet fed."""

    def __init__(self, request: Request, listener: Listener) -> None:
        self.request = request
        self.listener = listener
        self.tokens = [*request.prompt, *(request.forced or ())]
        self.computed = 0
        self.cached = 0
        self.slots = np.empty(0, np.int64)  # The KV cache slot of each position.
        self.stock_cache: object = None  # In their place, on the stock runner.
        self.cancelled = False
        self.guide: Guide | None = None
        self.capture_from = (
            max(len(request.prompt) - request.prompt_captures, 0)
            if request.taps
            else request.length
        )
        self._random = random.Random(request.sampling.seed)
        self._draws: list[float] = []
        self._unfed: Token | None = None  # Chosen, and waiting for its own activations.
        self._prompt_activations: list[Activations] = []

    def cancel(self) -> None:
        """Safe from any thread. The sequence leaves before the next step."""
        self.cancelled = True

    @property
    def ready(self) -> bool:
        return self.guide is None or self.guide.matcher is not None

    @property
    def reusable(self) -> int:
        """How much of the prompt may come from the prefix cache, which has no activations."""
        return min(self.capture_from, len(self.request.prompt) - 1)

    @property
    def decoding(self) -> bool:
        return self.request.forced is None and self.computed >= len(self.request.prompt)

    def draw(self, position: int) -> float:
        """The uniform number that picks the token after `position`.

        It is tied to the position, so a seed gives one reply whatever was drafted or batched.
        """
        index = position + 1 - len(self.request.prompt)
        while len(self._draws) <= index:
            self._draws.append(self._random.random())
        return self._draws[index]

    def commit(
        self,
        feed: "Feed",
        choices: Iterator[Token],
        activations: Iterator[Activations],
        stop_tokens: Collection[int],
    ) -> Update:
        """Accept the fed tokens up to the first draft that the model did not choose itself."""
        prompt_length = len(self.request.prompt)
        accepted: list[Token] = []
        finish: Finish | None = None
        for position, fed in enumerate(feed.tokens, feed.start):
            if fed != self.tokens[position]:
                break
            self.computed += 1
            own = next(activations) if position >= self.capture_from else None
            if self._unfed is not None:
                accepted.append(replace(self._unfed, activations=own))
            elif own is not None:
                self._prompt_activations.append(own)
            if self.computed == self.request.length:
                finish = "length" if self.request.forced is None else "stop"
            elif self.computed >= prompt_length:
                self._unfed = next(choices)
                if self.request.forced is None:
                    self.tokens.append(self._unfed.id)
                    if self._unfed.id in stop_tokens:
                        finish = "stop"
                        break

        prompt_activations = None
        if self._prompt_activations and (accepted or finish):
            prompt_activations = np.stack(self._prompt_activations)
            self._prompt_activations = []
        return Update(tuple(accepted), prompt_activations, self.cached, finish)


@dataclass(frozen=True)
class Feed:
    """What one sequence is fed in one step: a prompt chunk or its latest token, then any draft."""

    sequence: Sequence
    start: int
    tokens: list[int]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @property
    def predicting(self) -> range:
        """The positions whose logits choose, or rate, a token of the reply."""
        request = self.sequence.request
        return range(max(self.start, len(request.prompt) - 1), min(self.end, request.length - 1))

    @property
    def capturing(self) -> range:
        return range(max(self.start, self.sequence.capture_from), self.end)
