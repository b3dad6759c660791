"""Collects the replies to claim examples, and marks them: as they came, by rule, or by a judge."""

from collections.abc import Sequence
from dataclasses import replace

from app.engine.interface import Sampling
from app.text.sentences import sentences
from training.claim_data.example import ClaimExample, Marks
from training.collecting.collector import Collector
from training.collecting.questions import posed
from training.examples import Collected, Example, Question
from training.grading.grader import is_unsure
from training.grading.judge.claims import Case, claim_marks
from training.grading.judge.settings import JudgeSettings
from training.settings import PromptSettings

Posed = tuple[ClaimExample, Question]


def pose_examples(
    collector: Collector, claim_examples: Sequence[ClaimExample], prompt_settings: PromptSettings
) -> list[Posed]:
    rows = [(each.source, each.row, each.max_tokens, each.schema) for each in claim_examples]
    pairs = []
    for example, question in zip(
        claim_examples, posed(collector, rows, prompt_settings), strict=True
    ):
        if question is None:
            continue
        if example.temperature:
            sampling = Sampling(example.temperature, seed=question.digest)
            question = replace(question, generation=replace(question.generation, sampling=sampling))
        question = replace(
            question,
            prompt_class=example.prompt_class,
            short=example.short,
            is_json=example.schema is not None,
        )
        pairs.append((example, question))
    return pairs


def mark(
    collector: Collector,
    claim_examples: Sequence[Posed],
    taps: Sequence[str],
    judge: JudgeSettings,
    label: str,
) -> list[Example]:
    replies = collector.collect(
        [question.generation for _, question in claim_examples], taps, label
    )
    pairs = list(zip(claim_examples, replies, strict=True))
    cases = [_case(example, reply.content) for (example, _), reply in pairs if example.is_judged]
    judged, marked = iter(claim_marks(cases, judge) if cases else ()), []
    for (example, question), reply in pairs:
        marks, row = next(judged) if example.is_judged else _marks(example, reply), example.row
        correct = all(each.verdict != "wrong" for each in marks)
        is_graded = bool(example.short and example.mark and (row.answers or row.unanswerable))
        unsure = is_graded and is_unsure(row, reply.content)
        marked.append(Example(question, reply, correct, None, marks, example.exact, unsure))
    return marked


def _marks(example: ClaimExample, reply: Collected) -> Marks:
    if example.mark:
        return example.mark(reply.content)
    # A row's marks count its reasoning too.
    by = len(reply.content) - len(example.row.response or "")
    kept = (mark for mark in example.row.marks if mark.end + by > 0)
    return tuple(replace(mark, start=max(mark.start + by, 0), end=mark.end + by) for mark in kept)


def _case(example: ClaimExample, text: str) -> Case:
    row = example.row
    known = row.context or row.reference or ""
    places = tuple((each.start, each.end) for each in sentences(text))
    return Case(row.question, known, text, places, example.prompt_class == "sources", row.origin)
