"""Fits a skill's heads on graded replies, and calibrates them for each way of decoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.detector import Detector
from app.errors import UserError
from app.probe_lookup import describe
from app.refusal import gives_no_answer
from probes.card import GREEDY, SAMPLED, SkillCard
from probes.linear import sigmoid
from probes.probe import Probe, Skill
from probes.span import Span
from training import adequacy, splits
from training.calibration import FEWEST_TO_CALIBRATE, calibrate
from training.collect import Collector
from training.examples import Example
from training.heads import Head, fit_head
from training.resampling.error_types import Tried, scored
from training.resampling.learning import learn_from_samples, uncalibrated
from training.resampling.samples import Resampled
from training.sample import Sample
from training.span_head import SpanHeads
from training.span_source import prefers_span

Note = Callable[[str], None]

SAMPLES_FITTED = 4  # Of each resampled question. More would outweigh the other questions.


@dataclass(frozen=True)
class Fitted:
    skill: Skill
    sample: Sample
    probabilities: np.ndarray  # Of its plain greedy rows, by cross-validation.


def answering(collector: Collector, examples: Sequence[Example], heads: SpanHeads | None) -> Sample:
    """The replies that serving would score."""
    examples = [example for example in examples if example.reply.content.strip()]
    spans: list[Span | None] = [None] * len(examples)
    if heads:
        spans = heads.find(collector, examples, folds_of(examples))
    kept = [
        (example, span)
        for example, span in zip(examples, spans, strict=True)
        if (span or not heads)
        and not gives_no_answer(example.reply.content, span, example.reply.cut_off)
    ]
    if heads and heads.borrowed_from and 2 * len(kept) < len(examples):
        kept = list(zip(examples, spans, strict=True))  # The head misreads replies like these.
    if len(kept) < 2 * adequacy.FEWEST_OF_EACH:
        raise UserError(
            f"Only {len(kept)} replies give an answer: the rest are empty, refusals, or cut off "
            "before any answer. Raise --max-tokens, or add rows."
        )
    return Sample(collector, [example for example, _ in kept], [span for _, span in kept])


def fit_skill(
    sample: Sample,
    heads: SpanHeads | None,
    taps: Sequence[str],
    resampled: Sequence[Resampled],
    note: Note,
) -> Fitted:
    head = fit_head(sample, sample.correct, taps)
    if heads is None:
        note("It scores whole replies, because no span head could be had.")
    elif heads.borrowed_from:
        unspanned = replace(sample, spans=[None] * len(sample))
        whole = fit_head(unspanned, sample.correct, taps)
        use_span, reason = prefers_span(sample.spans, sample.correct, head, whole)
        note(f"{reason} The span head tried is from {heads.borrowed_from}.")
        if not use_span:
            heads, head, sample = None, whole, unspanned

    sampled = np.array([example.sampled for example in sample.examples])
    decodings = {GREEDY: calibrate(head.held_out[~sampled], sample.correct[~sampled])}
    if sampled.sum() >= FEWEST_TO_CALIBRATE:
        decodings[SAMPLED] = calibrate(head.held_out[sampled], sample.correct[sampled])
    span_head = heads.served if heads else None
    card = SkillCard(
        span_taps=span_head.taps if span_head else (), recipe=head.recipe, decodings=decodings
    )
    skill = Skill(card, head.linear, span_head)
    if resampled:
        tried = _cross_scored(sample.collector, skill, head, heads, resampled)
        skill = learn_from_samples(sample.collector, skill, tried, note)
    plain = ~sampled & np.array([not example.question.varied for example in sample.examples])
    line, shown = decodings[GREEDY], head.held_out[plain if plain.any() else ~sampled]
    return Fitted(skill, sample, sigmoid(line.slope * shown + line.intercept))


def folds_of(examples: Sequence[Example]) -> splits.Folds:
    return splits.folds([example.question.group for example in examples])


def _cross_scored(
    collector: Collector,
    skill: Skill,
    head: Head,
    heads: SpanHeads | None,
    resampled: Sequence[Resampled],
) -> list[Tried]:
    """Uncalibrated, and each by heads that have seen no reply to its question."""
    card = uncalibrated(skill).card
    model = describe(collector.checkpoint)
    detectors = [
        Detector(
            Probe(model, {"fold": Skill(card, linear, heads.by_fold[fold] if heads else None)})
        )
        for fold, linear in enumerate(head.by_fold)
    ]
    pairs = zip(resampled, folds_of([each.greedy for each in resampled]), strict=True)
    return [scored(collector, detectors[fold], [each])[0] for each, fold in pairs]
