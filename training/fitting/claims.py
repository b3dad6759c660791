"""Fits the claim heads on marked replies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from scipy.optimize import minimize_scalar

from app.scoring.claims import breaks_off, claim_span
from app.text.segments import segments
from probes import features
from probes.card import CORRECTNESS, GREEDY, Basis, BasisCard, Decoding, Pooling, Recipe
from probes.claims import AnswerType, BasisHeads, PromptClass, SentenceClass, joint
from probes.linear import sigmoid
from probes.probe import Skill
from probes.span import Span, SpanTagger
from probes.stacked import StackedProbe
from training.claim_data.closed_book import OTHER_LANGUAGES
from training.examples import Example, Target
from training.fitting.heads import FittedHead, Frozen, fit_head, recipe_of
from training.fitting.meta_learner import NETWORK, UNLABELLED

CLASSIFIER_C = 0.01  # For what a prompt or a sentence is, which activations show plainly.
CORRECTNESS_C = 0.0003
WRITTEN_WEIGHT = 0.5  # Of a reply that was written to teach, beside one that a model wrote.
FEWEST_OF_EACH = 20  # Right details, and wrong ones.

_DETAIL_BASELINE = ("span_max_surprisal", "span_max_entropy")
_CLAIM_BASELINE = ("span_max_surprisal", "details_joint")
_DETAIL_POOLINGS: tuple[Pooling, ...] = ("before_span", "span_first", "span_last", "span_mean")
_OF_SPANS = (*features.STATISTICS, *features.FORM_STATISTICS, *features.SAMPLING_STATISTICS)
_STATISTICS = {
    "knowledge": _OF_SPANS,
    "sources": (*_OF_SPANS, *features.PROMPT_STATISTICS, *features.SUPPORT_STATISTICS),
}


def fit_prompt_classifier(marked: Sequence[Example], taps: Sequence[str]) -> StackedProbe:
    distinct = {each.question.generation.prompt: each for each in marked}.values()
    recipe = recipe_of(taps[::2], ["prompt_mean", "prompt_end"], features.PROMPT_STATISTICS)
    rows = [(_target(each), each.question.prompt_class) for each in distinct]
    return _fit_classifier(rows, get_args(PromptClass), recipe)


def fit_answer_type_classifier(marked: Sequence[Example], taps: Sequence[str]) -> StackedProbe:
    """Return the classifier. JSON has no one answer whatever its prompt, so it is left out."""
    distinct = {
        each.question.generation.prompt: each
        for each in marked
        if each.question.prompt_class in get_args(Basis)
        and each.question.short is not None
        and not each.question.is_json
    }.values()
    recipe = recipe_of(taps[::2], ["prompt_mean", "prompt_end"], ())
    rows = [(_target(each), "short" if each.question.short else "open") for each in distinct]
    return _fit_classifier(rows, get_args(AnswerType), recipe)


def fit_sentence_classifier(marked: Sequence[Example], taps: Sequence[str]) -> StackedProbe:
    rows: list[tuple[Target, str]] = []
    for each in marked:
        trace = each.reply.trace()
        for so_far, span in (claim_span(trace, segment) for segment in segments(trace.text)):
            kind = each.span_labels.kind(span.place, exact=each.exact)
            kind = "language" if each.question.source == OTHER_LANGUAGES else kind
            if kind and not span.is_value:
                rows.append((_target(each, span, len(so_far.text)), kind))
    recipe = recipe_of(taps[::2], ["span_mean", "span_last"], features.FORM_STATISTICS)
    of_prompt = recipe_of(taps[len(taps) // 2 :][:1], ["prompt_mean"], ()).readings
    recipe = Recipe(readings=recipe.readings + of_prompt, statistics=recipe.statistics)
    return _fit_classifier(rows, get_args(SentenceClass), recipe)


@dataclass(frozen=True)
class FittedBasis:
    served: BasisHeads
    by_fold: Sequence[BasisHeads]  # Each fitted without that fold's replies.


@dataclass(frozen=True)
class _Claim:
    """A sentence of a marked reply, with the details that serving would find in it."""

    marked: Example
    span: Span
    until: int  # The length of the reply when it ended.
    details: list[Span]

    @property
    def label(self) -> bool | None:
        if self.span.is_value and self.details == [self.span]:
            return None  # It is scored as its one detail.
        return self.marked.span_labels.claim(self.span.place, [each.place for each in self.details])

    def label_of(self, detail: Span) -> bool | None:
        return self.marked.span_labels.detail(detail.place, self.span.place, len(self.details))


def fit_basis(
    basis: Basis,
    marked: Sequence[Example],
    detail_tagger: SpanTagger,
    taps: Sequence[str],
    answer_head: Skill | None = None,
) -> FittedBasis | None:
    """Return the heads for details and for claims, or None if there are too few marks.

    `answer_head` was fitted on other rows, and what it says of a detail is one more input.
    """
    claims = [claim for each in marked for claim in _claims(each, detail_tagger)]
    details = [(claim, span, claim.label_of(span)) for claim in claims for span in claim.details]
    labels = [label for _, _, label in details]
    if min(labels.count(True), labels.count(False)) < FEWEST_OF_EACH:
        return None
    recipe = recipe_of(taps, _DETAIL_POOLINGS, _STATISTICS[basis])
    frozen = _frozen(answer_head) if answer_head else []
    of_details = _fit_correctness(details, recipe, _DETAIL_BASELINE, frozen)

    held_out = iter(sigmoid(of_details.held_out[:, 0]).tolist())
    rows = [
        (each, replace(each.span, details=tuple(next(held_out) for _ in each.details)), each.label)
        for each in claims
    ]
    statistics = (*_STATISTICS[basis], *features.DETAIL_STATISTICS)
    recipe = recipe_of(taps, ["span_mean", "span_last"], statistics)
    of_claims = _fit_correctness(rows, recipe, _CLAIM_BASELINE)

    card = BasisCard(
        detail=of_details.served.card,
        claim=of_claims.served.card,
        decodings={GREEDY: Decoding(rows=sum(label is not None for _, _, label in rows))},
    )
    seen = frozenset(each.question.digest for each in marked)
    folds = zip(of_details.by_fold, of_claims.by_fold, strict=True)
    return FittedBasis(
        BasisHeads(card, of_details.served, of_claims.served, seen),
        [BasisHeads(card, detail, claim) for detail, claim in folds],
    )


def fit_independence(replies: Sequence[tuple[Sequence[float], bool]], usual: float) -> float:
    """Return the likeliest independence, from claims' probabilities and whether all are right."""
    known = [(own, right) for own, right in replies if len(own) > 1]
    if len(known) < 2 * FEWEST_OF_EACH:
        return usual

    def loss(independence: float) -> float:
        chances = np.clip([joint(own, independence) for own, _ in known], 1e-4, 1 - 1e-4)
        return float(-np.log(np.where([right for _, right in known], chances, 1 - chances)).sum())

    return float(minimize_scalar(loss, bounds=(0, 1), method="bounded").x)


def _claims(marked: Example, detail_tagger: SpanTagger) -> Iterator[_Claim]:
    if not marked.has_verdicts:
        return
    trace = marked.reply.trace(detail_tagger.taps)
    for segment in segments(trace.text):
        so_far, span = claim_span(trace, segment)
        kind = marked.span_labels.kind(span.place, exact=marked.exact)
        if kind in ("refusal", "other") and not span.is_value:
            continue
        span = replace(span, sampled=marked.sampled)
        details = detail_tagger.find_details(so_far, span)
        if marked.reply.cut_off and breaks_off(trace.text, segment):
            details = [detail for detail in details if detail.end < span.end]
            if not details:
                continue
        yield _Claim(marked, span, len(so_far.text), details)


def _frozen(skill: Skill) -> list[Frozen]:
    """Return the base learners of a skill's correctness head, weighted as it weighs them."""
    readings = skill.card.recipe.readings
    weight = skill.head.to_linear().weight[skill.card.heads.index(CORRECTNESS)]
    of_readings = weight[: len(weight) - len(skill.card.recipe.statistics)]
    return list(zip(readings, of_readings.reshape(len(readings), -1), strict=True))


def _fit_correctness(
    rows: Sequence[tuple[_Claim, Span, bool | None]],
    recipe: Recipe,
    baseline: Sequence[str],
    frozen: Sequence[Frozen] = (),
) -> FittedHead:
    targets = [_target(claim.marked, span, claim.until) for claim, span, _ in rows]
    labels = np.array([UNLABELLED if label is None else int(label) for _, _, label in rows])
    is_written = [claim.marked.question.is_written for claim, _, _ in rows]
    weights = np.where(is_written, WRITTEN_WEIGHT, 1).astype(np.float32)
    return fit_head(
        targets,
        labels,
        recipe,
        c=CORRECTNESS_C,
        shape=NETWORK,
        weights=weights,
        frozen=frozen,
        baseline=baseline,
    )


def _fit_classifier(
    rows: Iterable[tuple[Target, str]], every: Sequence[str], recipe: Recipe
) -> StackedProbe:
    """Rare classes count for more, so that a run with many claims in it still knows a refusal."""
    targets, classes = zip(*rows, strict=True)
    outputs = [name for name in every if name in set(classes)]
    labels = np.array([outputs.index(name) for name in classes])
    weights = (len(labels) / len(outputs) / np.bincount(labels)[labels]) ** 0.5
    return fit_head(
        targets, labels, recipe, outputs=outputs, c=CLASSIFIER_C, shape=NETWORK, weights=weights
    ).served


def _target(marked: Example, span: Span | None = None, until: int = 0) -> Target:
    return Target(marked.reply, marked.question.group, span, until)
