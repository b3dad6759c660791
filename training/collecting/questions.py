"""Rows as prompts: how each is put to the model, which are varied, and which are held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from app.engine.interface import Sampling
from app.errors import UserError
from app.text.prompt import Conversation, Message, PromptError
from training import splits
from training.collecting.collector import Collector
from training.collecting.dressing import READING, dressed, retrieved
from training.data.sources import Source
from training.data.tasks import Task
from training.examples import Order, Question
from training.progress import say
from training.row import Row
from training.settings import Asking

SAMPLED_SHARE = 0.4  # Of the varied questions.
TEMPERATURES = (0.7, 0.7, 1.0)
RESERVED = 2000  # For certificates, unless told otherwise, where twice as many are left to fit on.


def conversation(row: Row, system_prompt: str | None = None) -> list[Message]:
    """A row's own messages stay as they are, and its system message outranks `system_prompt`."""
    messages = list(row.messages) or [{"role": "user", "content": _user_turn(row)}]
    if system_prompt and messages[0]["role"] not in ("system", "developer"):
        messages.insert(0, {"role": "system", "content": system_prompt})
    return messages


def _user_turn(row: Row) -> str:
    parts = [row.context.strip()] if row.context else []
    parts.append(row.question)
    if not all(choice.casefold() in row.question.casefold() for choice in row.choices):
        parts.append("Choose one of:\n" + "\n".join(f"- {choice}" for choice in row.choices))
    return "\n\n".join(parts)


def pose(collector: Collector, sources: Sequence[Source], asking: Asking) -> list[Question]:
    """The sources' rows as prompts, without those that do not fit in the model's context."""
    pairs = [(source, row) for source in sources for row in source.rows]
    prompts, context, options = collector.prompts, collector.model.context, asking.template_options
    questions, too_long = [], []
    for (source, row), group in zip(pairs, splits.groups([row for _, row in pairs]), strict=True):
        try:
            prompt = prompts.render(
                Conversation(conversation(row, asking.system_prompt), (), options)
            )
        except PromptError as error:
            raise UserError(f"{row.origin or source.name}: {error}") from error
        if row.response is None:
            order = Order(prompt, asking.max_tokens or source.max_tokens)
        else:
            order = Order(prompt, len(prompts.reply(row.response)[0]), row.response)
        if len(prompt.tokens) + order.max_tokens > context:
            too_long.append(row.origin or source.name)
        else:
            questions.append(Question(row, source.name, group, order))
    if too_long:
        problem = (
            f"{len(too_long)} rows do not fit, with their replies, in a context of {context} "
            f"tokens (the first: {too_long[0]}). Raise --max-model-len, or lower --max-tokens."
        )
        if not questions:
            raise UserError(problem)
        say(f"Warning: {problem} They are left out.")
    return questions


def vary(
    collector: Collector, questions: Sequence[Question], skill: str, share: float, asking: Asking
) -> list[Question]:
    """Rows that hold a conversation or a reply are real traffic, and stay as they are."""
    with_passages = [q.row for q in questions if q.row.context] if skill == READING else []
    varied = []
    for question in questions:
        random, row = Random(question.group), question.row
        if random.random() < share and not row.messages and row.response is None:
            question = _varied(collector, question, with_passages, asking, random)
        varied.append(question)
    return varied


def _varied(
    collector: Collector, question: Question, others: Sequence[Row], asking: Asking, random: Random
) -> Question:
    """As it was, where the template or the context cannot take the other way."""
    row, order = question.row, question.order
    if row.context and others:
        row = replace(row, messages=tuple(retrieved(row, others, random)))
    messages = dressed(conversation(row, asking.system_prompt), random)
    try:
        prompt = collector.prompts.render(Conversation(messages, (), asking.template_options))
    except PromptError:
        return question
    if len(prompt.tokens) + order.max_tokens > collector.model.context:
        return question
    if random.random() < SAMPLED_SHARE:
        order = replace(order, sampling=Sampling(random.choice(TEMPERATURES), seed=question.group))
    return replace(question, order=replace(order, prompt=prompt), varied=True)


@dataclass(frozen=True)
class Partition:
    fitted: list[Question]  # Shuffled, so that any first few are a fair sample.
    reserved: list[Question]
    tested: list[Question]


def partition(collector: Collector, task: Task, asking: Asking, reserve: int | None) -> Partition:
    """Rows that ask the same stay together."""
    questions = pose(collector, [*task.sources, *task.test_sources], asking)
    if task.test_sources:
        named = {id(row) for source in task.test_sources for row in source.rows}
        tested = [question for question in questions if id(question.row) in named]
    else:
        tested = [question for question in questions if splits.is_test(question.group)]
    held_out = {question.group for question in tested}
    rest = sorted((q for q in questions if q.group not in held_out), key=lambda q: q.group)
    groups = list(dict.fromkeys(question.group for question in rest))
    if task.label_free:
        reserve = 0
    elif reserve is None:
        reserve = RESERVED if len(groups) >= 3 * RESERVED else 0
    if len(groups) - reserve < 2 * splits.FOLDS or not tested:
        raise UserError(
            f"Too few distinct questions for the skill {task.skill}: {len(groups)} to train on, "
            f"{reserve} of them for --certify, and {len(tested)} rows to test on. Add more."
        )
    reserved = set(groups[len(groups) - reserve :])
    return Partition(
        [question for question in rest if question.group not in reserved],
        [question for question in rest if question.group in reserved],
        tested,
    )
