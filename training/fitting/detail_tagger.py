"""Fits the tagger that finds details. The material shows all of its own; elsewhere rules do."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from app.text.sentences import sentences
from probes.linear import Linear
from probes.span import SpanTagger, token_features
from probes.trace import Floats
from probes.words import Place, overlap
from training.examples import Example
from training.fitting import logistic
from training.grading.details import details

C = 0.01
MOST_TOKENS = 24_000  # Of each of the two kinds of reply.
LEANING = 0.5  # In log-odds, towards finding: a detail too many costs less than one missed.

# Rules cannot tell whether these are details: a term, or whatever opens a sentence.
_UNSURE = re.compile(r"\b[a-z]{5,}|^\W*\w+")


def fit_detail_tagger(marked: Sequence[Example], tap: str) -> SpanTagger:
    rows: list[tuple[Floats, np.ndarray]] = []
    generation = np.random.default_rng(0).permutation(len(marked))
    for exact in (True, False):
        count = 0
        for each in (marked[at] for at in generation if marked[at].exact == exact):
            own = list(_tagged(each, tap))
            rows += own
            if (count := count + sum(len(tags) for _, tags in own)) > MOST_TOKENS:
                break
    inputs, tags = (np.concatenate(part) for part in zip(*rows, strict=True))
    del rows
    inside = logistic.fit(inputs, tags[:, 0], C)
    opens = logistic.fit(inputs[tags[:, 0]], tags[tags[:, 0], 1], C)
    tagger = logistic.side_by_side([inside, opens])
    leaning = Linear(tagger.weight, tagger.bias + np.array([LEANING, 0], np.float32))
    return SpanTagger((tap,), leaning, lookahead=True)


def _tagged(marked: Example, tap: str) -> Iterator[tuple[Floats, np.ndarray]]:
    """Yield each claim's token features, and whether each token is in a detail and opens one."""
    text, exact = marked.reply.content, marked.exact
    if marked.question.prompt_class not in ("knowledge", "sources") or not text:
        return
    ruled = details(text, marked.question.row.question)
    shown = [(m.start, m.end) for m in marked.marks[1:] if exact and m.verdict != "no_claim"]
    trace = marked.reply.trace([tap])
    for sentence in sentences(text):
        place = sentence.start, sentence.end
        if marked.span_labels.kind(place, exact=exact) != "claim":
            continue
        tags, sure = np.zeros((len(trace), 2), bool), np.ones(len(trace), bool)
        for word in () if exact else _UNSURE.finditer(text[slice(*place)]):
            sure[trace.tokens_of(place[0] + word.start(), place[0] + word.end())] = False
        for detail in _joined(ruled, shown):
            own = trace.tokens_of(*detail)
            tags[own, 0] = sure[own] = tags[own.start : own.start + 1, 1] = True
        tokens = trace.tokens_of(*place)
        inputs = token_features(trace, (tap,), tokens, lookahead=True)
        yield inputs[sure[tokens]], tags[tokens][sure[tokens]]


def _joined(ruled: Sequence[Place], shown: Sequence[Place]) -> list[Place]:
    return [
        *shown,
        *(place for place in ruled if not any(overlap(place, other) for other in shown)),
    ]
