"""A file's path or a data set's name in, rows out."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from app.errors import UserError
from training.data.catalog import DATA_SETS, SHORT_REPLY_TOKENS, WORKED_REPLY_TOKENS, data_set_name
from training.data.cells import final_number
from training.data.columns import Columns
from training.data.files import read_file
from training.data.rows import to_rows
from training.row import Row

DEFAULT_SOURCE = "triviaqa"
_USUAL_COLUMNS = Columns()


@dataclass(frozen=True)
class Source:
    name: str  # Goes into probes and reports, so never a full path.
    rows: list[Row]
    credit: str | None = None  # A named data set's makers and licence.
    skill: str | None = None
    max_tokens: int = SHORT_REPLY_TOKENS  # How long a reply to such questions needs to be.


def load(
    source: str,
    columns: Columns = _USUAL_COLUMNS,
    *,
    split: Literal["train", "test"] = "train",
    limit: int | None = None,
) -> Source:
    """A file outranks a data set of the same name. Only data sets have splits."""
    if limit is not None and limit < 1:
        raise UserError(f"--limit must be at least 1, not {limit}.")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises on "~$book.xlsx")
    name = data_set_name(source)
    if name and not path.is_file():
        from training.data.hub import read_data_set

        data_set = DATA_SETS[name]
        rows = read_data_set(name, split)[:limit]
        return Source(name, rows, data_set.credit, data_set.skill, data_set.max_tokens)
    if not os.path.exists(path):  # noqa: PTH110 (pathlib's raises on a name that is too long)
        raise UserError(
            f"{source} is neither a file nor a known data set ({', '.join(DATA_SETS)})."
        )
    pairs = load_entries(path, columns)
    worked = any(final_number(value) for value in pairs[0][0].values())
    return Source(
        path.name,
        [row for _, row in pairs[:limit]],
        max_tokens=WORKED_REPLY_TOKENS if worked else SHORT_REPLY_TOKENS,
    )


def load_entries(
    path: str | Path, columns: Columns = _USUAL_COLUMNS
) -> list[tuple[dict[str, Any], Row]]:
    """Each of a file's rows in order, beside all its columns as values that JSON can hold."""
    path = Path(path)
    pairs = to_rows(path.name, read_file(path, columns), columns)
    return [(entry.values, row) for entry, row in pairs]
