"""A prompt for the claim heads to learn from, with the way to mark a reply to it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from app.scoring.refusal import opens_by_declining
from app.text.sentences import sentences
from probes.card import Basis
from probes.claims import PromptClass
from probes.words import overlap
from training.grading.details import details
from training.grading.grader import is_correct, locate
from training.row import Mark, Row

LONG_REPLY_TOKENS = 96
ORIGIN = "Misgiving's own material"  # Such a row is left out where a model cannot take it.

Marks = tuple[Mark, ...]


@dataclass(frozen=True)
class ClaimExample:
    """With no `response` in its row, the model writes the reply and `mark` marks it."""

    row: Row
    source: str
    prompt_class: PromptClass
    mark: Callable[[str], Marks] | None = None
    max_tokens: int = LONG_REPLY_TOKENS
    temperature: float = 0.0
    exact: bool = False  # The narrower of its marks are all of its details, no more and no less.
    short: bool | None = False  # Its prompt has one answer. None: that may be.
    schema: Mapping[str, Any] | None = None  # That the reply is made to follow.
    sequels: Callable[[str], Iterable["ClaimExample"]] | None = None  # Made from the model's reply.

    @property
    def is_judged(self) -> bool:
        """Nothing marks its reply but a judge, against the row's reference or passages."""
        return bool(self.row.origin != ORIGIN and not self.mark and not self.row.marks)

    @property
    def has_verdicts(self) -> bool:
        """Something in its reply may be called right or wrong."""
        marked = any(mark.verdict in ("right", "wrong") for mark in self.row.marks)
        return self.prompt_class in get_args(Basis) and bool(marked or self.mark or self.is_judged)


def of_answer(row: Row, reply: str, correct: bool | None = None) -> Marks:
    """What the verdict on a short answer says of the sentence that gives it."""
    if correct is None:
        correct = not row.unanswerable and is_correct(row, reply)
    found = sentences(reply)
    if not found:
        return ()
    if correct and not row.unanswerable:
        place = locate(row, reply) if row.answers else None
        return (Mark(*place, "right"),) if place else ()
    first = found[0].start, found[0].end
    if opens_by_declining(reply):
        return (Mark(*first, "refusal"),)
    own = [place for place in details(reply, row.question) if overlap(place, first)]
    if len(own) == 1:
        return (Mark(*own[0], "wrong"),)
    return (Mark(*first, "wrong"),) if len(found) == 1 else ()


def of_invention(question: str, reply: str) -> Marks:
    """The subject does not exist, so whatever is said of it is wrong, until the model says so."""
    marks: list[Mark] = []
    said = details(reply, question)
    for sentence in sentences(reply):
        place = sentence.start, sentence.end
        if opens_by_declining(reply[slice(*place)]):
            return (*marks, Mark(*place, "refusal"))
        marks += [Mark(*detail, "wrong") for detail in said if overlap(detail, place)]
    return tuple(marks)


def of_nothing(reply: str) -> Marks:
    return (Mark(0, len(reply), "unknown" if opens_by_declining(reply) else "no_claim"),)
