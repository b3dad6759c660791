"""Fits any head, as a stacked probe: a regression on each reading, then a meta-learner over those.

Both stages are cross-fitted by the question, so the meta-learner sees held-out logits, and every
row gets a logit from learners that never saw it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from probes.card import CORRECTNESS, Pooling, Reading, Recipe, StackCard
from probes.features import statistics
from probes.stacked import StackedProbe
from probes.trace import Floats
from training import splits
from training.examples import Target, pooled, traces_of
from training.fitting.logistic import ACTIVATION_C, cross_fit
from training.fitting.meta_learner import (
    LINEAR,
    UNLABELLED,
    Classes,
    MetaLearner,
    Shape,
    averaged,
    fit_meta_learners,
)

Frozen = tuple[Reading, Floats]  # A base learner that was fitted elsewhere: [hidden size].


@dataclass(frozen=True)
class FittedHead:
    served: StackedProbe  # The mean of the folds'.
    by_fold: Sequence[StackedProbe]  # Each fitted without that fold's rows.
    held_out: Floats  # [targets, outputs]: logits by cross-validation, labelled or not.


def recipe_of(taps: Sequence[str], poolings: Sequence[Pooling], names: Sequence[str]) -> Recipe:
    """Return the recipe that reads each tap in each way, beside the statistics of these names."""
    readings = tuple(Reading(tap=tap, pooling=pooling) for tap in taps for pooling in poolings)
    return Recipe(readings=readings, statistics=tuple(names))


def fit_head(
    targets: Sequence[Target],
    labels: Classes,
    recipe: Recipe,
    *,
    outputs: Sequence[str] = (CORRECTNESS,),
    c: float = ACTIVATION_C,
    shape: Shape = LINEAR,
    weights: Floats | None = None,
    frozen: Sequence[Frozen] = (),
    baseline: Sequence[str] = (),
    beside: Floats | None = None,
) -> FittedHead:
    """Return the head. `frozen` base learners join one that has a single output, as they are.

    `baseline` names the statistics that the head starts from. Both stages learn what those miss.

    `beside` is one more input for each target, which comes last among a linear head's weights. The
    caller must put what computes it in its place.
    """
    folds, known = splits.folds([each.group for each in targets]), labels != UNLABELLED
    rows = np.arange(len(targets))
    figures = np.array(
        [statistics(recipe.statistics, trace, own.span) for own, trace in traces_of(targets)]
    )
    first = [recipe.statistics.index(name) for name in baseline]
    start = figures[known][:, first] if first else None
    learners, shifts, columns = [], [], []  # Of each base learner, by fold.
    for inputs in _readings(targets, recipe.readings):
        for output in [1] if len(outputs) == 1 else range(len(outputs)):
            is_output = labels[known] == output
            models = cross_fit(inputs[known], is_output, folds[known], c, start).models
            learners.append(np.vstack([model.weight for model in models]))
            # A served base learner has no bias, so only a fold's difference from the mean is kept.
            biases = np.hstack([model.bias for model in models])
            shifts.append(biases - biases.mean())
            columns.append((inputs @ learners[-1].T + shifts[-1])[rows, folds])
    borrowed = tuple(reading for reading, _ in frozen)
    for (_, weight), inputs in zip(frozen, _readings(targets, borrowed), strict=True):
        learners.append(np.tile(weight, (splits.FOLDS, 1)))
        shifts.append(np.zeros(splits.FOLDS, np.float32))
        columns.append(inputs @ weight)
    recipe = Recipe(readings=recipe.readings + borrowed, statistics=recipe.statistics)
    inputs = np.column_stack([*columns, figures, *([] if beside is None else [beside])])
    weights = np.ones(len(targets), np.float32) if weights is None else weights
    free = [len(columns) + at for at in first]
    metas = fit_meta_learners(inputs, labels, weights, folds, len(outputs), shape, free)

    def probe(base_learners: Floats, meta: MetaLearner) -> StackedProbe:
        card = StackCard(recipe=recipe, outputs=tuple(outputs), units=len(meta.hidden.bias))
        shaped = base_learners.reshape(len(recipe.readings), len(outputs), -1)
        return StackedProbe(card, shaped, meta.hidden, meta.top)

    by_fold = zip(np.stack(learners, axis=1), np.stack(shifts, axis=1), metas, strict=True)
    return FittedHead(
        probe(np.mean(learners, axis=1), averaged(metas)),
        [probe(own, meta.shifted(shift)) for own, shift, meta in by_fold],
        np.stack([meta(inputs) for meta in metas])[folds, rows],
    )


def _readings(targets: Sequence[Target], readings: Sequence[Reading]) -> Iterator[Floats]:
    """Yield [targets, hidden size] for each reading."""
    for tap, of_tap in groupby(readings, lambda reading: reading.tap):
        yield from pooled(targets, tap, [reading.pooling for reading in of_tap])
