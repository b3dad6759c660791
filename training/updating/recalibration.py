"""Fits a probe's calibration again on new verdicts. Its heads, and so its ranking, stay."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.errors import UserError
from probes.card import CLAIMS, GREEDY, NO_PROSE, Decoding
from probes.linear import log_odds_of, sigmoid
from probes.probe import Probe
from training import splits
from training.examples import Outcome, outcomes, score
from training.fitting.calibration import calibrate
from training.measuring.claims import ClaimSection
from training.measuring.evaluation import summarise
from training.metrics import ece
from training.pipeline.trial import Trial
from training.progress import say

FEWEST_VERDICTS = 50  # For one skill.
FEWEST_OF_EACH = 5


@dataclass(frozen=True)
class Change:
    rows: int
    ece_before: float
    ece_after: float  # By cross-validation.


def recalibrate(run: Trial, skill: str | None) -> tuple[Probe, dict[str, Change]]:
    """A verdict counts for the skill that would score its reply, and a claim's for its basis."""
    probe, results = run.detector.probe, score(run.detector, run.examples, skill)
    verdicts = outcomes(
        probe, [result for result in results if result.verdict.skill in probe.skills]
    )
    for point in ClaimSection("", run.checked()).points["claim"]:
        verdict, group = point.checked.verdict, point.checked.marked.question.group
        if verdict and verdict.skill == CLAIMS:
            name = probe.name_of(CLAIMS, verdict.basis)
            verdicts[name].append(Outcome(group, point.probability, point.right))
    cards, changes, shortfalls = {}, {}, []
    for name, card in probe.measured.items():
        own = verdicts[name]
        right = sum(each.right for each in own)
        if len(own) < FEWEST_VERDICTS or not FEWEST_OF_EACH <= right <= len(own) - FEWEST_OF_EACH:
            shortfalls.append(f"{name} has {right} right and {len(own) - right} wrong")
            continue
        greedy, changes[name] = _refitted(card.decodings[GREEDY], own)
        scored = [r for r in results if r.verdict.skill == name and r.verdict.status == "scored"]
        figures = (
            {k: v for k, v in summarise(scored).items() if "scored_share" not in k}
            if scored
            else card.metrics
        )
        note = (
            f"Recalibrated on {len(own)} verdicts, from which its figures now come: {run.rows_are}."
        )
        # Other decodings, and all certificates, were fitted to traffic that these verdicts outdate.
        cards[name] = {
            "decodings": {GREEDY: greedy},
            "metrics": figures | {"ece": round(changes[name].ece_after, 4)},
            "notes": (*(each for each in card.notes if each not in NO_PROSE.values()), note),
        }
    needed = (
        f"A skill needs {FEWEST_VERDICTS} verdicts on replies that it scores, with "
        f"{FEWEST_OF_EACH} of each kind: {'; '.join(shortfalls)}."
    )
    if not changes:
        raise UserError(f"Too few verdicts to recalibrate. {needed} --skill bypasses the router.")
    if shortfalls:
        say(f"Some skills stay as they are. {needed}")
    return probe.with_cards(cards), changes


def _refitted(old: Decoding, verdicts: Sequence[Outcome]) -> tuple[Decoding, Change]:
    before, correct = (
        np.array([v.probability for v in verdicts]),
        np.array([v.right for v in verdicts]),
    )
    log_odds, folds = log_odds_of(before), splits.folds([each.group for each in verdicts])
    after = np.empty(len(verdicts))
    for fold in range(splits.FOLDS):
        fit = calibrate(log_odds[folds != fold], correct[folds != fold])
        after[folds == fold] = sigmoid(fit.slope * log_odds[folds == fold] + fit.intercept)
    new = calibrate(log_odds, correct)
    greedy = Decoding(
        slope=new.slope * old.slope,
        intercept=new.slope * old.intercept + new.intercept,
        rows=new.rows,
    )
    return greedy, Change(len(verdicts), ece(before, correct), ece(after, correct))
