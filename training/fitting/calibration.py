"""Platt scaling: the slope and intercept that turn a head's log-odds into probabilities."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize

from probes.card import Decoding
from probes.linear import sigmoid

FEWEST_TO_CALIBRATE = 100  # A way of decoding with fewer rows borrows another's calibration.
PRIOR_WEIGHT = 1.0  # Pulls towards leaving the log-odds as they are, about as hard as four rows.
FLATTEST = 0.01  # A slope below zero would turn the ranking upside down.
LARGEST_DISCOUNT = 3.0  # A flat slope would make it endless.


def calibrate(log_odds: ArrayLike, correct: ArrayLike) -> Decoding:
    labels = np.asarray(correct, float)
    inputs = np.column_stack([np.asarray(log_odds, float), np.ones(len(labels))])
    unchanged = np.array([1.0, 0.0])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        outputs, change = inputs @ line, line - unchanged
        value = (
            np.logaddexp(0, outputs) - labels * outputs
        ).sum() + PRIOR_WEIGHT * change @ change / 2
        return value, (sigmoid(outputs) - labels) @ inputs + PRIOR_WEIGHT * change

    slope, intercept = minimize(
        loss, unchanged, jac=True, bounds=[(FLATTEST, None), (None, None)]
    ).x
    return Decoding(slope=slope, intercept=intercept, rows=len(labels))


def calibrate_choice(log_odds: NDArray[np.float64], correct: NDArray[np.bool_]) -> Decoding:
    """Both are [questions, candidates], with the greedy reply first and -inf for an unscored one.

    The best of several scores flatters its reply, and the best sample's most, since it won a
    contest that the greedy reply was not in. The discount is the lead at which that sample is as
    likely as the greedy reply to be the right one of the two.
    """
    questions = np.arange(len(log_odds))
    rival = questions, 1 + log_odds[:, 1:].argmax(axis=1)
    both_scored = np.isfinite(log_odds[rival]) & np.isfinite(log_odds[:, 0])
    differ = both_scored & (correct[rival] != correct[:, 0])
    duel = calibrate(log_odds[rival][differ] - log_odds[differ, 0], correct[rival][differ])
    discount = float(np.clip(-duel.intercept / duel.slope, 0, LARGEST_DISCOUNT))

    discounted = log_odds - discount * (np.arange(log_odds.shape[1]) > 0)
    chosen = questions, discounted.argmax(axis=1)
    scored = np.isfinite(discounted[chosen])
    fit = calibrate(discounted[chosen][scored], correct[chosen][scored])
    return fit.model_copy(update={"sample_discount": discount})
