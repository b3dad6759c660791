"""Fits a router on the activations at the end of prompts."""

from collections.abc import Sequence

import numpy as np

from probes.linear import Linear
from probes.router import Router
from probes.trace import PROMPT_CAPTURES, Floats
from training import splits
from training.examples import Collected
from training.fitting.logistic import cross_fit

KEPT_SHARE = 0.995  # Of the skill's own prompts, at least, by cross-validation.
C = 0.01


def fit_router(
    inside: Sequence[tuple[int, Collected]], outside: Sequence[tuple[int, Collected]], tap: str
) -> tuple[Router, float]:
    """From prompts with their groups. Also returns the share of `outside` that it turns away."""
    groups, replies = zip(*inside, *outside, strict=True)
    inputs = np.stack([Router.read(r.trace([tap]).prompt[tap], PROMPT_CAPTURES) for r in replies])
    labels = np.arange(len(inputs)) < len(inside)
    fitted = cross_fit(inputs, labels, splits.folds(groups), C)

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
