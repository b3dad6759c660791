"""Fits a probe's calibration again on new verdicts. Its heads, and so its ranking, stay."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.errors import UserError
from app.scoring.detector import Detector
from probes.card import GREEDY, Decoding
from probes.linear import log_odds_of, sigmoid
from probes.probe import Probe, Skill
from training import splits
from training.examples import Example, Scored, score
from training.fitting.calibration import calibrate
from training.measuring.evaluation import summarise
from training.metrics import ece
from training.progress import say

FEWEST_VERDICTS = 50  # For one skill.
FEWEST_OF_EACH = 5


@dataclass(frozen=True)
class Change:
    rows: int
    ece_before: float
    ece_after: float  # By cross-validation.


def recalibrate(
    probe: Probe, examples: Sequence[Example], skill: str | None
) -> tuple[Probe, dict[str, Change]]:
    """Each verdict counts for the skill that serving would score its reply with."""
    results = score(Detector(probe), examples, skill)
    skills, changes, shortfalls = dict(probe.skills), {}, []
    for name in probe.skills:
        own = [r for r in results if r.verdict.skill == name and r.verdict.status == "scored"]
        right = sum(result.example.correct for result in own)
        if len(own) >= FEWEST_VERDICTS and FEWEST_OF_EACH <= right <= len(own) - FEWEST_OF_EACH:
            skills[name], changes[name] = _recalibrated(probe.skills[name], own)
        else:
            shortfalls.append(f"{name} has {right} right and {len(own) - right} wrong")
    needed = (
        f"A skill needs {FEWEST_VERDICTS} verdicts on replies that it scores, with "
        f"{FEWEST_OF_EACH} of each kind: {'; '.join(shortfalls)}."
    )
    if not changes:
        raise UserError(f"Too few verdicts to recalibrate. {needed} --skill bypasses the router.")
    if shortfalls:
        say(f"Some skills stay as they are. {needed}")
    return Probe(probe.model, skills), changes


def _recalibrated(skill: Skill, results: Sequence[Scored]) -> tuple[Skill, Change]:
    before = np.array([result.verdict.probability for result in results])
    correct = np.array([result.example.correct for result in results])
    log_odds = log_odds_of(before)
    folds = splits.folds([result.example.question.group for result in results])
    after = np.empty(len(results))
    for fold in range(splits.FOLDS):
        fit = calibrate(log_odds[folds != fold], correct[folds != fold])
        after[folds == fold] = sigmoid(fit.slope * log_odds[folds == fold] + fit.intercept)
    change = Change(len(results), ece(before, correct), ece(after, correct))

    old, new = skill.card.decodings[GREEDY], calibrate(log_odds, correct)
    # Other decodings, and all certificates, were fitted to traffic that these verdicts outdate.
    greedy = Decoding(
        slope=new.slope * old.slope,
        intercept=new.slope * old.intercept + new.intercept,
        rows=new.rows,
    )
    metrics = {k: v for k, v in summarise(results).items() if "scored_share" not in k}
    note = f"Recalibrated on {change.rows} verdicts, from which its figures now come."
    recalibrated = skill.with_card(
        decodings={GREEDY: greedy},
        metrics=metrics | {"ece": round(change.ece_after, 4)},
        notes=(*skill.card.notes, note),
    )
    return recalibrated, change
