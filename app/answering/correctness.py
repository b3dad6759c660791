"""The public `correctness` object, as HTTP, `ask --json` and the record all give it."""

from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict  # pydantic reads typing's own only from Python 3.12.

from app.answering.generation import Reply
from app.scoring.detector import Answer, Status, Verdict


class Excerpt(TypedDict):
    """The exact answer: `content[start:end] == text`, counted in Unicode code points."""

    text: str
    start: int
    end: int


class Candidate(TypedDict):
    text: str
    answer: Excerpt | None
    probability: float | None


class Correctness(TypedDict):
    """The verdict on a reply. `probability` is null unless `status` is `scored`."""

    status: Status
    probability: float | None
    skill: str | None
    answer: Excerpt | None
    error_types: NotRequired[dict[str, float]]
    candidates: NotRequired[list[Candidate]]
    abstained: NotRequired[bool]


def describe(
    verdict: Verdict, candidates: Sequence[Reply] = (), *, abstained: bool = False
) -> Correctness:
    correctness = Correctness(
        status=verdict.status,
        probability=verdict.probability,
        skill=verdict.skill,
        answer=None if abstained else _span(verdict.answer),
    )
    if verdict.error_types:
        correctness["error_types"] = dict(verdict.error_types)
    if abstained:
        correctness["abstained"] = True
    elif candidates:
        correctness["candidates"] = [
            Candidate(
                text=reply.turn.content,
                answer=_span(reply.verdict.answer),
                probability=reply.verdict.probability,
            )
            for reply in candidates
        ]
    return correctness


def _span(answer: Answer | None) -> Excerpt | None:
    return Excerpt(text=answer.text, start=answer.start, end=answer.end) if answer else None
