"""Fits a head: one regression for each reading, stacked with the log-probability statistics.

Every part is linear, so the stack collapses into one weight vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from probes.card import Basis, Pooling, Reading, Recipe
from probes.features import PROMPT_STATISTICS, REPLY_STATISTICS, STATISTICS, SUPPORT_STATISTICS
from probes.linear import Linear
from probes.trace import Floats
from training.examples import Labels, Sample
from training.fitting.logistic import CrossFit, cross_fit

SPAN_POOLINGS: tuple[Pooling, ...] = ("before_span", "span_last", "span_mean", "weighted_mean")
REPLY_POOLINGS: tuple[Pooling, ...] = ("prompt_last", "reply_mean", "reply_last")
STACK_C = 0.03


@dataclass(frozen=True)
class Head:
    recipe: Recipe
    linear: Linear
    by_fold: Sequence[Linear]  # Each fitted without that fold's rows.
    held_out: Floats  # Each reply's log-odds by cross-validation.


def fit_head(
    sample: Sample, labels: Labels, taps: Sequence[str], basis: Basis | None = None
) -> Head:
    """Over the spans or, where the sample has none, over whole replies."""
    spanned = any(sample.spans)
    poolings = SPAN_POOLINGS if spanned else REPLY_POOLINGS
    if spanned and basis == "sources":  # What follows a yes or no shows whether it is supported.
        poolings += ("reply_mean", "reply_last")
    readings = tuple(Reading(tap=tap, pooling=pooling) for tap in taps for pooling in poolings)
    of_sources = (*PROMPT_STATISTICS, *SUPPORT_STATISTICS) if basis == "sources" else ()
    of_tokens = STATISTICS if spanned else REPLY_STATISTICS
    recipe = Recipe(readings=readings, statistics=(*of_tokens, *of_sources))
    parts, top = _stack(sample, labels, recipe)
    return Head(
        recipe,
        _collapsed(top.mean, [part.mean for part in parts]),
        [_collapsed(m, [part.models[i] for part in parts]) for i, m in enumerate(top.models)],
        top.held_out,
    )


def fit_beside(
    sample: Sample, labels: Labels, recipe: Recipe, other: Linear, outputs: Floats
) -> tuple[Linear, Floats]:
    """A head that also reads the `outputs` of an `other` one, which has learnt from more rows.

    Returns it with each reply's log-odds by cross-validation.
    """
    parts, top = _stack(sample, labels, recipe, outputs)
    weight, share = np.split(top.mean.weight, [-1], axis=1)
    own = _collapsed(Linear(weight, top.mean.bias), [part.mean for part in parts])
    return Linear(own.weight + share @ other.weight, own.bias + share @ other.bias), top.held_out


def _stack(
    sample: Sample, labels: Labels, recipe: Recipe, *more: Floats
) -> tuple[list[CrossFit], CrossFit]:
    parts, folds = [], sample.folds
    for tap, readings in groupby(recipe.readings, lambda reading: reading.tap):
        pooled = sample.pooled(tap, [reading.pooling for reading in readings])
        parts += [cross_fit(inputs, labels, folds) for inputs in pooled]
    columns = [*(part.held_out for part in parts), sample.statistics(recipe.statistics), *more]
    return parts, cross_fit(np.column_stack(columns), labels, folds, STACK_C)


def _collapsed(top: Linear, parts: Sequence[Linear]) -> Linear:
    """`top` reads each part's output, and then the statistics."""
    shares, own = np.split(top.weight[0], [len(parts)])
    pairs = list(zip(shares, parts, strict=True))
    weight = np.concatenate([*(share * part.weight[0] for share, part in pairs), own])
    return Linear(weight[None], top.bias + sum(share * part.bias for share, part in pairs))
