"""Collects the replies to questions, and grades them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from app.engine.interface import Sampling
from probes.trace import Trace
from training.collecting.collector import Collector
from training.examples import Example, Question, Resampled
from training.grading.grader import is_unsure, locate
from training.grading.judge.settings import JudgeSettings
from training.grading.verdicts import verdicts
from training.row import Row

Gather = Callable[[Sequence[Question]], list[Example]]


def gather(
    collector: Collector,
    questions: Sequence[Question],
    taps: Sequence[str],
    judge: JudgeSettings,
    label: str = "Collecting",
) -> list[Example]:
    """Return the graded replies to the questions. Each has its trace at `taps`."""
    replies = collector.collect([question.generation for question in questions], taps, label)
    pairs = [
        (question.row, reply.content) for question, reply in zip(questions, replies, strict=True)
    ]
    ungraded = [(row, text) for row, text in pairs if _is_graded(row)]
    graded = iter(verdicts(ungraded, judge))
    examples = []
    for question, reply in zip(questions, replies, strict=True):
        row = question.row
        correct = next(graded) if _is_graded(row) else bool(row.correct)
        gold_span = locate(row, reply.content) if correct and row.answers else None
        unsure = _is_graded(row) and not judge.url and is_unsure(row, reply.content)
        examples.append(Example(question, reply, correct, gold_span, unsure=unsure))
    return examples


def looks_foreign(traces: Sequence[Trace]) -> bool:
    """Whether another model wrote these replies.

    In a model's own samples the mean surprisal equals the mean entropy, and in its greedy replies
    it is lower.
    """
    surprisal = -sum(float(trace.logprobs.sum()) for trace in traces)
    return surprisal > 1.1 * sum(float(trace.entropies.sum()) for trace in traces)


def _is_graded(row: Row) -> bool:
    """A verdict that came with the reply outranks the grader's."""
    has_verdict = row.response is not None and row.correct is not None
    return bool(row.answers or row.unanswerable) and not has_verdict


def resample(examples: Sequence[Example], count: int, gather: Gather) -> list[Resampled]:
    """Return `count` samples of each question, with its greedy reply.

    At temperature 1. A question's samples are asked together, so they share its prefill.
    """
    questions = [_reseeded(each.question, seed) for each in examples for seed in range(count)]
    samples = gather(questions)
    return [Resampled(e, samples[i * count : (i + 1) * count]) for i, e in enumerate(examples)]


def _reseeded(question: Question, seed: int) -> Question:
    sampling = Sampling(temperature=1.0, seed=question.group + seed + 1)
    row = replace(question.row, response=None, correct=None)
    return replace(
        question, row=row, generation=replace(question.generation, sampling=sampling, response=None)
    )
