"""A grid of cells to entries: finds the header below any titles, or does without one."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from app.errors import UserError
from training.data.columns import Columns
from training.data.entry import Entry, check_columns, is_blank, quote, warn, warn_rows
from training.data.layout import USUAL_NAMES, header_score, no_question_column

Line = tuple[int, list[Any]]  # The row's number as a spreadsheet shows it, and its cells.

HEADER_WITHIN = 30  # Rows that are not blank.
_QUESTION_MARKS = ("?", "？")


def filled_lines(grid: Iterable[list[Any]]) -> Iterator[Line]:
    return (line for line in enumerate(grid, 1) if not all(map(is_blank, line[1])))


def find_header(top: list[Line], columns: Columns) -> tuple[int, int]:
    """The best header's score (0 for none) and its index among a table's first lines."""
    best = (0, 0)
    for index, (_, cells) in enumerate(top):
        score = header_score(_labels(cells), columns)
        # Below a question, a lone "Input" or "Q" is somebody's answer.
        below_data = any(width(row) > 1 and is_data(_labels(row)) for _, row in top[:index])
        if score > max(best[0], below_data):
            best = (score, index)
    return best


def width(cells: list[Any]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if not is_blank(cell)), default=0)


def table_entries(
    name: str, lines: Iterator[Line], columns: Columns, *, delimited: bool = False
) -> Iterator[Entry]:
    """In `delimited` text, a cell beyond the header means that the row was split wrongly."""
    top = list(islice(lines, HEADER_WITHIN))
    if not top:
        return
    check_columns(name, max(sum(not is_blank(cell) for cell in cells) for _, cells in top))
    score, index = (0, 0) if _by_number(top, columns) else find_header(top, columns)
    if score:
        header, body = _labels(top[index][1]), top[index + 1 :]
        names = _distinct(name, header)
    else:
        index = count_titles([_labels(cells) for _, cells in top])
        header, body = [], top[index:]
        names = _names_without_header(name, body, columns)
    warn_rows([f"{name}, row {n}" for n, _ in top[:index]], "skipped, as it is above the table.")
    empty = dict.fromkeys(filter(None, names), "" if delimited else None)
    repeats = []
    for number, cells in chain(body, lines):
        origin = f"{name}, row {number}"
        if header and len(cells) == len(header) and _labels(cells) == header:
            repeats.append(origin)
            continue
        if delimited and len(cells) > len(names) and width(cells) > len(names):
            raise UserError(
                f"{origin}: {width(cells)} cells, but the table has {len(names)} columns. "
                "Put double quotes around a cell that holds the separator."
            )
        values = empty.copy()
        for place, cell in enumerate(cells):
            if place < len(names) and names[place]:
                values[names[place]] = cell
            elif not is_blank(cell):
                values[f"column {place + 1}"] = cell
        yield Entry(origin, values, typed=False)
    warn_rows(repeats, "skipped, as it repeats the header.")


def _labels(cells: list[Any]) -> list[str]:
    return ["" if is_blank(cell) else str(cell).strip() for cell in cells]


def _distinct(name: str, header: list[str]) -> list[str]:
    names: dict[str, int] = {}
    distinct = []
    for label in header:
        names[label] = count = names.get(label, 0) + 1
        distinct.append(f"{label} {count}" if label and count > 1 else label)
        if label and count == 2:
            second = quote(distinct[-1])
            warn(f"{name}: two columns are named {quote(label)}; the second is {second}.")
    return distinct


def _by_number(top: list[Line], columns: Columns) -> bool:
    """Whether the flags give positions, as they do for a table with no header."""
    given = [wanted for part in USUAL_NAMES if (wanted := getattr(columns, part, None))]
    asked = columns.question or columns.messages
    return (
        bool(asked) and all(map(str.isdecimal, given)) and not set(given) <= {*_labels(top[0][1])}
    )


def _names_without_header(name: str, top: list[Line], columns: Columns) -> list[str]:
    rows = [_labels(cells) for _, cells in top]
    if _by_number(top, columns):
        return [str(place) for place in range(1, max(map(len, rows)) + 1)]
    if columns.question or columns.messages or not (names := guess_names(name, rows)):
        raise no_question_column(name, max(rows[:5], key=width), columns)
    return names


def is_data(cells: list[str]) -> bool:
    """Whether a row reads as a question and its answer, and not as the names of columns."""
    return any(map(_is_list, cells)) or any(
        cell.endswith(_QUESTION_MARKS) or (place == 0 and len(cell.split()) > 3)
        for place, cell in enumerate(cells[:2])
    )


def count_titles(rows: list[list[str]]) -> int:
    """How many rows of one cell stand above a table of several columns."""
    wide = [any(row[1:]) for row in rows]
    first = wide.index(True) if any(wide) else 0
    asks = any(row[0].endswith(_QUESTION_MARKS) for row in rows[:first])
    return first if not asks and all(wide[first:]) else 0


def guess_names(name: str, rows: list[list[str]]) -> list[str] | None:
    """A name for each column, "" for one that is not read. None where it would be a mere guess."""
    width = max(place for row in rows for place, cell in enumerate(row, 1) if cell)
    columns = [[row[place] if place < len(row) else "" for row in rows] for place in range(width)]
    listed = [place for place, cells in enumerate(columns) if _is_list(cells[0])]
    others = [place for place in range(width) if place not in listed]
    if not is_data(rows[0]) or not others or len(listed) > 1 or (not listed and any(rows[0][2:])):
        return None

    def marks(place: int) -> int:
        return sum(cell.endswith(_QUESTION_MARKS) for cell in columns[place])

    if listed:
        asked = max(others, key=lambda place: (marks(place), len(" ".join(columns[place]).split())))
        names = {asked: "question", listed[0]: "answer"}
        if width > 2:
            warn(
                f"{name} has no header row, so column {asked + 1} was read as the questions and "
                f"column {listed[0] + 1} as their answers."
            )
        return [names.get(place, "") for place in range(width)]

    asked = max(others[:2], key=marks)
    if marks(asked) == len(rows) - 1 > 1 and not columns[asked][0].endswith(_QUESTION_MARKS):
        return None  # The odd one out is a header, in words that we do not know.
    if not any(rows[0][1:]):
        warn(f"{name} has no header row, so each row was read as a question.")
        return ["question"]
    warn(f"{name} has no header row, so each row was read as a question and its answer.")
    return ["answer", "question"] if asked else ["question", "answer"]


def _is_list(cell: str) -> bool:
    return cell.startswith("[") and cell.endswith("]")
