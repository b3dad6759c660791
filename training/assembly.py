"""Puts trained skills together as a probe, alone or with those of an existing one."""

from collections.abc import Mapping

from app.detector import Detector
from probes.card import ModelCard
from probes.probe import Probe, Skill
from training.certificates import certified
from training.collect import Collector
from training.evaluation import score
from training.train import Trained


def assemble(
    collector: Collector, model: ModelCard, trained: Mapping[str, Trained], base: Probe | None
) -> Probe:
    """Skills draw traffic from each other, so old certificates lapse and new ones come last."""
    kept = {name: _stale(skill) for name, skill in base.skills.items()} if base else {}
    skills = kept | {name: each.skill for name, each in trained.items()}
    detector = Detector(Probe(model, dict(skills)))
    for name, each in trained.items():
        if each.reserved:
            collector.collect([e.question.job for e in each.reserved], detector.taps, "Certifying")
            results = score(collector, detector, each.reserved)
            skills[name] = certified(each.skill, name, results, each.probabilities)
    return Probe(model, skills)


def _stale(skill: Skill) -> Skill:
    decodings = {
        name: fit.model_copy(update={"stale": bool(fit.certificates)})
        for name, fit in skill.card.decodings.items()
    }
    return skill.with_card(decodings=decodings)
