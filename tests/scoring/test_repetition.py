import pytest

from app.scoring.repetition import Mentions
from app.scoring.verdict import Claim, Detail


def claim(text, probability, *details):
    found = [Detail(each, text.index(each), text.index(each) + len(each), 0.99) for each in details]
    if found:
        found[0] = Detail(found[0].text, found[0].start, found[0].end, probability)
    return Claim(text, 0, len(text), probability, tuple(found))


def second(first, later):
    assert Mentions().capped(first) == first
    return Mentions([first]).capped(later)


INVENTED = claim("Ada Voss was born in 1983.", 0.1, "1983")


@pytest.mark.parametrize(
    "again",
    [
        claim("Ada Voss was born in 1983.", 0.9, "1983"),
        claim("ADA VOSS was born in **1983**!", 0.9),
        claim("As I said, Ada Voss was indeed born in 1983.", 0.9),
        claim("Her year of birth is 1983.", 0.9, "1983"),
        claim("Her year of birth is 1983.", 0.9),
        claim("Her birthday is 4 March 1983.", 0.9, "4 March 1983"),
    ],
    ids=lambda each: each.text,
)
def test_saying_it_again_gains_nothing(again):
    capped = second(INVENTED, again)
    assert {each.probability for each in (capped, *capped.details)} == {0.1}


@pytest.mark.parametrize(
    "other",
    [
        claim("Ada Voss was born in 1984.", 0.9, "1984"),
        claim("Ada Voss was a painter.", 0.9),
        claim("Ada Voss was born in 1983.", 0.05, "1983"),
    ],
    ids=lambda each: each.text,
)
def test_a_correction_another_claim_and_a_lower_score_stand(other):
    assert second(INVENTED, other) == other


def test_a_doubtful_name_may_be_the_subject_of_a_sound_claim():
    capital = claim("The capital of Norway is Oslo.", 0.9, "Oslo")
    assert second(claim("Ada Voss was born in Norway.", 0.1, "Norway"), capital) == capital


def test_a_yes_to_one_question_is_no_yes_to_another():
    yes = claim("Yes.", 0.9, "Yes")
    assert second(claim("Yes.", 0.1, "Yes"), yes) == yes
