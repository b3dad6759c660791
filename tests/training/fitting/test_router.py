import numpy as np
import pytest

from training.fitting.router import threshold_for


def test_a_router_keeps_nearly_all_of_its_own_prompts_however_low_they_score():
    own = np.linspace(-3, 5, 1000)
    assert 0.995 <= np.mean(own >= threshold_for(own)) < 1


def test_a_router_whose_prompts_stand_clear_turns_away_lookalikes_in_the_gap():
    assert threshold_for(np.linspace(4, 6, 100)) == pytest.approx(2)
