"""Fits a router on the activations at the end of prompts."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from probes.linear import Linear
from probes.router import Router
from probes.trace import PROMPT_CAPTURES, Floats
from training import splits
from training.examples import Collected
from training.fitting.logistic import cross_fit, fit

KEPT_SHARE = 0.995  # Of the skill's own prompts, at least, by cross-validation.
C = 0.01
LEAST_LIKENESS = -2.0  # In log-odds. A data set has a style of its own, which chat does not share.


Grouped = Sequence[tuple[int, Collected]]  # Prompts, each with its group.

TASKS = ("facts", "math", "reading", "coreference", "commonsense", "inference", "sentiment")


def fit_router(inside: Grouped, others: Mapping[str, Grouped], tap: str) -> tuple[Router, float]:
    """`others` are by kind. Also returns the share of them that it turns away."""
    groups, replies = zip(*inside, *chain(*others.values()), strict=True)
    inputs = np.stack([Router.read(r.trace([tap]).prompt[tap], PROMPT_CAPTURES) for r in replies])
    kinds = np.array([""] * len(inside) + [kind for kind, own in others.items() for _ in own])
    kept = kinds != _own_kind(inputs, kinds)
    inputs, labels = inputs[kept], kinds[kept] == ""
    fitted = cross_fit(inputs, labels, splits.folds(groups)[kept], C)

    threshold = threshold_for(fitted.held_out[labels])
    scope = Linear(fitted.mean.weight, fitted.mean.bias - threshold)
    deviation = inputs[labels].std(axis=0)
    deviation = np.maximum(deviation, 0.01 * deviation.mean() + 1e-9)
    router = Router(tap, PROMPT_CAPTURES, scope, inputs[labels].mean(axis=0), deviation)
    return router, float(np.mean(fitted.held_out[~labels] < threshold))


def threshold_for(own: Floats) -> float:
    """From the held-out log-odds of a skill's own prompts.

    Where even the least typical stand clear of zero, half of that gap is shut too: what falls in it
    only resembles the skill's prompts, and its head has never seen the like.
    """
    least = float(np.quantile(own, 1 - KEPT_SHARE, method="lower"))
    return min(least, least / 2)


def _own_kind(inputs: Floats, kinds: np.ndarray) -> str | None:
    """The task whose prompts a router that never saw them would most take for the skill's own."""
    likeness = {}
    for kind in set(TASKS) & set(kinds):
        unseen = kinds == kind
        likeness[kind] = float(
            np.median(fit(inputs[~unseen], kinds[~unseen] == "", C)(inputs[unseen]))
        )
    nearest = max(likeness, key=likeness.__getitem__, default=None)
    return nearest if nearest and likeness[nearest] > LEAST_LIKENESS else None
