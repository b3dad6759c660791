"""A probe in memory: for each skill, its card and its heads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from probes.card import CORRECTNESS, Card, ModelCard, SkillCard
from probes.features import features
from probes.linear import Linear, sigmoid
from probes.router import Router
from probes.span import Span, SpanHead
from probes.trace import Trace


@dataclass(frozen=True)
class Skill:
    card: SkillCard
    heads: Linear  # One output for each of `card.heads`.
    span_head: SpanHead | None = None
    router: Router | None = None

    @property
    def taps(self) -> tuple[str, ...]:
        read = [reading.tap for reading in self.card.recipe.readings]
        routed = [self.card.router.tap] if self.card.router else []
        return tuple(dict.fromkeys([*self.card.span_taps, *read, *routed]))

    def with_card(self, **changes: object) -> "Skill":
        return replace(self, card=SkillCard.model_validate(dict(self.card) | changes))

    def probabilities(
        self, trace: Trace, span: Span | None, decoding: str, sampled: bool
    ) -> dict[str, float]:
        """By head."""
        outputs = self.heads(features(self.card.recipe, trace, span))
        log_odds = dict(zip(self.card.heads, outputs.tolist(), strict=True))
        fit = self.card.calibration(decoding)
        discounted = log_odds[CORRECTNESS] - fit.sample_discount * sampled
        log_odds[CORRECTNESS] = fit.slope * discounted + fit.intercept
        return {head: float(sigmoid(value)) for head, value in log_odds.items()}


@dataclass(frozen=True)
class Probe:
    model: ModelCard
    skills: Mapping[str, Skill]
    digest: str = ""  # Of probe.json, which holds the weights' own. Empty until it is stored.

    def with_skills(self, changed: Mapping[str, Skill]) -> "Probe":
        return Probe(self.model, {**self.skills, **changed})

    @property
    def card(self) -> Card:
        return Card(model=self.model, skills={n: skill.card for n, skill in self.skills.items()})

    @property
    def taps(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tap for skill in self.skills.values() for tap in skill.taps))
