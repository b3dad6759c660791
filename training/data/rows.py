"""Entries to `Row`s, and back. An entry becomes a row, an error, or a warning that names it."""

import re
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from string import ascii_uppercase
from typing import Any, TypeVar

from app.errors import UserError
from training.data import cells, marks, messages
from training.data.columns import Columns
from training.data.entry import Entry, is_blank, quote, quote_all, warn, warn_rows
from training.data.layout import MARKING, Layout, find_layout
from training.row import Mark, Row

T = TypeVar("T")
_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"}


def to_rows(name: str, entries: list[Entry], columns: Columns) -> list[tuple[Entry, Row]]:
    layout = find_layout(name, entries, columns)
    used = layout.used
    kept, skipped = [], []
    for entry in entries:
        if entry.typed or not all(is_blank(entry.values.get(column)) for column in used):
            kept.append(entry)
        else:
            skipped.append(entry.origin)
    if not kept:
        raise UserError(f"{name}: the columns {quote_all(used)} are empty.")
    warn_rows(skipped, "skipped, as there is no question or answer.")
    rows = _resolve_keys(name, [_row(entry, layout, columns) for entry in kept])
    _warn_of_doubts(name, kept, rows, layout, columns)
    rows = [
        replace(r, correct=None) if r.correct is not None and r.response is None else r
        for r in rows
    ]
    return list(zip(kept, rows, strict=True))


def to_json(row: Row) -> dict[str, Any]:
    """The form that `misgiving data` prints, which loads back as the same row."""
    optional = {
        "context": row.context,
        "choices": list(row.choices) or None,
        "messages": list(row.messages) or None,
        "response": row.response,
        "correct": row.correct,
        "unanswerable": row.unanswerable or None,
        "marks": [asdict(mark) for mark in row.marks] or None,
        "writer": row.writer,
        "group": row.group,
        "reference_text": row.reference,
    }
    present = {key: value for key, value in optional.items() if value is not None}
    return {"question": row.question, "answers": list(row.answers), **present}


def neutral_order(choices: list[str]) -> tuple[str, ...]:
    """Alphabetical, so that a choice's place does not tell whether it is right."""
    return tuple(sorted(set(choices), key=lambda choice: (choice.casefold(), choice)))


def _row(entry: Entry, layout: Layout, columns: Columns) -> Row:
    def filled(part: str) -> list[str]:
        return [c for c in layout.parts[part] if not is_blank(entry.values.get(c))][:1]

    def read(names: list[str], parse: Callable[[Any], T]) -> T | None:
        return _parse(entry, names[0], parse) if names else None

    def read_items(names: list[str]) -> list[str]:
        items = partial(cells.items, separator=columns.separator)
        return [item for column in names for item in _parse(entry, column, items)]

    asked, chat = filled("question"), filled("messages")
    if not columns.messages and read(chat, messages.is_plain_text):  # A column named "Message".
        asked, chat = asked or chat, []
    if not chat and read(asked, messages.is_conversation):
        chat = asked
    if entry.recorded:
        turns, response = tuple(entry.values["messages"]), None
        question = messages.last_question(messages.normalised(list(turns)))
    else:
        turns, response = read(chat, messages.conversation) or ((), None)
        question = (read(asked, cells.text) if asked != chat else None) or ""
        if turns and not (question and question in messages.last_question(turns)):
            question = messages.last_question(turns)
    if not question:
        raise UserError(f"{entry.origin}: there is no question. Fill it in or delete the row.")

    answers = read_items(filled("answer") + layout.aliases)
    choices = tuple(read_items(filled("choices") or layout.options))
    if not choices and answers and (wrong := read_items(layout.wrong)):
        choices = neutral_order([answers[0], *wrong])

    correct = read(filled("correct"), cells.verdict)
    if (given := read(filled("response"), messages.reply)) is not None:
        response = given if entry.typed or any(map(filled, MARKING)) else given.strip()
    elif response is None and (entry.typed or correct is not None):
        # An empty reply is a reply, where it can be told from a cell that nobody filled.
        present = [entry.values[c] for c in layout.parts["response"] if c in entry.values]
        response = "" if any(isinstance(cell, str) or not entry.typed for cell in present) else None

    marked = _marks(entry, layout, response, columns.separator)
    if entry.recorded and correct is None and any(mark.verdict == "wrong" for mark in marked):
        correct = False

    context = read(filled("context"), cells.passage) or None
    prompts = [c for c in layout.parts["question"] if not is_blank(entry.values.get(c))]
    turn = turns[-1]["content"] if turns else read(prompts[-1:], cells.verbatim) or ""
    written = entry.values[filled("context")[0]] if context else None
    if isinstance(written, str) and written.strip() in turn:
        context = written.strip()
    longer = len(prompts) > 1 and turn.strip() != question
    if not turns and (context in turn if context else marked or longer):
        turns = ({"role": "user", "content": turn},)

    stated = read(filled("answerable"), cells.verdict)
    negative = stated is not None and re.search("un|imp|no", filled("answerable")[0].lower())
    unanswerable = stated is bool(negative)
    return Row(
        question=question,
        answers=() if unanswerable else tuple(dict.fromkeys(answers)),
        unanswerable=unanswerable,
        marks=marked,
        writer=read(filled("writer"), cells.text),
        group=read(filled("group"), cells.text),
        reference=read(filled("reference"), cells.passage),
        context=context,
        choices=choices,
        messages=turns,
        response=response,
        correct=correct,
        origin=entry.origin,
    )


def _marks(
    entry: Entry, layout: Layout, response: str | None, separator: str | None
) -> tuple[Mark, ...]:
    """From the broadest to the narrowest. `[]` under spans says that nothing is wrong."""

    def stated(part: str) -> list[str]:
        values = ((column, entry.values.get(column)) for column in layout.parts[part])
        return [column for column, value in values if value == [] or not is_blank(value)]

    if not response:
        return ()
    readers: dict[str, Callable[..., list[Mark]]] = {
        "sentences": marks.sentences,
        "other_spans": partial(marks.spans, verdict="unknown", separator=separator),
        "spans": partial(marks.spans, verdict="wrong", separator=separator),
        "marks": marks.given,
    }
    found = [Mark(0, len(response), "right")] if stated("spans") else []
    for part, read in readers.items():
        for column in stated(part):
            found += _parse(entry, column, partial(read, response=response))
    return tuple(found)


def _parse(entry: Entry, column: str, parse: Callable[[Any], T]) -> T:
    try:
        return parse(entry.values.get(column))
    except cells.CellError as error:
        raise UserError(f"{entry.origin}, column {quote(column)}: {error}.") from None
    except RecursionError:
        raise UserError(f"{entry.origin}, column {quote(column)}: nested too deeply.") from None


def _resolve_keys(name: str, rows: list[Row]) -> list[Row]:
    """Where a file gives its answers as letters or positions, puts the choices in their place."""
    posed = [row for row in rows if row.choices and row.answers]
    if all(set(row.answers) & set(row.choices) for row in posed):
        return rows
    most = max(len(row.choices) for row in posed)
    schemes = [
        {key: place for place, key in enumerate(keys)}
        for keys in (ascii_uppercase, map(str, range(most)), map(str, range(1, most + 1)))
    ]
    fitting = [
        scheme
        for scheme in schemes
        if all(scheme.get(a.upper(), most) < len(row.choices) for row in posed for a in row.answers)
    ]
    if len(fitting) > 1:
        raise UserError(
            f"{posed[0].origin}: the answer {quote(posed[0].answers[0])} is a position among the "
            f"choices, but {name} does not show whether they count from 0 or from 1. "
            "Give the answers as letters or as the choices' text."
        )
    if not fitting:
        return rows
    return [
        replace(
            row,
            answers=tuple(dict.fromkeys(row.choices[fitting[0][a.upper()]] for a in row.answers)),
        )
        if row.choices
        else row
        for row in rows
    ]


def _warn_of_doubts(
    name: str, entries: list[Entry], rows: list[Row], layout: Layout, columns: Columns
) -> None:
    def where(test: Callable[[Row], object]) -> list[str]:
        return [row.origin for row in rows if test(row)]

    unread = f" Columns not read: {quote_all(layout.unused)}." if layout.unused else ""
    warn_rows(
        where(lambda row: row.correct is not None and row.response is None),
        f"a verdict with no response is ignored. --response-column names the replies.{unread}",
    )
    unlabelled = where(
        lambda row: (
            not (row.answers or row.unanswerable or row.marks or row.reference)
            and (row.correct is None or row.response is None)
        )
    )
    if entries[0].recorded:
        if unlabelled:
            warn(f"{name}: {len(unlabelled):,} of {len(rows):,} exchanges have no verdict.")
        warn_rows(
            [r.origin for r in entries if r.values.keys() & {"tools", "chat_template_kwargs"}],
            "the request's tools and chat_template_kwargs are not read, so the prompt may differ "
            "from the one that the model saw.",
        )
    elif layout.parts["answer"] or layout.aliases or len(unlabelled) < len(rows):
        warn_rows(unlabelled, "there is no answer or verdict.")
    elif layout.unused:
        warn(f"{name}: found no answers. Name their column with --answer-column.{unread}")
    warn_rows(
        where(lambda row: _SPREADSHEET_ERRORS.intersection([row.question, *row.answers])),
        "a cell holds a spreadsheet's error, such as #REF!, and was read as text.",
    )
    warn_rows(
        where(_answer_is_no_choice), "no answer is among the choices. See also --list-separator."
    )
    _check_crosses(name, entries, layout)
    if not columns.separator:
        for mark, typed in {"|": "|", ";": ";", "\n": "\\n"}.items():
            joined = [
                row.origin
                for entry, row in zip(entries, rows, strict=True)
                if len(row.answers) == 1
                and mark in row.answers[0]
                and any(entry.values.get(c) == row.answers[0] for c in layout.parts["answer"])
            ]
            warn_rows(joined, f"read as one answer. For several, pass --list-separator '{typed}'.")


def _answer_is_no_choice(row: Row) -> bool:
    choices = {choice.casefold() for choice in row.choices}
    return bool(choices and row.answers) and choices.isdisjoint(map(str.casefold, row.answers))


def _check_crosses(name: str, entries: list[Entry], layout: Layout) -> None:
    """Some people cross what is wrong, and others tick a box with an x."""
    marks = [
        (entry.origin, str(entry.values[column]).strip().lower())
        for entry in entries
        for column in layout.parts["correct"]
        if not is_blank(entry.values.get(column))
    ]
    crosses = [origin for origin, mark in marks if mark == "x"]
    if 1 < len(crosses) == len(marks):
        raise UserError(
            f"{name}: every mark is an x, from {crosses[0]} on, which could mean right or wrong. "
            "Mark both kinds, with yes and no. A row with no mark counts as not reviewed."
        )
    warn_rows(crosses, "x was read as wrong. If it is a tick, write yes instead.")
