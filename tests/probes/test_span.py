import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import trace_of, unmarked

from probes.span import best_span, widened
from probes.words import whole_words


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
    ("text", "part", "whole"),
    [
        ("It takes 2 to 3 days at most.", "2", "2 to 3 days"),
        ("It takes 5-10 business days.", "10", "5-10 business days"),
        ("It is $29 a month.", "29", "$29"),
        ("It is $29 a month.", "$", "$29"),
        ("It rose 20% in all.", "20", "20%"),
        ("From March 1879 – 18 April", "1879", "1879"),
    ],
)
def test_a_span_never_cuts_a_quantity(text, part, whole):
    start = text.index(part)
    assert text[slice(*whole_words(text, start, start + len(part)))] == whole


@pytest.mark.parametrize(
    ("marked", "whole"),
    [
        ("It was directed by Francis [Ford] Coppola.", "Francis Ford Coppola"),
        ("It is by Ursula K. Le [Guin], of Oregon.", "Ursula K. Le Guin"),
        ("She was born on November 7, [1867], in Warsaw.", "November 7, 1867"),
        ("She died on [4] July 1934.", "4 July 1934"),
        ("He taught at the University of [Bern] in 1908.", "University of Bern"),
        ("In [Paris] he was a painter.", "Paris"),
        ("He was a [painter] in Paris.", "painter"),
    ],
)
def test_a_detail_is_a_whole_name_or_date(marked, whole):
    text, start, end = unmarked(marked)
    assert [text[slice(*place)] for place in widened(text, [(start, end)])] == [whole]


@pytest.mark.parametrize("text", ["1. Korsvik", "See [1], Korsvik"])
def test_a_span_is_never_a_lists_number_or_a_citation_mark(text):
    trace = trace_of(text, width=1)
    log_odds = np.full((len(text), 3), -5, np.float32)
    log_odds[text.index("K")], log_odds[text.index("1")] = 0, 5
    span = best_span(trace, log_odds)
    assert text[span.start : span.end] == "Korsvik"
