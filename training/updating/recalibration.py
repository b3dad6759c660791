"""Fits a probe's calibration again on new verdicts, and keeps it where that is no worse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.errors import UserError
from app.scoring.detector import Detector
from app.scoring.passages import holds_passages
from probes.card import CLAIMS, GREEDY, Decoding, Measured
from probes.linear import log_odds_of
from probes.probe import Probe
from probes.validation import faults
from training import splits
from training.examples import Example, Question, score
from training.fitting.calibration import calibrate
from training.measuring.claims import ClaimSection
from training.measuring.evaluation import summarise
from training.metrics import ece
from training.pipeline import unsure
from training.pipeline.evaluation_run import EvaluationRun
from training.progress import say

FEWEST_VERDICTS = 50  # For one skill.
FEWEST_OF_EACH = 5


@dataclass(frozen=True)
class Change:
    rows: int
    ece_before: float
    ece_after: float  # By cross-validation.


@dataclass(frozen=True)
class _Rows:
    """The rows that one head scores: a skill's examples, or a basis's marked replies."""

    examples: Sequence[Example] = ()
    marked: Sequence[Example] = ()


@dataclass(frozen=True)
class _Measurement:
    """A head's probabilities for some rows, each with its question and its label."""

    questions: list[Question]
    probabilities: np.ndarray
    right: np.ndarray
    figures: dict[str, float]

    @property
    def ece(self) -> float:
        return ece(self.probabilities, self.right)

    @property
    def brier(self) -> float:
        return float(np.mean((self.probabilities - self.right) ** 2))

    def refitted(self, old: Decoding, among: np.ndarray | slice) -> Decoding:
        """`old`, which gave these probabilities, with the correction that some of them call for."""
        new = calibrate(log_odds_of(self.probabilities[among]), self.right[among])
        intercept = new.slope * old.intercept + new.intercept
        return Decoding(slope=new.slope * old.slope, intercept=intercept, rows=new.rows)


def recalibrate(run: EvaluationRun, skill: str | None) -> tuple[Probe, dict[str, Change]]:
    """The new probe, and what has changed in it, which may be nothing.

    A verdict counts for the skill that would score its reply, and a claim's for its basis.
    """
    probe, cards, changes, shortfalls = run.detector.probe, {}, {}, []
    for name, rows in _by_head(run, skill).items():
        card = probe.measured[name]
        before = _measure(rows, skill, {}, probe)
        count, right = len(before.right), int(before.right.sum())
        if count < FEWEST_VERDICTS or not FEWEST_OF_EACH <= right <= count - FEWEST_OF_EACH:
            shortfalls.append(f"{name} has {right} right and {count - right} wrong")
            continue
        after = _cross_validated(probe, name, rows, skill, before)
        better = after.ece <= before.ece and after.brier <= before.brier
        kept = after if better else before
        conditions = _conditions(card, rows, kept)
        if why := _unsound(card, kept):
            say(f"{name} stays as it is, since recalibrating cannot mend it. {why}")
            continue
        if not better and conditions == dict(card.conditions):
            say(
                f"{name} stays as it is, since recalibrating is worse on {count} verdicts: the "
                f"calibration error would go from {before.ece:.3f} to {after.ece:.3f}, and the "
                f"Brier score from {before.brier:.3f} to {after.brier:.3f}."
            )
            continue
        note = f"Recalibrated on {count} verdicts, from which its figures now come: {run.rows_are}."
        cards[name] = {
            "conditions": conditions,
            "metrics": kept.figures,
            "notes": (*card.notes, note),
            "tuned_on": sorted({*card.tuned_on, *(each.digest for each in before.questions)}),
        }
        if better:  # Other decodings and all certificates are for traffic that this outdates.
            cards[name]["decodings"] = {
                GREEDY: before.refitted(card.decodings[GREEDY], slice(None))
            }
        changes[name] = Change(count, before.ece, kept.ece)
    needed = (
        f"A skill needs {FEWEST_VERDICTS} verdicts on replies that it scores, with "
        f"{FEWEST_OF_EACH} of each kind: {'; '.join(shortfalls)}."
    )
    if len(shortfalls) == len(probe.measured):
        raise UserError(f"Too few verdicts to recalibrate. {needed} --skill bypasses the router.")
    if shortfalls:
        say(f"Some skills stay as they are. {needed}")
    return probe.with_cards(cards), changes


def _by_head(run: EvaluationRun, skill: str | None) -> dict[str, _Rows]:
    probe, examples = run.detector.probe, unsure.sure_of(run.examples)
    marked, total = unsure.sure_of(run.marked), len(run.examples) + len(run.marked)
    if count := total - len(examples) - len(marked):
        say(unsure.left_out(count, total))
    scored = [r for r in score(run.detector, examples, skill) if r.verdict.status == "scored"]
    rows = {
        name: _Rows([r.example for r in scored if r.verdict.skill == name]) for name in probe.skills
    }
    rested = [
        (c.verdict.basis, c.example)
        for c in score(run.detector, marked)
        if c.verdict.skill == CLAIMS
    ]
    for basis in probe.bases:
        own = [marked for its_basis, marked in rested if its_basis == basis]
        rows[probe.name_of(CLAIMS, basis)] = _Rows(marked=own)
    return rows


def _cross_validated(
    probe: Probe, name: str, rows: _Rows, skill: str | None, before: _Measurement
) -> _Measurement:
    """The rows scored again as serving would, each under a calibration that did not see it."""
    folds, old = splits.folds([q.group for q in before.questions]), probe.measured[name].decodings
    by_fold = {
        fold: probe.with_cards(
            {name: {"decodings": {GREEDY: before.refitted(old[GREEDY], folds != fold)}}}
        )
        for fold in range(splits.FOLDS)
    }
    groups = (question.group for question in before.questions)
    by_group = {group: by_fold[fold] for group, fold in zip(groups, folds.tolist(), strict=True)}
    return _measure(rows, skill, by_group, by_fold[0])


def _measure(
    rows: _Rows, skill: str | None, by_group: dict[int, Probe], otherwise: Probe
) -> _Measurement:
    def detector(question: Question) -> Detector:
        return Detector(by_group.get(question.group, otherwise))

    if rows.examples:
        results = [score(detector(each.question), [each], skill)[0] for each in rows.examples]
        found = [(r.example.question, r.verdict.probability, r.example.correct) for r in results]
        figures = summarise(results)
    else:
        checked = [score(detector(each.question), [each])[0] for each in rows.marked]
        section = ClaimSection("", checked)
        found = [
            (p.checked.example.question, p.probability, p.right) for p in section.points["claim"]
        ]
        figures = section.figures
    return _Measurement(
        [question for question, _, _ in found],
        np.array([probability for _, probability, _ in found], float),
        np.array([right for _, _, right in found], bool),
        {name: value for name, value in figures.items() if "scored_share" not in name},
    )


def _unsound(card: Measured, measured: _Measurement) -> str | None:
    """Return why these rows show that the head does not hold, or None.

    One that held before must fail clearly.
    """
    figures = measured.figures
    may_hold = figures["auc"] > 0.5 and figures["auc_high"] >= figures["lowest_logprob_auc"]
    if card.conditions.validated and may_hold:
        return None
    return " ".join(faults(figures)) or None


def _conditions(card: Measured, rows: _Rows, measured: _Measurement) -> dict[str, bool]:
    """The head's conditions, with those that these rows have now measured it under."""
    conditions = dict(card.conditions)
    if faults(measured.figures):
        return conditions
    asked = [example.question.generation.prompt for example in rows.examples]
    conditions["passages"] |= sum(map(holds_passages, asked)) >= FEWEST_VERDICTS
    if rows.marked:
        prose = {id(each.question) for each in rows.marked if not each.question.is_json}
        enough = sum(id(question) in prose for question in measured.questions) >= FEWEST_VERDICTS
        conditions["prose"] = enough or (conditions["prose"] and conditions["validated"])
    return conditions | {"validated": True}
