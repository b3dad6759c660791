"""Logistic regression on standardised inputs, cross-fitted."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from probes.linear import Linear
from probes.trace import Floats
from training.examples import Labels
from training.splits import FOLDS, Folds

ACTIVATION_C = 0.001  # scikit-learn's C. Activations are about as wide as the rows are many.
BASELINE_SCALE = 30  # An input that is scaled up by this is all but free of the penalty.


@dataclass(frozen=True)
class CrossFit:
    """One model a fold, each fitted without that fold's rows."""

    models: Sequence[Linear]
    held_out: Floats  # [rows]: each row's log-odds from the model that did not see it.

    @property
    def mean(self) -> Linear:
        return average(self.models)


def fit(inputs: Floats, labels: Labels, c: float = ACTIVATION_C) -> Linear:
    """inputs: [rows, width] -> a model with one output, which takes unstandardised inputs."""
    scaled, mean, deviation = standardised(inputs)
    return _unstandardised(_solve(_regression(c), scaled, labels), mean, deviation)


def cross_fit(
    inputs: Floats,
    labels: Labels,
    folds: Folds,
    c: float = ACTIVATION_C,
    baseline: Floats | None = None,
) -> CrossFit:
    """`baseline`, [rows, any], is fitted too and then left out: the models learn what it misses."""
    scaled, mean, deviation = standardised(inputs)
    if baseline is not None:
        scaled = np.hstack([scaled, BASELINE_SCALE * standardised(baseline)[0]])
    regression = _regression(c)
    models, held_out = [], np.zeros(len(inputs), np.float32)
    for fold in range(FOLDS):
        seen = folds != fold
        model = _solve(regression, scaled[seen], labels[seen])
        held_out[~seen] = model(scaled[~seen])[:, 0]
        own = Linear(model.weight[:, : len(mean)], model.bias)
        models.append(_unstandardised(own, mean, deviation))
    return CrossFit(models, held_out)


def average(models: Sequence[Linear]) -> Linear:
    weights, biases = [m.weight for m in models], [m.bias for m in models]
    return Linear(np.mean(weights, axis=0), np.mean(biases, axis=0))


def side_by_side(models: Sequence[Linear]) -> Linear:
    """Return one model with all their outputs."""
    return Linear(np.vstack([m.weight for m in models]), np.hstack([m.bias for m in models]))


def _regression(c: float) -> LogisticRegression:
    return LogisticRegression(C=c, max_iter=200, tol=1e-4)


def _solve(regression: LogisticRegression, inputs: Floats, labels: Labels) -> Linear:
    if labels.all() or not labels.any():  # Nothing to tell apart: the base rate, by Laplace's rule.
        odds = (labels.sum() + 1) / ((~labels).sum() + 1)
        return Linear(np.zeros((1, inputs.shape[1]), np.float32), np.log([odds], dtype=np.float32))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        regression.fit(inputs, labels)
    return Linear(regression.coef_.astype(np.float32), regression.intercept_.astype(np.float32))


def standardised(inputs: Floats) -> tuple[Floats, Floats, Floats]:
    mean = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = inputs - mean
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(inputs))
    # A column that varies only by rounding would be magnified into noise.
    deviation[deviation <= 1e-5 * np.abs(mean)] = np.inf
    centred /= deviation
    return centred, mean, deviation


def _unstandardised(model: Linear, mean: Floats, deviation: Floats) -> Linear:
    weight = model.weight / deviation
    return Linear(weight, (model.bias - weight.astype(np.float64) @ mean).astype(np.float32))
