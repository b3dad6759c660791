import numpy as np
import pytest
from synthetic import unmarked

from app.scoring.refusal import gives_no_answer
from probes.span import Span


@pytest.mark.parametrize(
    ("marked", "no_answer"),
    [
        ("I'm sorry, but I don't have information about [Bolivia].", True),
        ("As an AI, I cannot provide [that].", True),
        ("Which [Georgia] do you mean?", True),
        ("The passage does not mention [the year].", True),
        ("I'm not sure, but it is probably [Oslo].", False),
        ('The song is "[I Don\'t Know How to Love Him]".', False),
        ("It is [Oslo]. Would you like to know more?", False),
    ],
)
def test_refusals_and_questions_back_give_no_answer(marked, no_answer):
    text, start, end = unmarked(marked)
    span = Span(start, end, slice(0, 1), np.array([0.9], np.float32))
    assert gives_no_answer(text, span, cut_off=False) == no_answer


def test_a_reply_cut_off_before_any_likely_answer_gives_none():
    span = Span(4, 11, slice(0, 1), np.array([0.01], np.float32))
    assert gives_no_answer("The capital of", span, cut_off=True)
    assert not gives_no_answer("The capital of", span, cut_off=False)
