"""`misgiving review`: exports recorded exchanges to a sheet, to be marked right or wrong."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def review(
    record: Annotated[Path, typer.Argument(help="The file that `serve --record` wrote.")],
    out: Annotated[Path, typer.Option(help="The sheet to create: .xlsx or .csv.")],
    unmarked: Annotated[
        bool, typer.Option("--unmarked", help="Only exchanges that have no feedback yet.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, help="A random sample of at most this many exchanges.")
    ] = None,
) -> None:
    """Export recorded exchanges to a spreadsheet, to mark them right or wrong for `train`."""
    from training.data.review import write_sheet

    total, marked, with_claims = write_sheet(record, out, unmarked=unmarked, limit=limit)
    claims = (
        " and the numbers of the wrong claims (or none) in 'wrong claims'," if with_claims else ""
    )
    print(
        f"Wrote {out}. Exchanges: {total:,}, of which marked by feedback: {marked:,}.\n"
        f"Put yes or no in its 'correct' column,{claims} save it, and pass it to "
        f"`misgiving train --data {shlex.quote(str(out))}`."
    )
