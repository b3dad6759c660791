import synthetic
from synthetic import LAYERS, TELLING

from training.fitting.layers import best_layers, sweep


def test_the_layers_that_tell_right_from_wrong_are_chosen():
    scores = sweep(synthetic.sample(synthetic.examples(200)), LAYERS)
    assert tuple(layer for layer, auc in scores.items() if auc > 0.7) == TELLING
    assert best_layers(scores) == LAYERS[2:7]
