"""Entries to `Row`s, and back. An entry becomes a row, an error, or a warning that names it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from string import ascii_uppercase
from typing import Any, TypeVar

from app.errors import UserError
from training.data import cells, messages
from training.data.columns import Columns
from training.data.entry import Entry, is_blank, quote, quote_all, warn, warn_rows
from training.data.layout import Layout, find_layout
from training.row import Row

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
        question = messages.last_question(turns) if turns else read(asked, cells.text) or ""
    if not question:
        raise UserError(f"{entry.origin}: there is no question. Fill it in or delete the row.")

    answers = read_items(filled("answer") + layout.aliases)
    choices = tuple(read_items(filled("choices") or layout.options))
    if not choices and answers and (wrong := read_items(layout.wrong)):
        choices = neutral_order([answers[0], *wrong])

    correct = read(filled("correct"), cells.verdict)
    if (given := read(filled("response"), messages.reply)) is not None:
        response = given if entry.typed else given.strip()
    elif response is None and (entry.typed or correct is not None):
        # An empty reply is a reply, where it can be told from a cell that nobody filled.
        present = [entry.values[c] for c in layout.parts["response"] if c in entry.values]
        response = "" if any(isinstance(cell, str) or not entry.typed for cell in present) else None

    return Row(
        question=question,
        answers=tuple(dict.fromkeys(answers)),
        context=read(filled("context"), cells.passage) or None,
        choices=choices,
        messages=turns,
        response=response,
        correct=correct,
        origin=entry.origin,
    )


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
        lambda row: not row.answers and (row.correct is None or row.response is None)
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
