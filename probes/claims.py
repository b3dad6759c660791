"""The claim heads: what a prompt asks for, whether a sentence is a claim, where its details are,
and how likely each of those is to be right. None reads past the end of its sentence.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from probes.card import Basis, BasisCard, ClaimsCard
from probes.linear import Linear, sigmoid
from probes.span import Span
from probes.stack import Stack
from probes.trace import Floats, Trace
from probes.words import Place, markup, overlap, whole_words

# What a prompt asks for. `nothing` is fiction or talk, and `reasoning` is worked out, not recalled.
Scope = Literal["knowledge", "sources", "nothing", "reasoning", "language"]
Form = Literal["short", "open"]  # Whether a prompt has one answer.
Kind = Literal["claim", "refusal", "language", "other"]  # Of a sentence.

LONGEST_VALUE = 8  # Words. A longer string in JSON has details of its own.


@dataclass(frozen=True)
class DetailFinder:
    tap: str
    tagger: Linear  # A token is inside a detail; it opens one.

    @staticmethod
    def read(trace: Trace, tap: str, tokens: slice) -> Floats:
        """[tokens, 3 * hidden]: each token's row, between the rows before and after it."""
        rows = trace.rows(tap)[tokens.start : tokens.stop + 1]
        return np.concatenate([rows[:-1], rows[1:], np.concatenate([rows[2:], rows[-1:]])], axis=1)

    def find(self, trace: Trace, claim: Span) -> list[Span]:
        """In order, and without what only repeats the question."""
        text = trace.text[claim.start : claim.end]
        if claim.is_value and len(text.split()) <= LONGEST_VALUE:
            return [claim]
        runs: list[Place] = []
        marks, last = markup(text), -2
        tagged = self.tagger(self.read(trace, self.tap, claim.tokens)) > 0
        for token in np.flatnonzero(tagged[:, 0]).tolist():
            start, end = (at - claim.start for at in trace.offsets[claim.tokens.start + token])
            place = whole_words(text, max(start, 0), min(end, len(text)))
            goes_on = runs and token == last + 1 and not tagged[token, 1]
            if place and not any(overlap(place, mark) for mark in marks):
                if runs and (goes_on or place[0] < runs[-1][1]):
                    place = runs.pop()[0], place[1]
                runs.append(place)
            elif not goes_on or place:
                continue
            last = token
        asked = trace.grounds.question.casefold()
        return [
            span_at(trace, (claim.start + start, claim.start + end), claim)
            for start, end in runs
            if not _repeats(text[start:end].casefold(), asked)
        ]


@dataclass(frozen=True)
class BasisHeads:
    """How likely a detail and a claim are to be true, or to be supported."""

    card: BasisCard
    detail: Stack
    claim: Stack
    seen: frozenset[int] | None = None  # Digests of the questions fitted on. None: not known.

    def with_card(self, **changes: object) -> "BasisHeads":
        return replace(self, card=BasisCard.model_validate(dict(self.card) | changes))

    def of_detail(self, trace: Trace, detail: Span, decoding: str) -> float:
        return self._calibrated(self.detail(trace, detail), decoding)

    def of_claim(self, trace: Trace, claim: Span, details: Sequence[float], decoding: str) -> float:
        """A claim is no likelier than any of its details."""
        own = self.claim(trace, replace(claim, details=tuple(details)))
        return min([self._calibrated(own, decoding), *details])

    def _calibrated(self, log_odds: Floats, decoding: str) -> float:
        fit = self.card.calibration(decoding)
        return float(sigmoid(fit.slope * log_odds[0] + fit.intercept))


@dataclass(frozen=True)
class ClaimHeads:
    scope: Stack
    form: Stack
    kind: Stack
    finder: DetailFinder
    bases: Mapping[Basis, BasisHeads]

    @property
    def card(self) -> ClaimsCard:
        return ClaimsCard(
            finder_tap=self.finder.tap,
            scope=self.scope.card,
            form=self.form.card,
            kind=self.kind.card,
            bases={basis: heads.card for basis, heads in self.bases.items()},
        )

    @property
    def taps(self) -> tuple[str, ...]:
        scoring = [stack for heads in self.bases.values() for stack in (heads.detail, heads.claim)]
        stacks = (self.scope, self.form, self.kind, *scoring)
        read = [tap for stack in stacks for tap in stack.taps]
        return tuple(dict.fromkeys([self.finder.tap, *read]))


def _repeats(words: str, asked: str) -> bool:
    """The first test spares most details the compiling of a pattern."""
    return words in asked and bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", asked))


def chances(stack: Stack, trace: Trace, span: Span | None) -> dict[str, float]:
    """Of a stack whose outputs exclude each other."""
    log_odds = stack(trace, span)
    odds = np.exp(log_odds - log_odds.max())
    return dict(zip(stack.card.outputs, (odds / odds.sum()).tolist(), strict=True))


def span_at(trace: Trace, place: Place, within: Span) -> Span:
    return replace(within, start=place[0], end=place[1], tokens=trace.tokens_of(*place))


def joint(probabilities: Sequence[float], independence: float) -> float:
    """That all are right. Errors come together, so all but the least likely are discounted."""
    lowest, *others = sorted(probabilities)
    return float(lowest * np.prod(others) ** independence)
