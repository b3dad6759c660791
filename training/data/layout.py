"""Which of a file's columns plays which part, from the usual names and the user's flags."""

import re
from dataclasses import dataclass
from functools import lru_cache

from app.errors import UserError
from training.data import marks
from training.data.cells import is_verdict
from training.data.columns import Columns
from training.data.entry import Entry, check_columns, is_blank, quote, quote_all, warn

# Best first. Letter case, spaces and punctuation do not count, nor does a final "s".
USUAL_NAMES = {
    "question": "question question_text query prompt problem instruction user_input input q",
    "answer": (
        "correct_answer right_answer gold_answer golden_answer expected_answer reference_answer "
        "ground_truth ground_truth_answer gold expected expected_output expected_response ideal "
        "answer answer_text answer_key final_answer short_answer best_answer accepted_answer "
        "possible_answer reference target solution label a"
    ),
    "context": "context passage document paragraph retrieved_context",
    "choices": "choices options answer_choices answer_options",
    "response": (
        "response reply completion model_response model_answer model_output generated_answer "
        "generation prediction actual_output output"
    ),
    "correct": "correct is_correct verdict",
    "messages": "messages conversation chat",
    "answerable": "answerable is_answerable has_answer unanswerable is_impossible no_answer",
    "reference": "reference_text",
    "writer": "writer",
    "group": "group",
    "spans": "wrong_spans hallucinated_spans unsupported_spans spans",
    "other_spans": "other_spans",
    "sentences": "sentences",
    "marks": "marks",
}
MARKING = ("spans", "other_spans", "sentences", "marks")
_ALIAS = re.compile(r"(answer)?alias(e|\d+)?|(alt|alternate|alternative|other)answer\d*")
_NUMBERED_ANSWER = re.compile(r"answer(\d+|[a-h])")
_OPTION = re.compile(r"(option|choice)(\d+|[a-h])|[a-h]")
_WRONG = re.compile(r"((wrong|incorrect)answer|distractor)\d*")


@dataclass(frozen=True)
class Layout:
    """A part's columns, best first: a row's value is that of the first one it has filled."""

    parts: dict[str, list[str]]
    aliases: list[str]  # Further right answers.
    options: list[str]  # One choice a column.
    wrong: list[str]  # Wrong answers, which make choices together with the right one.
    names: list[str]  # Every column of the file.

    @property
    def used(self) -> list[str]:
        named = [name for names in self.parts.values() for name in names]
        return [*named, *self.aliases, *self.options, *self.wrong]

    @property
    def unused(self) -> list[str]:
        used = set(self.used)
        return [name for name in self.names if name not in used]


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()).removesuffix("s") or name.strip()


def match(names: list[str], columns: Columns) -> dict[str, list[str]]:
    """Each part's columns by name alone. A column that a flag names plays no other part."""
    folded: dict[str, list[str]] = {}
    for name in names:
        folded.setdefault(fold(name), []).append(name)
    flagged = {
        part: [wanted] if wanted in names else folded.get(fold(wanted), [])
        for part in USUAL_NAMES
        if (wanted := getattr(columns, part, None)) is not None
    }
    taken = {name for found in flagged.values() for name in found}
    usual = {
        part: [name for each in known.split() for name in folded.get(fold(each), [])]
        for part, known in USUAL_NAMES.items()
    }
    return {part: [n for n in found if n not in taken] for part, found in usual.items()} | flagged


def header_score(names: list[str], columns: Columns) -> int:
    """How many parts these names cover; 0 unless there is something to ask."""
    parts = match(names, columns)
    return sum(map(bool, parts.values())) if parts["question"] or parts["messages"] else 0


def no_question_column(name: str, names: list[str], columns: Columns) -> UserError:
    flag = "question" if columns.question or not columns.messages else "messages"
    if wanted := getattr(columns, flag):
        return _no_such_column(name, names, flag, wanted)
    return UserError(
        f"{name}: none of the columns {quote_all(names)} is known to hold the questions. Name "
        "it with --question-column, or by its number (from 1) if the file has no header row."
    )


def find_layout(name: str, entries: list[Entry], columns: Columns) -> Layout:
    names = list({column: None for entry in entries for column in entry.values})
    check_columns(name, len(names))
    parts = match(names, columns)
    for part, found in parts.items():
        if not found and (wanted := getattr(columns, part, None)) is not None:
            raise _no_such_column(name, names, part, wanted)
    if not parts["question"] and not parts["messages"]:
        raise no_question_column(name, names, columns)

    flagged = {column for part in parts if getattr(columns, part, None) for column in parts[part]}

    def like(pattern: re.Pattern[str]) -> list[str]:
        return sorted(
            (n for n in names if n not in flagged and pattern.fullmatch(fold(n))), key=fold
        )

    options = like(_OPTION)
    options = options if len(options) > 1 else []
    has_replies = bool(parts["response"] or parts["messages"])
    for part, key in (("sentences", "correct"), ("marks", "verdict")):
        parts[part] = [
            c for c in parts[part] if any(marks.holds(e.values.get(c), key) for e in entries)
        ]
    if not columns.spans:  # A "span" is where a reply gives its answer.
        parts["spans"] = [c for c in parts["spans"] if has_replies and c.strip().lower() != "span"]
    if not columns.answer:
        # Beside a reply, "label" is as likely a verdict as an answer.
        doubtful = {*options, *(n for n in names if has_replies and fold(n) == "label")}
        parts["answer"] = [column for column in parts["answer"] if column not in doubtful]
    if not (has_replies or parts["answer"] or columns.correct):
        # In a quiz, "correct" holds the right answer.
        cells = (entry.values.get(column) for entry in entries for column in parts["correct"])
        if not all(map(is_verdict, cells)):
            parts["answer"], parts["correct"] = parts["correct"], []

    aliases, numbered = like(_ALIAS), like(_NUMBERED_ANSWER)
    if parts["answer"] and fold(parts["answer"][0]) != "answer" and len(numbered) > 1:
        options = options or numbered  # "Answer 1" to "Answer 4", beside "Correct answer".
    elif not columns.answer:
        aliases = numbered + aliases
    _settle_rivals(name, entries, parts, has_replies)
    return Layout(parts, aliases, options, like(_WRONG), names)


def _no_such_column(name: str, names: list[str], part: str, wanted: str) -> UserError:
    return UserError(
        f"{name} has no column {quote(wanted)} (--{part}-column). It has {quote_all(names)}."
    )


def _settle_rivals(
    name: str, entries: list[Entry], parts: dict[str, list[str]], has_replies: bool
) -> None:
    """Names may vary from row to row; but where one row fills two, only the better is read."""
    for part, found in parts.items():
        if len(found) < 2:
            continue
        if (
            part == "question"
            and has_replies
            and all(
                str(e.values.get(found[0]) or "") in str(e.values.get(found[1])) for e in entries
            )
        ):
            continue  # The second is the whole turn.
        filled = (
            tuple(column for column in found if not is_blank(entry.values.get(column)))
            for entry in entries
        )
        if rivals := next((each for each in filled if len(each) > 1), None):
            warn(
                f"{name}: read the {part} from {quote(rivals[0])}, not from "
                f"{quote_all(rivals[1:])}. Choose with --{part}-column."
            )
            parts[part] = [column for column in found if column not in rivals[1:]]
