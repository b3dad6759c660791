"""Spans of a reply, and the linear tagger that finds them: a short answer, or a claim's details.

It reads no further than the end of the sentence, so it can run while the reply streams.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from probes.entities import whole_entities
from probes.linear import Linear, sigmoid
from probes.trace import Floats, Trace
from probes.words import Place, markup, overlap, whole_words

# A tagger's outputs: a token is inside a span, opens one, or closes one. Details have no LAST.
INSIDE, FIRST, LAST = range(3)
LONGEST_SPAN = 24  # Tokens of an answer.
LONGEST_VALUE = 8  # Words. A longer string in JSON has details of its own.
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
    sampled: bool = False  # Its tokens were drawn at a temperature.
    details: tuple[float, ...] = ()  # Of a claim: its details' probabilities.

    @property
    def place(self) -> Place:
        return self.start, self.end

    @property
    def confidence(self) -> float:
        """The tagger's probability for the token that is most surely part of this answer."""
        return 1.0 if self.inside is None else float(self.inside[self.tokens].max())


@dataclass(frozen=True)
class SpanTagger:
    taps: tuple[str, ...]
    linear: Linear
    lookahead: bool = False  # It also reads the token after each one.

    def logits(self, trace: Trace, tokens: slice | None = None) -> Floats:
        """Return [tokens, outputs], for these tokens or the whole reply."""
        return self.linear(token_features(trace, self.taps, tokens, lookahead=self.lookahead))

    def find_answer(self, trace: Trace, among: Sequence[Place] | None = None) -> Span | None:
        return best_span(trace, self.logits(trace), among)

    def find_details(self, trace: Trace, claim: Span) -> list[Span]:
        """Return the claim's details in order, without those that only repeat the question."""
        text = trace.text[claim.start : claim.end]
        if claim.is_value and len(text.split()) <= LONGEST_VALUE:
            return [claim]
        runs: list[Place] = []
        marks, last = markup(text), -2
        tagged = self.logits(trace, claim.tokens) > 0
        for token in np.flatnonzero(tagged[:, INSIDE]).tolist():
            start, end = (at - claim.start for at in trace.offsets[claim.tokens.start + token])
            place = whole_words(text, max(start, 0), min(end, len(text)))
            goes_on = runs and token == last + 1 and not tagged[token, FIRST]
            if place and not any(overlap(place, mark) for mark in marks):
                if runs and (goes_on or place[0] < runs[-1][1]):
                    place = runs.pop()[0], place[1]
                runs.append(place)
            elif not goes_on or place:
                continue
            last = token
        asked = trace.context.question.casefold()
        new = [run for run in runs if not _repeats(text[slice(*run)].casefold(), asked)]
        places = ((claim.start + start, claim.start + end) for start, end in widened(text, new))
        return [replace(claim, start=a, end=b, tokens=trace.tokens_of(a, b)) for a, b in places]


def widened(sentence: str, places: Sequence[Place]) -> list[Place]:
    """Return the places, in order, with each name, date and amount that they touch made whole."""
    wholes = whole_entities(sentence) if places else []
    touched = [whole for whole in wholes if any(overlap(whole, place) for place in places)]
    joined: list[Place] = []
    for start, end in sorted([*places, *touched]):
        if joined and start < joined[-1][1]:
            first, last = joined.pop()
            start, end = first, max(last, end)
        joined.append((start, end))
    return joined


def token_features(
    trace: Trace, taps: tuple[str, ...], tokens: slice | None = None, *, lookahead: bool = False
) -> Floats:
    """Return a row for each token: every tap before it, at it and, with `lookahead`, after it."""
    kept = slice(tokens.start, tokens.stop + 1) if tokens else slice(None)
    rows = np.concatenate([trace.rows(tap)[kept] for tap in taps], axis=1)
    after = [np.concatenate([rows[2:], rows[-1:]])] if lookahead else []
    return np.concatenate([rows[:-1], rows[1:], *after], axis=1)


def best_span(trace: Trace, logits: Floats, among: Sequence[Place] | None = None) -> Span | None:
    """Return the span with the likeliest first and last tokens that stays within one sentence.

    `logits` is [tokens, 3]. Given `among`, the span lies within one of those places.
    """
    marks = markup(trace.text)
    firsts = np.arange(len(trace))[:, None]
    lasts = np.minimum(firsts + np.arange(LONGEST_SPAN), len(trace) - 1)
    scores = logits[firsts, FIRST] + logits[lasts, LAST]
    for index in np.argsort(-scores, axis=None, kind="stable"):
        first, last = index // LONGEST_SPAN, lasts.flat[index]
        place = whole_words(trace.text, trace.offsets[first][0], trace.offsets[last][1])
        if not place or _BREAK.search(trace.text, *place) or any(overlap(place, m) for m in marks):
            continue
        if among is None or any(start <= place[0] and place[1] <= end for start, end in among):
            inside = sigmoid(logits[:, INSIDE]).astype(np.float32)
            return Span(*place, trace.tokens_of(*place), inside)
    return None


def _repeats(words: str, asked: str) -> bool:
    """Whether the question has these whole words. The first test spares most a regex."""
    return words in asked and bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", asked))
