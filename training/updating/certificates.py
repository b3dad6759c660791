"""Thresholds that keep the error rate under a bound, by Learn-then-Test (Angelopoulos et al. 2021).

Thresholds are tested from strict to lax, and testing stops at the first that fails. In such a
fixed sequence each test may spend the whole of the risk. It starts at some coverage, because a
first test on a handful of rows would fail however good they were.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from app.errors import UserError
from app.scoring.detector import Detector
from probes.card import GREEDY, Certificate, ModelCard
from probes.probe import Probe, Skill
from training.collecting.collector import Collector
from training.examples import Scored, score
from training.pipeline.skill import Trained

CONFIDENCE = 0.9
FEWEST_ROWS = 200
ERROR_RATES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
COVERAGES = np.linspace(0.15, 1, 86)


def certify(probabilities: ArrayLike, correct: ArrayLike, placing: ArrayLike) -> list[Certificate]:
    """`placing` holds the probabilities of other rows, which place the thresholds."""
    thresholds = np.quantile(np.asarray(placing, float), 1 - COVERAGES)
    given = np.asarray(probabilities, float) >= thresholds[:, None]
    answers, errors = given.sum(axis=1), (given & ~np.asarray(correct, bool)).sum(axis=1)
    certificates = []
    for rate in ERROR_RATES:
        passed = binom.cdf(errors, answers, rate) <= 1 - CONFIDENCE
        if (last := int(np.cumprod(passed).sum()) - 1) >= 0:
            threshold, coverage = thresholds[last], round(answers[last] / given.shape[1], 4)
            certificates.append(
                Certificate(
                    error_rate=rate, threshold=threshold, coverage=coverage, confidence=CONFIDENCE
                )
            )
    return certificates


def certified(skill: Skill, name: str, results: Sequence[Scored], placing: ArrayLike) -> Skill:
    """`results` are greedy replies that the skill has never seen. Each question counts once."""
    distinct = {result.example.question.group: result for result in results}.values()
    own = [r for r in distinct if r.verdict.skill == name and r.verdict.status == "scored"]
    probabilities = [result.verdict.probability or 0.0 for result in own]
    certificates = tuple(certify(probabilities, [r.example.correct for r in own], placing))
    fit = skill.card.decodings[GREEDY].model_copy(
        update={"certificates": certificates, "stale": False}
    )
    return skill.with_card(decodings=skill.card.decodings | {GREEDY: fit})


def recertified(probe: Probe, results: Sequence[Scored]) -> dict[str, Skill]:
    """The skills that enough of these replies reach. A tenth of them place the thresholds."""
    skills = {}
    for name, skill in probe.skills.items():
        own = [r for r in results if r.verdict.skill == name and r.verdict.status == "scored"]
        placing = [r.verdict.probability or 0.0 for r in own if r.example.question.group % 10 == 0]
        rest = [result for result in own if result.example.question.group % 10]
        if len(own) >= FEWEST_ROWS and placing and skill.card.target == "correctness":
            skills[name] = certified(skill, name, rest, placing)
    if not skills:
        raise UserError(
            f"Nothing can be certified: a skill needs {FEWEST_ROWS} rows that it scores, and one "
            "that predicts consistency certifies no error rate."
        )
    return skills


def assemble(
    collector: Collector, model: ModelCard, trained: Mapping[str, Trained], base: Probe | None
) -> Probe:
    """Skills draw traffic from each other, so old certificates lapse and new ones come last."""
    kept = {name: _stale(skill) for name, skill in base.skills.items()} if base else {}
    skills = kept | {name: each.skill for name, each in trained.items()}
    detector = Detector(Probe(model, dict(skills)))
    for name, each in trained.items():
        if each.reserved:
            collector.reread(each.reserved, detector.taps, "Certifying")
            results = score(detector, each.reserved)
            skills[name] = certified(each.skill, name, results, each.probabilities)
    return Probe(model, skills)


def _stale(skill: Skill) -> Skill:
    decodings = {
        name: fit.model_copy(update={"stale": bool(fit.certificates)})
        for name, fit in skill.card.decodings.items()
    }
    return skill.with_card(decodings=decodings)
