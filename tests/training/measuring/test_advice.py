import pytest

from training.measuring.advice import advise

GOOD = {"auc": 0.88, "auc_low": 0.86, "auc_high": 0.9, "lowest_logprob_auc": 0.77}
GOOD |= {"ece": 0.02, "ece_by_chance": 0.03}


@pytest.mark.parametrize(
    ("figures", "rival", "decision", "reason"),
    [
        (GOOD, (0.88, 0.8), "Serve", ""),
        (GOOD | {"ece": 0.2}, None, "Serve with these limits", "Recalibrate"),
        (
            GOOD | {"lowest_logprob_auc": 0.87},
            None,
            "Serve with these limits",
            "not clearly better",
        ),
        (GOOD | {"auc_low": 0.49}, None, "Do not serve", "may be chance"),
        (GOOD | {"lowest_logprob_auc": 0.89}, None, "Do not serve", "loses to the lowest"),
        (GOOD, (0.8, 0.85), "Do not serve", "loses to the bundled"),
        ({"rows": 9}, None, "Do not serve", "nothing was measured"),
    ],
)
def test_figures_become_a_plain_decision_with_its_reason(figures, rival, decision, reason):
    advice = advise(figures, rival)
    assert advice.decision == decision
    assert reason in [*advice.faults, *advice.limits, ""][0]
