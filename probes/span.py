"""The span head: a linear tagger that marks the exact answer among a reply's tokens.

It reads the activations at and before each token, so it can run while the reply streams.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probes.linear import Linear, sigmoid
from probes.trace import Floats, Trace
from probes.words import Place, markup, overlap, whole_words

INSIDE, FIRST, LAST = range(3)  # The tagger's outputs: a token is in, opens or closes the answer.
LONGEST_SPAN = 24  # Tokens.
_BREAK = re.compile(r"\n|\b[a-z]{3,}[.!?]\s")  # A line or a sentence ends; "St. George" goes on.


@dataclass(frozen=True)
class Span:
    """The part of a reply that a head is asked about."""

    start: int  # In the text, in code points.
    end: int
    tokens: slice
    inside: Floats | None = None  # Of an answer: each token's probability of being part of it.
    around: str = ""  # Of a claim or a detail: its sentence, or its key and value.
    is_value: bool = False  # It lies in JSON.
    details: tuple[float, ...] = ()  # Of a claim: its details' probabilities.

    @property
    def confidence(self) -> float:
        return 1.0 if self.inside is None else float(self.inside[self.tokens].max())


@dataclass(frozen=True)
class SpanHead:
    taps: tuple[str, ...]
    tagger: Linear

    def find(self, trace: Trace, among: Sequence[Place] | None = None) -> Span | None:
        return best_span(trace, self.tagger(token_features(trace, self.taps)), among)


def token_features(trace: Trace, taps: tuple[str, ...], tokens: slice | None = None) -> Floats:
    """[tokens, 2 * taps * hidden]: every tap before the token, then every tap at it."""
    kept = slice(tokens.start, tokens.stop + 1) if tokens else slice(None)
    rows = np.concatenate([trace.rows(tap)[kept] for tap in taps], axis=1)
    return np.concatenate([rows[:-1], rows[1:]], axis=1)


def best_span(trace: Trace, log_odds: Floats, among: Sequence[Place] | None = None) -> Span | None:
    """log_odds: [tokens, 3] -> the likeliest first and last tokens within one sentence.

    That is one of `among`, where they are given.
    """
    marks = markup(trace.text)
    firsts = np.arange(len(trace))[:, None]
    lasts = np.minimum(firsts + np.arange(LONGEST_SPAN), len(trace) - 1)
    scores = log_odds[firsts, FIRST] + log_odds[lasts, LAST]
    for index in np.argsort(-scores, axis=None, kind="stable"):
        first, last = index // LONGEST_SPAN, lasts.flat[index]
        place = whole_words(trace.text, trace.offsets[first][0], trace.offsets[last][1])
        if not place or _BREAK.search(trace.text, *place) or any(overlap(place, m) for m in marks):
            continue
        if among is None or any(start <= place[0] and place[1] <= end for start, end in among):
            inside = sigmoid(log_odds[:, INSIDE]).astype(np.float32)
            return Span(*place, trace.tokens_of(*place), inside)
    return None
