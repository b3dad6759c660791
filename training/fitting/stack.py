"""Fits a stack, cross-fitted: each reading's regression, then the network over what they say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from probes.card import Reading, Recipe, StackCard
from probes.features import pool, statistics
from probes.linear import Linear
from probes.span import Span
from probes.stack import Stack
from probes.trace import Floats, Trace
from training import splits
from training.examples import Marked
from training.fitting.logistic import cross_fit, standardised

UNLABELLED = -1
UNITS_A_FOLD = 6  # The folds' networks are served side by side, as one.
DECAY = 8.0  # Of the network's weights, against a loss that is summed over rows.
STEPS = 150

Classes = NDArray[np.int64]  # An output's number or, where there is one output, 1 and 0.
Part = tuple[Reading, Floats]  # With its weights: [hidden].


@dataclass(frozen=True)
class Unit:
    """What one output is about: a span, with the reply as it was when its sentence ended."""

    marked: Marked
    span: Span | None = None
    until: int = 0


def fit_stack(
    units: Sequence[Unit],
    labels: Classes,
    weights: Floats,
    recipe: Recipe,
    outputs: Sequence[str],
    c: float,
    lent: Sequence[Part] = (),
) -> tuple[Stack, Floats]:
    """Also returns every unit's log-odds, labelled or not, from parts that never saw its group.

    Parts that are `lent` to a stack with one output are taken as they are.
    """
    folds = splits.folds([unit.marked.question.group for unit in units])
    known = labels != UNLABELLED
    targets = [1] if len(outputs) == 1 else range(len(outputs))
    parts, said = [], []
    for inputs in _readings(units, recipe.readings):
        for target in targets:
            fitted = cross_fit(inputs[known], labels[known] == target, folds[known], c)
            own = np.empty(len(units), np.float32)
            for fold, model in enumerate(fitted.models):
                own[folds == fold] = inputs[folds == fold] @ model.weight[0] + model.bias
            parts.append(fitted.mean.weight[0])
            said.append(own - fitted.mean.bias)
    borrowed = tuple(reading for reading, _ in lent)
    for (_, weight), inputs in zip(lent, _readings(units, borrowed), strict=True):
        parts.append(weight)
        said.append(inputs @ weight)
    recipe = Recipe(readings=recipe.readings + borrowed, statistics=recipe.statistics)
    figures = [
        statistics(recipe.statistics, trace, unit.span) for unit, trace in _traces(units, ())
    ]
    inputs = np.column_stack([*said, np.array(figures)])
    with threadpool_limits(1, "blas"):  # On matrices so small, threads only wait for each other.
        hidden, top, held_out = fit_network(inputs, labels, weights, folds, len(outputs))
    card = StackCard(recipe=recipe, outputs=tuple(outputs), units=len(hidden.bias))
    return Stack(
        card, np.reshape(parts, (len(recipe.readings), len(outputs), -1)), hidden, top
    ), held_out


def fit_network(
    inputs: Floats, labels: Classes, weights: Floats, folds: splits.Folds, outputs: int
) -> tuple[Linear, Linear, Floats]:
    """-> the hidden layer and the top, for unstandardised inputs, and held-out log-odds."""
    scaled, mean, deviation = standardised(inputs)
    held_out = np.empty((len(inputs), outputs), np.float32)
    hiddens, directs, tops = [], [], []
    padded = np.column_stack([scaled, np.ones(len(scaled))])
    for fold in range(splits.FOLDS):
        seen = (folds != fold) & (labels != UNLABELLED)
        hidden, direct, top = _solve(padded[seen], labels[seen], weights[seen], outputs, fold)
        own = padded[folds == fold]
        held_out[folds == fold] = own @ direct + np.tanh(own @ hidden) @ top
        hiddens.append(hidden)
        directs.append(direct)
        tops.append(top / splits.FOLDS)

    def unscaled(matrix: np.ndarray) -> tuple[Floats, Floats]:
        weight = matrix[:-1].T / deviation
        return weight.astype(np.float32), (matrix[-1] - weight @ mean).astype(np.float32)

    weight, bias = unscaled(np.mean(directs, axis=0))
    joined = np.hstack([weight, np.vstack(tops).T]).astype(np.float32)
    return Linear(*unscaled(np.hstack(hiddens))), Linear(joined, bias), held_out


def _solve(
    inputs: np.ndarray, labels: Classes, weights: Floats, outputs: int, seed: int
) -> list[np.ndarray]:
    """inputs: [rows, width], the last all ones -> weights: to the units, past them, from them."""
    width = inputs.shape[1]
    shapes = [(width, UNITS_A_FOLD), (width, outputs), (UNITS_A_FOLD, outputs)]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    decays = np.full(ends[-1], DECAY)
    decays[ends[1] - outputs : ends[1]] = 0.01  # The outputs' biases.
    wanted = np.eye(max(outputs, 2))[labels]

    def matrices(flat: np.ndarray) -> list[np.ndarray]:
        return [
            part.reshape(shape)
            for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)
        ]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        hidden, direct, top = matrices(flat)
        units = np.tanh(inputs @ hidden)
        log_odds = inputs @ direct + units @ top
        logs = log_softmax(np.pad(log_odds, ((0, 0), (int(outputs == 1), 0))), axis=1)
        errors = (weights[:, None] * (np.exp(logs) - wanted))[:, -outputs:]
        slopes = [inputs.T @ (errors @ top.T * (1 - units**2)), inputs.T @ errors, units.T @ errors]
        value = -weights @ (logs * wanted).sum(axis=1) + decays @ flat**2 / 2
        return value, np.concatenate(slopes, axis=None) + decays * flat

    start = np.random.default_rng(seed).normal(0, 0.1, ends[-1])
    return matrices(
        minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS}).x
    )


def _readings(units: Sequence[Unit], readings: Sequence[Reading]) -> Iterator[Floats]:
    """[units, hidden] for each reading. One tap at a time is all that memory ever holds."""
    for tap, of_tap in groupby(readings, lambda reading: reading.tap):
        poolings = [reading.pooling for reading in of_tap]
        pooled = None
        for at, (unit, trace) in enumerate(_traces(units, [tap])):
            if pooled is None:
                pooled = np.empty((len(poolings), len(units), trace.rows(tap).shape[1]), np.float32)
            pooled[:, at] = [pool(trace, tap, pooling, unit.span) for pooling in poolings]
        yield from () if pooled is None else pooled


def _traces(units: Sequence[Unit], taps: Sequence[str]) -> Iterator[tuple[Unit, Trace]]:
    for _, of_reply in groupby(units, lambda unit: id(unit.marked)):
        own = list(of_reply)
        whole = own[0].marked.reply.trace(taps)
        for until, of_sentence in groupby(own, lambda unit: unit.until):
            so_far = whole.until(until)
            yield from ((unit, so_far) for unit in of_sentence)
