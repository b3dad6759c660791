"""How much prefill a step can take on before the running streams would notice. No tensors.

Work is counted in tokens at the start of a sequence. Later ones weigh more, for their attention.
How much fits in the time allowed is learned from the steps themselves.
"""

import math

from app.engine.local.sequence import Feed

LEAST_TOKENS = 16  # Fewer would cost as much, since the weights are read all the same.


class Pace:
    def __init__(self, longest_stall: float, attention_span: float) -> None:
        self._longest_stall, self._attention_span = longest_stall, attention_span
        self._affordable = 0.0

    def prefill_tokens(self, decoding: list[Feed], position: int) -> int:
        """Prefill keeps half of the time however large the batch, or it would never end."""
        spare = max(self._affordable - self._work(decoding), self._affordable / 2)
        return max(math.floor(spare / self._weight(position)), LEAST_TOKENS)

    def observe(self, feeds: list[Feed], seconds: float) -> None:
        """A short step is mostly fixed costs, so it can raise the estimate but not lower it."""
        implied = self._work(feeds) * self._longest_stall / seconds
        if seconds > self._longest_stall or implied > self._affordable:
            self._affordable += (implied - self._affordable) / 2

    def _work(self, feeds: list[Feed]) -> float:
        return sum(len(feed.tokens) * self._weight((feed.start + feed.end) / 2) for feed in feeds)

    def _weight(self, position: float) -> float:
        return 1 + position / self._attention_span
