"""The span head: a linear tagger that marks the exact answer among a reply's tokens.

It reads the activations at and before each token, so it can run while the reply streams.
"""

import re
from dataclasses import dataclass

import numpy as np

from probes.linear import Linear, sigmoid
from probes.trace import Floats, Trace
from probes.words import whole_words

INSIDE, FIRST, LAST = range(3)  # The tagger's outputs: a token is in, opens or closes the answer.
LONGEST_SPAN = 24  # Tokens.
_BREAK = re.compile(r"\n|\b[a-z]{3,}[.!?]\s")  # A line or a sentence ends; "St. George" goes on.


@dataclass(frozen=True)
class Span:
    start: int  # In the text, in code points.
    end: int
    tokens: slice
    inside: Floats  # [the reply's tokens]: each one's probability of being part of the answer.

    @property
    def confidence(self) -> float:
        return float(self.inside[self.tokens].max())


@dataclass(frozen=True)
class SpanHead:
    taps: tuple[str, ...]
    tagger: Linear

    def find(self, trace: Trace) -> Span | None:
        return best_span(trace, self.tagger(token_features(trace, self.taps)))


def token_features(trace: Trace, taps: tuple[str, ...], tokens: slice | None = None) -> Floats:
    """[tokens, 2 * taps * hidden]: every tap before the token, then every tap at it."""
    kept = slice(tokens.start, tokens.stop + 1) if tokens else slice(None)
    rows = np.concatenate([trace.rows(tap)[kept] for tap in taps], axis=1)
    return np.concatenate([rows[:-1], rows[1:]], axis=1)


def best_span(trace: Trace, log_odds: Floats) -> Span | None:
    """log_odds: [tokens, 3] -> the likeliest first and last tokens within one sentence."""
    firsts = np.arange(len(trace))[:, None]
    lasts = np.minimum(firsts + np.arange(LONGEST_SPAN), len(trace) - 1)
    scores = log_odds[firsts, FIRST] + log_odds[lasts, LAST]
    for index in np.argsort(-scores, axis=None, kind="stable"):
        first, last = index // LONGEST_SPAN, lasts.flat[index]
        place = whole_words(trace.text, trace.offsets[first][0], trace.offsets[last][1])
        if place and not _BREAK.search(trace.text, *place):
            inside = sigmoid(log_odds[:, INSIDE]).astype(np.float32)
            return Span(*place, trace.tokens_of(*place), inside)
    return None
