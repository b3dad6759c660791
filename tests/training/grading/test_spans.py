"""Where `locate` finds the exact answer. Each reply marks the expected span in [[brackets]]."""

import pytest

from training.grading.grader import locate
from training.row import Row

GRAVITY = "Who formulated the law of gravity?"


@pytest.mark.parametrize(
    ("question", "answers", "marked"),
    [
        (GRAVITY, "Newton", "It was [[Sir Isaac Newton]]."),
        (GRAVITY, "Newton|Isaac Newton", "[[Isaac Newton]]'s work did. Newton was English."),
        (GRAVITY, "Isaac Newton", "The Englishman [[Isaac Newton]]."),
        (GRAVITY, "Newton", "🍎 Café talk says [[Newton]]."),
        (GRAVITY, "Newton", "<think>Newton?</think> [[Newton]]."),
        ("Who wrote the Ninth?", "Beethoven", "By [[Ludwig van Beethoven]] in 1824."),
        ("Who wrote of hobbits?", "Tolkien", "It was [[J. R. R. Tolkien]]."),
        ("Which play has Prospero?", "Tempest", 'It is "[[The Tempest]]".'),
        ("Which river is longest?", "the Nile", "The [[Nile]] is."),
        ("Which river cut the canyon?", "Colorado", "The [[Colorado River]] did."),
        ("Where is Denali?", "Alaska|State of Alaska", "In the state of [[Alaska]]."),
        ("Who makes corn flakes?", "Kellogg's", "It is [[Kellogg's]]."),
        ("Which German force flew?", "Luftwaffe", "The German [[Luftwaffe]]."),
        ("Which city is it?", "Turin|Turin, Italy", "It is [[Turin]], Italy."),
        ("Which city is it?", "Sao Paulo", "It is [[Sa\u0303o Paulo]]."),
        ("How long is the sprint?", "100", "It is [[100m]] long."),
        ("How many bones?", "206", "There are [[two hundred and six]] bones."),
        ("How many steps?", "2579", "It has [[2,579]] steps."),
        ("When was the landing?", "20 July 1969", "On [[July 20, 1969]], at night."),
        ("Who lies in Grant's tomb?", "Grant", "The man in Grant's tomb is [[Grant]]."),
        ("Is Mars or Venus hotter?", "Venus", "Of Mars and Venus, [[Venus]] is hotter."),
        ("Are emus birds?", "yes", "[[Yes]], they are."),
        ("What is 3 times 4, less 9?", "3", "3 * 4 = 12, and 12 - 9 = [[3]]."),
    ],
)
def test_the_span_is_the_whole_answer_as_the_reply_words_it(question, answers, marked):
    reply = marked.replace("[[", "").replace("]]", "")
    start, end = locate(Row(question, tuple(answers.split("|"))), reply)
    assert f"{reply[:start]}[[{reply[start:end]}]]{reply[end:]}" == marked


def test_a_wrong_reply_has_no_span():
    assert locate(Row(GRAVITY, ("Newton",)), "It was Hooke, not Newton.") is None


def test_an_answer_that_is_only_implied_has_no_span():
    assert locate(Row("Are emus birds?", ("yes",)), "Emus are birds.") is None
