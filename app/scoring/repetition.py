"""Keeps a claim from gaining by saying a thing again.

A model copies with confidence, whether what it copies is right or wrong, and the heads read that
confidence. So only the first mention tells what it knows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from app.scoring.verdict import Claim
from probes.context import words_of

RESTATED = 0.75  # The share of a claim's words that another must have, to be saying it again.
FEWEST_WORDS = 3  # Of a claim that can be restated. "It is." may be said of anything.

_BARE = frozenset(("yes", "no", "true", "false", "null"))  # Each means what its question asks.


@dataclass(frozen=True)
class Wording:
    """A text's words, without case or punctuation."""

    spaced: str  # With a space before and after each.
    distinct: frozenset[str]

    @classmethod
    def of(cls, text: str) -> "Wording":
        words = words_of(text)
        return cls(f" {' '.join(words)} ", frozenset(words))

    def mentions(self, detail: "Wording") -> bool:
        return detail.spaced in self.spaced and not detail.distinct <= _BARE

    def restates(self, earlier: "Wording") -> bool:
        said = len(earlier.distinct)
        return said >= FEWEST_WORDS and len(earlier.distinct & self.distinct) >= RESTATED * said


class Mentions:
    """Claims that have been made."""

    def __init__(self, claims: Iterable[Claim] = ()) -> None:
        self._claims: dict[tuple[Wording, tuple[Wording, ...]], float] = {}  # With their details.
        self._details: dict[Wording, float] = {}
        for claim in claims:
            self.add(claim)

    def add(self, claim: Claim) -> None:
        details = tuple(Wording.of(each.text) for each in claim.details)
        key = Wording.of(claim.text), details
        self._claims[key] = min(claim.probability, self._claims.get(key, 1))
        for wording, detail in zip(details, claim.details, strict=True):
            self._details[wording] = min(detail.probability, self._details.get(wording, 1))

    def capped(self, claim: Claim) -> Claim:
        """Return the claim, no likelier than the claims and details that it repeats."""
        own = Wording.of(claim.text)
        repeated = {said: p for said, p in self._details.items() if own.mentions(said)}
        details = []
        for detail in claim.details:
            wording = Wording.of(detail.text)
            firsts = (p for said, p in repeated.items() if wording.mentions(said))
            details.append(replace(detail, probability=min([detail.probability, *firsts])))
        caps = [claim.probability, *(each.probability for each in details)]
        # A name that is no detail here is what the claim is about, unless it has no other.
        caps += [p for said, p in repeated.items() if not details or _has_digit(said.spaced)]
        caps += [
            probability
            for (said, of_it), probability in self._claims.items()
            if own.restates(said) and all(map(own.mentions, of_it))
        ]
        return replace(claim, probability=min(caps), details=tuple(details))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
