import pytest

from training.fitting.samples import classify, clusters


@pytest.mark.parametrize(
    ("right", "wrong", "refusals", "expected"),
    [
        (0, [3], 27, {"A"}),
        (30, [], 0, {"B1"}),
        (24, [3, 3], 0, {"B2"}),
        (0, [20, 10], 0, {"C1"}),
        (2, [28], 0, {"C2"}),
        (14, [11, 5], 0, {"D"}),
        (15, [15], 0, {"B2", "C2", "D"}),
        (0, [3] * 10, 0, set()),
        (0, [2] * 15, 0, {"E1"}),
        (2, [2] * 10, 8, {"E2"}),
    ],
)
def test_the_papers_error_types(right, wrong, refusals, expected):
    assert classify(30, right, wrong, refusals) == expected


def test_the_counts_scale_with_the_number_of_samples():
    assert classify(10, 2, [3, 3, 2], 0) == {"D", "E2"}
    assert classify(10, 1, [3, 3], 3) == set()


def test_answers_that_say_the_same_fall_together():
    answers = [
        "Pablo Picasso",
        "picasso",
        None,
        "The Dvořák",
        "dvorak",
        "1.5",
        "15",
        "Pablo Neruda",
    ]
    assert clusters(answers) == [0, 0, None, 1, 1, 2, 3, 4]
