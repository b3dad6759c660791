import numpy as np
import synthetic
from synthetic import LAYERS, TELLING

from training.measuring.analyses import heat_map, transfer


def test_the_heat_map_is_hot_at_the_answer_in_the_layers_that_tell():
    heat = heat_map(synthetic.sample(synthetic.examples(120)), "residual", LAYERS[2:4])
    hot = [[t for t, auc in zip(heat.tokens, row, strict=True) if auc > 0.8] for row in heat.auc]
    assert hot == [[], ["first of the answer", "last of the answer"]]


def test_transfer_shows_that_a_probe_fails_where_the_truth_is_reversed():
    def sources(first):
        return [
            synthetic.sample(synthetic.examples(100, first=first, rightness=sign, source=name))
            for name, sign in (("plain", 1), ("reversed", -1))
        ]

    matrix = transfer(sources(0), sources(100), TELLING[0])
    assert matrix.trained_on == matrix.tested_on == ["plain", "reversed"]
    raw, margins = np.array(matrix.auc), np.array(matrix.over_lowest_logit)
    assert raw.diagonal().min() > 0.75
    assert max(raw[0, 1], raw[1, 0]) < 0.25
    np.testing.assert_allclose(raw[0] - margins[0], raw[1] - margins[1], atol=2e-4)
