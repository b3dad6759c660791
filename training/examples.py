"""Rows with the model's replies and their verdicts: what fitting and evaluating start from."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.errors import UserError
from app.prompt import PromptError
from probes.trace import Trace
from training.collect import Collector, Job, Reply
from training.conversation import conversation
from training.data.sources import Source
from training.grading.grader import locate
from training.grading.settings import JudgeSettings
from training.grading.verdicts import verdicts
from training.progress import say
from training.row import Row
from training.settings import Asking
from training.splits import groups


@dataclass(frozen=True)
class Question:
    row: Row
    source: str
    group: int  # The same for rows that ask the same.
    job: Job
    varied: bool = False  # Asked in another way than the row has it.


@dataclass(frozen=True)
class Example:
    question: Question
    reply: Reply
    correct: bool
    gold_span: tuple[int, int] | None  # Where a right reply gives its answer. Never a feature.

    @property
    def sampled(self) -> bool:
        return self.question.job.sampling.temperature > 0


def pose(collector: Collector, sources: Sequence[Source], asking: Asking) -> list[Question]:
    """The sources' rows as prompts, without those that do not fit in the model's context."""
    pairs = [(source, row) for source in sources for row in source.rows]
    prompts, context, options = collector.prompts, collector.model.context, asking.template_options
    questions, too_long = [], []
    for (source, row), group in zip(pairs, groups([row for _, row in pairs]), strict=True):
        try:
            prompt = prompts.chat(conversation(row, asking.system_prompt), None, options)
        except PromptError as error:
            raise UserError(f"{row.origin or source.name}: {error}") from error
        if row.response is None:
            job = Job(prompt, asking.max_tokens or source.max_tokens, stops=prompts.stops)
        else:
            job = Job(prompt, len(prompts.reply(row.response)[0]), row.response)
        if len(prompt) + job.max_tokens > context:
            too_long.append(row.origin or source.name)
        else:
            questions.append(Question(row, source.name, group, job))
    if too_long:
        problem = (
            f"{len(too_long)} rows do not fit, with their replies, in a context of {context} "
            f"tokens (the first: {too_long[0]}). Raise --max-model-len, or lower --max-tokens."
        )
        if not questions:
            raise UserError(problem)
        say(f"Warning: {problem} They are left out.")
    return questions


def gather(
    collector: Collector,
    questions: Sequence[Question],
    taps: Sequence[str],
    judge: JudgeSettings,
    label: str = "Collecting",
) -> list[Example]:
    """Afterwards `collector.trace` has `taps` for each example's reply."""
    replies = collector.collect([question.job for question in questions], taps, label)
    pairs = [
        (question.row, reply.content) for question, reply in zip(questions, replies, strict=True)
    ]
    ungraded = [(row, text) for row, text in pairs if row.answers and not _has_verdict(row)]
    graded = iter(verdicts(ungraded, judge))
    examples = []
    for question, reply in zip(questions, replies, strict=True):
        row = question.row
        correct = bool(row.correct) if _has_verdict(row) or not row.answers else next(graded)
        gold_span = locate(row, reply.content) if correct and row.answers else None
        examples.append(Example(question, reply, correct, gold_span))
    return examples


def looks_foreign(traces: Sequence[Trace]) -> bool:
    """Whether another model wrote these replies.

    In a model's own samples the mean surprisal equals the mean entropy, and in its greedy replies
    it is lower.
    """
    surprisal = -sum(float(trace.logprobs.sum()) for trace in traces)
    return surprisal > 1.1 * sum(float(trace.entropies.sum()) for trace in traces)


def _has_verdict(row: Row) -> bool:
    return row.response is not None and row.correct is not None
