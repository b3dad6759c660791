"""The figures by which scores and spans are judged."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

RESAMPLES = 1000
BINS = 10


def auc(scores: ArrayLike, correct: ArrayLike) -> float | None:
    """Return the area under the ROC curve, or None unless some rows are right and some wrong."""
    right, wrong = _by_label(scores, correct)
    return float(_area(right, wrong)) if len(right) and len(wrong) else None


def auc_interval(scores: ArrayLike, correct: ArrayLike) -> tuple[float, float] | None:
    """Return the middle 95% of a seeded bootstrap, which resamples right and wrong rows apart."""
    samples = _by_label(scores, correct)
    if (fewest := min(map(len, samples))) < 2:
        return (0.0, 1.0) if fewest else None  # One row shows no spread.
    low, high = stats.bootstrap(
        samples, _area, n_resamples=RESAMPLES, batch=100, method="percentile", rng=0
    ).confidence_interval
    return float(low), float(high)


def ece(probabilities: ArrayLike, correct: ArrayLike) -> float:
    """The expected calibration error, over bins of equal width."""
    predicted = np.asarray(probabilities, float)
    bins = np.minimum((predicted * BINS).astype(int), BINS - 1)
    gaps = np.bincount(bins, predicted - np.asarray(correct, float))
    return float(np.abs(gaps).sum() / len(predicted))


def ece_of_perfect_calibration(probabilities: ArrayLike) -> float:
    """The 95th percentile of the ECE that chance alone gives these probabilities."""
    predicted, random = np.asarray(probabilities, float), np.random.default_rng(0)
    outcomes = (random.random(len(predicted)) < predicted for _ in range(RESAMPLES))
    return float(np.percentile([ece(predicted, each) for each in outcomes], 95))


def token_f1(found: str, gold: str) -> float:
    """Return the F1 over words, without case, punctuation or articles, as in SQuAD."""
    first, second = (
        Counter(re.findall(r"\b(?!(?:an?|the)\b)\w+", t.lower())) for t in (found, gold)
    )
    total = first.total() + second.total()
    return 2 * (first & second).total() / total if total else float(found == gold)


def _by_label(scores: ArrayLike, correct: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    values, labels = np.asarray(scores, float), np.asarray(correct, bool)
    return values[labels], values[~labels]


def _area(right: np.ndarray, wrong: np.ndarray, axis: int = -1) -> Any:
    """Return the AUC as Mann and Whitney's U over the pairs, which takes a batch of resamples."""
    won = stats.mannwhitneyu(right, wrong, axis=axis, method="asymptotic").statistic
    return won / (right.shape[axis] * wrong.shape[axis])


def judged(
    probabilities: ArrayLike, lowest_logprobs: ArrayLike, correct: ArrayLike
) -> dict[str, float]:
    """Calibration, and the AUCs of the probe and of the baseline, as far as the rows allow."""
    if not np.size(correct):
        return {}
    figures = {
        "ece": ece(probabilities, correct),
        "ece_by_chance": ece_of_perfect_calibration(probabilities),
    }
    for name, scores in (("auc", probabilities), ("lowest_logprob_auc", lowest_logprobs)):
        if interval := auc_interval(scores, correct):
            figures[name] = auc(scores, correct) or 0.0
            figures[f"{name}_low"], figures[f"{name}_high"] = interval
    return figures


def pairs_within(correct: Sequence[bool], groups: Sequence[Hashable]) -> int:
    """Return how many pairs of a right and a wrong row share a group."""
    counts = Counter(zip(groups, correct, strict=True))
    return sum(counts[group, True] * counts[group, False] for group in set(groups))


def auc_within(scores: ArrayLike, correct: ArrayLike, groups: Sequence[Hashable]) -> float | None:
    """Return the AUC over only those pairs of a right and a wrong row that share a group."""
    members = defaultdict(list)
    for at, group in enumerate(groups):
        members[group].append(at)
    values, labels = np.asarray(scores), np.asarray(correct, bool)
    pairs = [(own, labels[own].sum() * (~labels[own]).sum()) for own in members.values()]
    total = sum(count for _, count in pairs)
    won = sum((auc(values[own], labels[own]) or 0) * count for own, count in pairs if count)
    return float(won / total) if total else None


def f1_of_wrong(probabilities: ArrayLike, correct: ArrayLike) -> float:
    """Return the F1 of flagging as wrong whatever is under one half."""
    flagged, wrong = np.asarray(probabilities) < 0.5, ~np.asarray(correct, bool)
    return float(2 * (flagged & wrong).sum() / max(flagged.sum() + wrong.sum(), 1))
