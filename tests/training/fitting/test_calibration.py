import numpy as np
import pytest

from probes.linear import sigmoid
from training.fitting.calibration import calibrate, calibrate_choice
from training.metrics import ece


def candidates(sample_noise, questions=4000):
    """Eight for each question. The head reads the greedy reply's log-odds true."""
    random = np.random.default_rng(0)
    truth = random.normal(-1, 1.5, (questions, 8))
    correct = random.random(truth.shape) < sigmoid(truth)
    return truth + random.normal(0, sample_noise, truth.shape) * (np.arange(8) > 0), correct


def test_samples_are_discounted_only_as_far_as_their_best_score_flatters():
    log_odds, correct = candidates(2)
    fit = calibrate_choice(log_odds, correct)
    assert calibrate_choice(*candidates(0)).sample_discount < 0.3 < 1 < fit.sample_discount
    discounted = log_odds - fit.sample_discount * (np.arange(8) > 0)
    plain, chosen = (correct[range(len(correct)), x.argmax(1)] for x in (log_odds, discounted))
    assert chosen.mean() > plain.mean() + 0.01
    assert ece(sigmoid(fit.slope * discounted.max(1) + fit.intercept), chosen) < 0.03


def test_unscored_candidates_play_no_part_in_the_calibration():
    log_odds, correct = candidates(2, questions=300)
    log_odds[:, 1:] = log_odds[:100] = -np.inf
    assert calibrate_choice(log_odds, correct) == calibrate(log_odds[100:, 0], correct[100:, 0])


def test_calibration_recovers_the_line_that_made_the_verdicts():
    random = np.random.default_rng(0)
    log_odds = random.normal(0, 3, 20_000)
    fit = calibrate(log_odds, random.random(20_000) < sigmoid(0.5 * log_odds - 1))
    assert (fit.slope, fit.intercept) == pytest.approx((0.5, -1), abs=0.05)
