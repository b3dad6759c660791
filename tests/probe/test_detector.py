import re
from dataclasses import replace

import numpy as np
import pytest
import random_probe
from hypothesis import given, settings
from hypothesis import strategies as st

from app.scoring.detector import Detector
from app.scoring.refusal import gives_no_answer
from probes.card import ModelCard
from probes.probe import Probe
from probes.span import Span, best_span
from probes.trace import Trace
from probes.words import whole_words

MODEL = ModelCard(name="m", fingerprint="f", precision="float32", hidden_size=4, template_hash="t")


def trace_of(text, width=2):
    offsets = tuple((at, min(at + width, len(text))) for at in range(0, len(text), width))
    figures = np.full(len(offsets), -0.5, np.float32)
    rows = np.random.default_rng(0).normal(size=(4 + len(offsets), 4)).astype(np.float32)
    return Trace(text, offsets, figures, figures, -figures, {"layer": rows})


def detector(**skills):
    return Detector(Probe(MODEL, skills or {"facts": random_probe.skill(4, "layer")}))


def unmarked(marked):
    """`a [b] c` -> the text without its brackets, and where they were."""
    return re.sub(r"[\[\]]", "", marked), marked.index("["), marked.index("]") - 1


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("It was 20[15].", "2015"),
        ("About 1,[000],000 people", "1,000,000"),
        ("Pi is [3].14.", "3.14"),
        ("It is -[40] degrees", "-40"),
        ("By[ Dvo]řák.", "Dvořák"),
        ("It is [Jay]-Z.", "Jay-Z"),
        ("Eugene O'[Neill]'s play", "O'Neill"),
        ('It is[ "Emma".]', "Emma"),
        ("首都は[東京]です", "東京"),
        ("Well[, ]then", None),
    ],
)
def test_a_span_is_widened_to_whole_words_and_numbers(marked, expected):
    text, start, end = unmarked(marked)
    place = whole_words(text, start, end)
    assert (place and text[slice(*place)]) == expected


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.text("ab1290é ,.-'\n(\")", min_size=1, max_size=30), st.integers(1, 4), st.integers(0, 99)
)
def test_whatever_the_tagger_says_a_span_cuts_no_word_or_number(text, width, seed):
    trace = trace_of(text, width)
    span = best_span(trace, np.random.default_rng(seed).normal(size=(len(trace), 3)))
    if span is None:
        assert not re.search(r"\w", text) or "\n" in text
        return
    assert text[span.start : span.end] == text[span.start : span.end].strip() != ""
    for word in re.finditer(r"\w+(?:(?<=\d)[.,]\d\w*)*", text):
        assert not any(word.start() < cut < word.end() for cut in (span.start, span.end))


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


@pytest.mark.parametrize("text", ["", " \n", "..."])
def test_a_reply_without_words_has_no_answer(text):
    assert detector().judge(trace_of(text)).status == "no_answer"


def test_what_is_not_a_number_never_becomes_a_score():
    trace = trace_of("It is Oslo.")
    assert 0 < detector().judge(trace).probability < 1
    lost = np.full_like(trace.logprobs, np.nan)
    assert detector().judge(replace(trace, logprobs=lost)).probability is None
    trace.activations["layer"][5, 0] = np.inf
    assert detector().judge(trace).probability is None


def test_the_router_picks_a_skill_that_takes_the_prompt_or_none():
    closed, open_ = (random_probe.skill(4, "layer", in_scope=each) for each in (False, True))
    trace = trace_of("It is Oslo.")
    assert detector(math=closed, facts=open_).judge(trace).skill == "facts"
    assert detector(math=closed).judge(trace).status == "out_of_scope"
    assert detector(math=closed).judge(trace, skill="math").status == "scored"
