"""Fits a skill's heads on graded replies, and calibrates them for each way of decoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.errors import UserError
from app.scoring.detector import Detector
from app.scoring.refusal import gives_no_answer
from probes.card import GREEDY, SAMPLED, Basis, ModelCard, SkillCard
from probes.linear import sigmoid
from probes.probe import Probe, Skill
from probes.span import Span
from training import splits
from training.data import adequacy
from training.examples import Example, Labels, Resampled, Sample
from training.fitting.calibration import FEWEST_TO_CALIBRATE, calibrate
from training.fitting.error_types import learn_from_samples, uncalibrated
from training.fitting.heads import Head, fit_head
from training.fitting.samples import Tried, scored
from training.fitting.span_head import SpanHeads
from training.lessons.lesson import ORIGIN
from training.metrics import auc

Note = Callable[[str], None]

CLEAR_LEAD = 0.02  # In AUC.
SAMPLES_FITTED = 4  # Of each resampled question. More would outweigh the other questions.


@dataclass(frozen=True)
class Fitted:
    skill: Skill
    sample: Sample
    probabilities: np.ndarray  # Of its plain greedy rows, by cross-validation.


def answering(examples: Sequence[Example], heads: SpanHeads | None) -> Sample:
    """The replies that serving would score."""
    examples = [example for example in examples if example.reply.content.strip()]
    spans: list[Span | None] = [None] * len(examples)
    if heads:
        spans = heads.find(examples, folds_of(examples))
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
    return Sample([example for example, _ in kept], [span for _, span in kept])


def fit_skill(
    sample: Sample,
    heads: SpanHeads | None,
    taps: Sequence[str],
    resampled: Sequence[Resampled],
    model: ModelCard,
    basis: Basis | None,
    note: Note,
) -> Fitted:
    head = fit_head(sample, sample.correct, taps, basis)
    if heads is None:
        note("It scores whole replies, because no span head could be had.")
    elif heads.borrowed_from:
        unspanned = replace(sample, spans=[None] * len(sample))
        whole = fit_head(unspanned, sample.correct, taps, basis)
        use_span, reason = _prefers_span(sample.spans, sample.correct, head, whole)
        note(f"{reason} The span head tried is from {heads.borrowed_from}.")
        if not use_span:
            heads, head, sample = None, whole, unspanned

    sampled = np.array([example.sampled for example in sample.examples])
    # Replies that were written to teach come right and wrong in pairs, as real ones do not.
    rows = [example.question.row for example in sample.examples]
    greedy = ~sampled & np.array([row.origin != ORIGIN or row.response is None for row in rows])
    greedy = greedy if greedy.sum() >= FEWEST_TO_CALIBRATE else ~sampled
    decodings = {GREEDY: calibrate(head.held_out[greedy], sample.correct[greedy])}
    if sampled.sum() >= FEWEST_TO_CALIBRATE:
        decodings[SAMPLED] = calibrate(head.held_out[sampled], sample.correct[sampled])
    span_head = heads.served if heads else None
    card = SkillCard(
        span_taps=span_head.taps if span_head else (),
        recipe=head.recipe,
        decodings=decodings,
        basis=basis,
    )
    skill = Skill(card, head.linear, span_head)
    if resampled:
        tried = _cross_scored(skill, head, heads, resampled, model)
        skill = learn_from_samples(skill, tried, note)
    plain = greedy & np.array([not example.question.varied for example in sample.examples])
    line, shown = decodings[GREEDY], head.held_out[plain if plain.any() else greedy]
    return Fitted(skill, sample, sigmoid(line.slope * shown + line.intercept))


def _prefers_span(
    spans: Sequence[Span | None], labels: Labels, spanned: Head, whole: Head
) -> tuple[bool, str]:
    """Whether to score spans or whole replies, and why, from the cross-validated heads of both.

    Where the two rank alike, a span is shown only if the replies do have short answers.
    """
    by_span, by_reply = (auc(head.held_out, labels) or 0.5 for head in (spanned, whole))
    found = sum(span is not None and span.confidence > 0.5 for span in spans) / len(spans)
    use_span = by_span - by_reply > (-CLEAR_LEAD if found >= 0.5 else CLEAR_LEAD)
    return use_span, (
        f"It scores {'answer spans' if use_span else 'whole replies'}: on validation data the AUC "
        f"is {by_span:.3f} from spans and {by_reply:.3f} from whole replies, and {found:.0%} of "
        "replies have a clear short answer."
    )


def folds_of(examples: Sequence[Example]) -> splits.Folds:
    return splits.folds([example.question.group for example in examples])


def _cross_scored(
    skill: Skill,
    head: Head,
    heads: SpanHeads | None,
    resampled: Sequence[Resampled],
    model: ModelCard,
) -> list[Tried]:
    """Uncalibrated, and each by heads that have seen no reply to its question."""
    card = uncalibrated(skill).card
    detectors = [
        Detector(
            Probe(model, {"fold": Skill(card, linear, heads.by_fold[fold] if heads else None)})
        )
        for fold, linear in enumerate(head.by_fold)
    ]
    pairs = zip(resampled, folds_of([each.greedy for each in resampled]), strict=True)
    return [scored(detectors[fold], [each])[0] for each, fold in pairs]
