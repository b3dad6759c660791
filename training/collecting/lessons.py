"""Collects the replies to lessons, and marks them: as they came, by rule, or by a judge."""

from collections.abc import Sequence
from dataclasses import replace

from app.engine.interface import Sampling
from app.text.sentences import sentences
from training.collecting.collector import Collector
from training.collecting.questions import posed
from training.examples import Collected, Marked, Question
from training.grading.claims import Case, claim_marks
from training.grading.settings import JudgeSettings
from training.lessons.lesson import Lesson, Marks
from training.settings import Asking

Posed = tuple[Lesson, Question]


def pose_lessons(collector: Collector, lessons: Sequence[Lesson], asking: Asking) -> list[Posed]:
    rows = [(each.source, each.row, each.max_tokens, each.schema) for each in lessons]
    pairs = []
    for lesson, question in zip(lessons, posed(collector, rows, asking), strict=True):
        if question and lesson.temperature:
            sampling = Sampling(lesson.temperature, seed=question.digest)
            question = replace(question, order=replace(question.order, sampling=sampling))
        if question:
            pairs.append((lesson, question))
    return pairs


def mark(
    collector: Collector,
    lessons: Sequence[Posed],
    taps: Sequence[str],
    judge: JudgeSettings,
    label: str,
) -> list[Marked]:
    replies = collector.collect([question.order for _, question in lessons], taps, label)
    marked = [
        Marked(lesson, question, reply, _marks(lesson, reply))
        for (lesson, question), reply in zip(lessons, replies, strict=True)
    ]
    open_ = [at for at, each in enumerate(marked) if each.lesson.is_judged]
    judged = claim_marks([_case(marked[at]) for at in open_], judge) if open_ else []
    for at, marks in zip(open_, judged, strict=True):
        marked[at] = replace(marked[at], marks=marks)
    return marked


def _marks(lesson: Lesson, reply: Collected) -> Marks:
    if lesson.mark:
        return lesson.mark(reply.content)
    # A row's marks count its reasoning too.
    by = len(reply.content) - len(lesson.row.response or "")
    kept = (mark for mark in lesson.row.marks if mark.end + by > 0)
    return tuple(replace(mark, start=max(mark.start + by, 0), end=mark.end + by) for mark in kept)


def _case(marked: Marked) -> Case:
    row, text = marked.lesson.row, marked.reply.content
    known = row.context or row.reference or ""
    places = tuple((each.start, each.end) for each in sentences(text))
    return Case(row.question, known, text, places, marked.basis == "sources", row.origin)
