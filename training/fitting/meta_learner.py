"""Fits the top of a stacked probe: a logistic regression, with any hidden layer beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from probes.linear import Linear
from probes.trace import Floats
from training import splits
from training.fitting.logistic import standardised

UNLABELLED = -1
BIAS_DECAY = 0.01  # It only keeps a bias finite where a fold has one label alone.
BASELINE_DECAY = 0.1  # Of the direct weight on an input that the learner starts from.
STEPS = 400  # At most. The folds share them.

Classes = NDArray[np.int64]  # An output's number or, where there is one output, 1 and 0.


@dataclass(frozen=True)
class Shape:
    units: int  # In each fold's hidden layer. The folds' are served side by side, as one.
    decay: float  # Of the weights, against a loss that is summed over rows.


LINEAR, NETWORK = Shape(0, 33.3), Shape(6, 8.0)


@dataclass(frozen=True)
class MetaLearner:
    hidden: Linear  # The inputs -> the hidden units.
    top: Linear  # The inputs and the hidden units -> the outputs.

    def __call__(self, inputs: Floats) -> Floats:
        return self.top(np.hstack([inputs, np.tanh(self.hidden(inputs))]))

    def shifted(self, by: Floats) -> "MetaLearner":
        """Return the learner that adds `by` to its first inputs before it reads them."""
        hidden, top = (
            Linear(each.weight, each.bias + each.weight[:, : len(by)] @ by)
            for each in (self.hidden, self.top)
        )
        return MetaLearner(hidden, top)


def averaged(learners: Sequence[MetaLearner]) -> MetaLearner:
    """Return one learner whose logits are the mean of theirs."""
    hiddens, tops = [each.hidden for each in learners], [each.top for each in learners]
    width = hiddens[0].weight.shape[1]
    direct = np.mean([top.weight[:, :width] for top in tops], axis=0)
    of_units = [top.weight[:, width:] / len(tops) for top in tops]
    return MetaLearner(
        Linear(np.vstack([h.weight for h in hiddens]), np.hstack([h.bias for h in hiddens])),
        Linear(np.hstack([direct, *of_units]), np.mean([top.bias for top in tops], axis=0)),
    )


def fit_meta_learners(
    inputs: Floats,
    labels: Classes,
    weights: Floats,
    folds: splits.Folds,
    outputs: int,
    shape: Shape,
    baseline: Sequence[int] = (),
) -> list[MetaLearner]:
    """Return one learner for each fold, fitted without it. They take unstandardised inputs.

    The folds are fitted in one batch, each with no weight on its own rows. The inputs numbered in
    `baseline` are hardly decayed, so with few rows a learner falls back on those.
    """
    scaled, mean, deviation = standardised(inputs)
    known = labels != UNLABELLED
    rows, targets = torch.from_numpy(scaled[known]).double(), torch.from_numpy(labels[known])
    counted = torch.from_numpy(weights[known] * (folds[known] != np.arange(splits.FOLDS)[:, None]))
    width, units, chance = inputs.shape[1], shape.units, np.random.default_rng(0)
    parameters = to_units, unit_bias, direct, from_units, bias = [
        torch.tensor(chance.normal(0, 0.1, (splits.FOLDS, *size)), requires_grad=True)
        for size in ((width, units), (1, units), (width, outputs), (units, outputs), (1, outputs))
    ]
    decay = torch.full((width, 1), shape.decay)
    decay[list(baseline)] = BASELINE_DECAY
    optimiser = torch.optim.LBFGS(
        parameters,
        max_iter=STEPS,
        tolerance_change=1e-5,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logits = rows @ direct + bias + torch.tanh(rows @ to_units + unit_bias) @ from_units
        logits = functional.pad(logits, (int(outputs == 1), 0))  # One output is against zero.
        errors = functional.cross_entropy(
            logits.mT, targets.expand(splits.FOLDS, -1), reduction="none"
        )
        penalty = (
            shape.decay * sum(each.square().sum() for each in (to_units, unit_bias, from_units))
            + (decay * direct.square()).sum()
            + BIAS_DECAY * bias.square().sum()
        )
        total: torch.Tensor = (counted * errors).sum() + penalty / 2
        total.backward()
        return total

    optimiser.step(loss)

    def layer(fold: int, weight: torch.Tensor, bias: torch.Tensor) -> Linear:
        own = weight[fold].detach().numpy().T / deviation
        shifted = bias[fold, 0].detach().numpy() - own @ mean
        return Linear(own.astype(np.float32), shifted.astype(np.float32))

    def learner(fold: int) -> MetaLearner:
        top = layer(fold, direct, bias)
        joined = np.hstack([top.weight, from_units[fold].detach().numpy().T], dtype=np.float32)
        return MetaLearner(layer(fold, to_units, unit_bias), Linear(joined, top.bias))

    return list(map(learner, range(splits.FOLDS)))
