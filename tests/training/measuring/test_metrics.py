import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from training import metrics
from training.measuring import curves


def test_auc_and_roc_agree_with_scikit_learn_even_on_ties():
    random = np.random.default_rng(0)
    correct = random.random(300) < 0.4
    scores = np.round(random.normal(correct, 1), 1)
    assert metrics.auc(scores, correct) == pytest.approx(roc_auc_score(correct, scores))
    expected = np.column_stack(roc_curve(correct, scores, drop_intermediate=False)[:2])
    np.testing.assert_allclose(curves.roc(scores, correct), expected)
    assert metrics.auc(scores, np.ones(300)) is metrics.auc_interval(scores, np.ones(300)) is None


def test_calibration_error_and_coverage_by_hand():
    probabilities, correct = [0.95, 0.95, 0.25, 0.25], [True, False, False, False]
    assert metrics.ece(probabilities, correct) == pytest.approx((0.45 + 0.25) / 2)
    assert curves.cuts(probabilities, correct) == [
        curves.Cut(0.95, 0.5, 0.5),
        curves.Cut(0.25, 1, 0.25),
    ]
    assert curves.reliability(probabilities, correct) == [
        curves.Band(0.25, 0, 2),
        curves.Band(0.95, 0.5, 2),
    ]
