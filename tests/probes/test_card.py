from probes.card import Decoding, Recipe, SkillCard


def test_an_uncalibrated_number_of_candidates_borrows_the_nearest_below():
    fits = {name: Decoding(rows=n) for n, name in enumerate(("greedy", "best_of_2", "best_of_4"))}
    card = SkillCard(recipe=Recipe(readings=()), decodings=fits)
    asked = ("sampled", "best_of_3", "best_of_4", "best_of_32")
    assert [card.calibration(name).rows for name in asked] == [0, 1, 2, 2]
