from dataclasses import replace

import numpy as np
import pytest
import synthetic

from probes import features
from probes.linear import sigmoid
from training.examples import traces_of
from training.fitting.heads import fit_head, recipe_of
from training.fitting.meta_learner import NETWORK

SURPRISAL = "span_max_surprisal"


@pytest.fixture(scope="module")
def targets():
    """Their activations say nothing of whether they are right."""
    return synthetic.sample(synthetic.examples(600, rightness=0)).targets


def surprisals(targets):
    return np.array([features.statistics([SURPRISAL], t, o.span)[0] for o, t in traces_of(targets)])


def drawn(logits):
    return (np.random.default_rng(0).random(len(logits)) < sigmoid(logits)).astype(np.int64)


def logits_of(head, targets):
    return np.array([head(t, own.span)[0] for own, t in traces_of(targets, head.taps)])


def test_a_head_that_starts_from_the_log_probability_keeps_up_with_it_on_few_rows(targets):
    truth = -3 * (surprisals(targets) + 0.5)
    labels, few = drawn(truth), 80
    recipe = recipe_of(synthetic.LAYERS, ["span_last", "span_mean"], [SURPRISAL])

    def error(**options):
        head = fit_head(targets[:few], labels[:few], recipe, shape=NETWORK, **options).served
        return np.abs(sigmoid(logits_of(head, targets[few:])) - sigmoid(truth[few:])).mean()

    assert error(baseline=[SURPRISAL]) < 0.1 < error()


def test_an_unlikely_token_can_count_against_a_sampled_reply_and_not_against_a_given_one(targets):
    sampled = np.arange(len(targets)) % 2 == 0
    targets = [
        replace(each, span=replace(each.span, sampled=bool(flag)))
        for each, flag in zip(targets, sampled, strict=True)
    ]
    truth = np.where(sampled, -2 * surprisals(targets) - 2, 1.5)
    recipe = recipe_of(synthetic.LAYERS[:1], ["span_last"], features.SAMPLING_STATISTICS)
    head = fit_head(targets, drawn(truth), recipe, shape=NETWORK).served
    assert np.abs(sigmoid(logits_of(head, targets)) - sigmoid(truth)).mean() < 0.05
