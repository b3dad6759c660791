"""What is done with verdicts: which candidate is chosen, and when an answer is withheld.

Pure logic, shared by HTTP, `ask` and `evaluate`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from app.engine.interface import Sampling
from app.errors import RequestError
from app.scoring.detector import Detector, Verdict
from probes.card import GREEDY, SAMPLED, best_of

Unscored = Literal["pass", "abstain"]


@dataclass(frozen=True)
class Policy:
    """A request's `correctness` object, or the thresholds of the whole server."""

    enabled: bool = True
    skill: str | None = None
    candidates: int | None = None
    min_probability: float | None = None
    max_error_rate: float | None = None
    unscored: Unscored = "pass"

    @property
    def has_threshold(self) -> bool:
        return self.min_probability is not None or self.max_error_rate is not None

    @property
    def holds_text(self) -> bool:
        """Nothing of a reply may be shown before its verdict."""
        return self.has_threshold or self.candidates is not None

    def under(self, server: "Policy") -> "Policy":
        """With the stricter of each threshold: a request may tighten them, never loosen them."""
        floors = [p for p in (self.min_probability, server.min_probability) if p is not None]
        rates = [r for r in (self.max_error_rate, server.max_error_rate) if r is not None]
        return replace(
            self,
            min_probability=max(floors, default=None),
            max_error_rate=min(rates, default=None),
            unscored="abstain" if server.unscored == "abstain" else self.unscored,
        )

    def check(self, detector: Detector | None, n: int = 1) -> None:
        """Refuses what cannot be done, for a request of `n` choices."""
        skills = detector.skills if detector else ()
        if not self.enabled and self.has_threshold:
            raise RequestError(
                "Scoring cannot be turned off under a threshold, the request's or the server's.",
                "correctness.enabled",
            )
        if self.candidates is not None and n > 1:
            raise RequestError(
                "correctness.candidates cannot be combined with n above 1.",
                "correctness.candidates",
            )
        if (self.candidates or 1) > 1 and not (self.enabled and detector):
            raise RequestError(
                "Candidates are chosen by their scores, and scoring is off.",
                "correctness.candidates",
            )
        if self.skill is not None and self.skill not in skills:
            raise RequestError(
                f"There is no skill {self.skill!r}. The skills are: {', '.join(skills) or 'none'}.",
                "correctness.skill",
            )

    def samplings(self, asked: Sampling, n: int = 1) -> list[list[Sampling]]:
        """For each of `n` choices, how each of its candidates is decoded."""
        if self.candidates is None:
            return [[_reseeded(asked, choice)] for choice in range(n)]
        warm = replace(asked, temperature=asked.temperature or 1.0)
        samples = [_reseeded(warm, sample) for sample in range(self.candidates - 1)]
        return [[replace(asked, temperature=0.0), *samples]]

    def decoding(self, asked: Sampling) -> str:
        """The name under which a probe keeps its calibration and certificates."""
        if self.candidates is not None:
            return best_of(self.candidates)
        return GREEDY if asked.temperature == 0 or asked.top_k == 1 else SAMPLED

    def withholds(self, verdict: Verdict, detector: Detector | None, decoding: str) -> bool:
        if verdict.probability is None or verdict.skill is None or detector is None:
            return self.has_threshold and self.unscored == "abstain"
        if self.min_probability is not None and verdict.probability < self.min_probability:
            return True
        if self.max_error_rate is None:
            return False
        threshold = detector.threshold(self.max_error_rate, verdict.skill, decoding)
        return threshold is None or verdict.probability < threshold


def choose(verdicts: Sequence[Verdict]) -> int:
    """The likeliest candidate. Any score outranks none, and a tie goes to the first, the greedy."""
    ranks = [-1.0 if verdict.probability is None else verdict.probability for verdict in verdicts]
    return ranks.index(max(ranks))


def certified_rates(detector: Detector, skill: str) -> dict[str, list[float]]:
    """The error rates that `max_error_rate` can promise, by way of decoding."""
    return {
        decoding: sorted(certificate.error_rate for certificate in fit.certificates)
        for decoding, fit in detector.probe.card.skills[skill].decodings.items()
        if fit.certificates and not fit.stale
    }


def _reseeded(sampling: Sampling, index: int) -> Sampling:
    return sampling if sampling.seed is None else replace(sampling, seed=sampling.seed + index)
