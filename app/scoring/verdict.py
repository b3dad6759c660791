"""What is said of a reply. Offsets are code points into the text that was scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from app.verifier.finding import Evidence
from probes.card import CLAIMS, Basis
from probes.claims import joint

Status = Literal["scored", "no_answer", "out_of_scope", "skipped"]
Reason = Literal[
    "no_claims",
    "refusal",
    "tool_call",
    "cut_off",
    "language",
    "untrained",
    "foreign",
    "disabled",
    "error",
]
HARMLESS: tuple[Reason, ...] = ("no_claims", "refusal", "tool_call")  # Nothing went unchecked.


@dataclass(frozen=True)
class Answer:
    text: str
    start: int
    end: int

    def moved(self, by: int) -> "Answer":
        return Answer(self.text, self.start + by, self.end + by)


@dataclass(frozen=True)
class Detail:
    text: str
    start: int
    end: int
    probability: float


@dataclass(frozen=True)
class Claim:
    text: str
    start: int
    end: int
    probability: float
    details: tuple[Detail, ...] = ()
    basis: Basis = "knowledge"
    evidence: Evidence | None = None
    path: str | None = None
    call: int | None = None  # Of an argument: its call's index. Offsets are into its arguments.

    def moved(self, by: int) -> "Claim":
        details = tuple(replace(d, start=d.start + by, end=d.end + by) for d in self.details)
        return replace(self, start=self.start + by, end=self.end + by, details=details)


@dataclass(frozen=True)
class Verdict:
    status: Status
    probability: float | None = None
    skill: str | None = None
    answer: Answer | None = None
    error_types: Mapping[str, float] | None = None
    reason: Reason | None = None  # Why it has no probability.
    basis: Basis | None = None
    claims: tuple[Claim, ...] | None = None  # None: neither a probe nor the verifier read it.
    independence: float = 1.0  # Of the claims, for `joint`.
    target: str | None = None  # What `probability` is of, where that is not correctness.
    verified: bool = False  # The verifier judged it, so `probability` is `all_claims`.

    @property
    def all_claims(self) -> float | None:
        """The chance that nothing in the reply is wrong, which is never above `probability`."""
        if not self.claims:
            return None
        own = joint([claim.probability for claim in self.claims], self.independence)
        # A skill that reads whole replies gives a probability that is in none of the claims.
        of_whole = self.skill != CLAIMS and not (self.answer or self.verified)
        return min(own, self.probability) if of_whole and self.probability is not None else own

    def reconciled(self) -> "Verdict":
        """Return the verdict with `all_claims` as its probability, if it is against sources."""
        on_claims = self.status == "scored" and self.basis == "sources" and self.claims
        return replace(self, probability=self.all_claims) if on_claims else self

    def moved(self, by: int) -> "Verdict":
        return replace(
            self,
            answer=self.answer and self.answer.moved(by),
            claims=self.claims and tuple(claim.moved(by) for claim in self.claims),
        )

    def of_call(self) -> "Verdict":
        """Return the verdict of a reply that calls a tool, and has no probability."""
        blank = Verdict("skipped", reason="tool_call", basis=self.basis)
        return replace(blank, claims=self.claims, independence=self.independence)

    def with_claims(self, claims: Sequence[Claim]) -> "Verdict":
        """Return the verdict with new probabilities for the same claims."""
        if self.status == "scored" and self.skill == CLAIMS:
            return self.resting_on(claims)
        answer = self.answer and (self.answer.start, self.answer.end)
        own = (d.probability for c in claims for d in c.details if (d.start, d.end) == answer)
        return replace(self, claims=tuple(claims), probability=next(own, self.probability))

    def resting_on(self, claims: Sequence[Claim]) -> "Verdict":
        """Return the verdict on these claims. Their least likely part stands for the answer."""
        parts = [(part, claim.call) for claim in claims for part in claim.details or (claim,)]
        weakest, call = min(parts, key=lambda pair: pair[0].probability)
        answer = Answer(weakest.text, weakest.start, weakest.end) if call is None else None
        own = replace(self, claims=tuple(claims), answer=answer, error_types=None, reason=None)
        return replace(own, status="scored", skill=CLAIMS, probability=own.all_claims, target=None)
