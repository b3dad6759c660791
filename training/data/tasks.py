"""The sources that a command names, loaded and sorted into skills."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from app.errors import UserError
from training.data.adequacy import check_rows
from training.data.columns import Columns
from training.data.sources import DEFAULT_SOURCE, Source, load
from training.progress import say
from training.row import Row
from training.settings import DEFAULT_SKILL, Selection

_SKILL = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Task:
    skill: str
    sources: Sequence[Source]
    test_sources: Sequence[Source] = ()  # With none, a share of `sources` is held out.

    @property
    def label_free(self) -> bool:
        return not any(_is_labelled(row) for source in self.sources for row in source.rows)


def plan(selection: Selection, more: Sequence[str] | None, columns: Columns) -> list[Task]:
    """`more` are further sources. Refuses whatever can be refused without the model."""
    names = [*(selection.data or ()), *(more or ())]
    sources = _load(names, columns, "train", selection.limit)
    tested = selection.test_data or ()
    tests = _load(tested, columns, "test", selection.test_limit) if tested else []
    planned = []
    for task in _tasks(sources, tests, selection.skill):
        prepare = _bare if selection.label_free or task.label_free else _labelled
        task = Task(task.skill, [*map(prepare, task.sources)], [*map(prepare, task.test_sources)])
        check_rows(task.skill, [row for source in task.sources for row in source.rows])
        if task.label_free:
            say(
                f"With no answers, the skill {task.skill} will predict whether the model is "
                "consistent, not whether it is right. If the rows do have answers, name their "
                "column with --answer-column."
            )
        planned.append(task)
    return planned


def load_sources(
    names: Sequence[str], columns: Columns, split: Split, limit: int | None
) -> list[Source]:
    """With only the rows that can be called right or wrong."""
    return [_labelled(source) for source in _load(names, columns, split, limit)]


def _load(names: Sequence[str], columns: Columns, split: Split, limit: int | None) -> list[Source]:
    """Each name is SOURCE or SKILL=SOURCE. Files of one name in several folders are numbered."""
    sources, seen = [], Counter[str]()
    for name in dict.fromkeys(names or [DEFAULT_SOURCE]):
        skill, equals, rest = name.partition("=")
        named = bool(equals and _SKILL.fullmatch(skill)) and not os.path.lexists(name)
        source = load(rest if named else name, columns, split=split, limit=limit)
        seen[source.name] += 1
        number = f" ({seen[source.name]})" if seen[source.name] > 1 else ""
        source = replace(source, name=source.name + number)
        sources.append(replace(source, skill=skill) if named else source)
    return sources


def _is_labelled(row: Row) -> bool:
    return bool(row.answers or (row.response and row.correct is not None))


def _labelled(source: Source) -> Source:
    if not (rows := [row for row in source.rows if _is_labelled(row)]):
        raise UserError(
            f"No row of {source.name} has an answer, or a response with a `correct` verdict. Add "
            "either, or name the column with --answer-column. `misgiving data` shows how the file "
            "was read."
        )
    if left_out := len(source.rows) - len(rows):
        say(f"{source.name}: leaving out {left_out} rows that have no answer and no verdict.")
    return replace(source, rows=rows)


def _bare(source: Source) -> Source:
    """The questions alone."""
    rows = [replace(row, answers=(), response=None, correct=None) for row in source.rows]
    return replace(source, rows=rows)


def _tasks(
    sources: Sequence[Source], test_sources: Sequence[Source], skill: str | None
) -> list[Task]:
    """`skill` puts all the sources in one. A test source with no skill goes with the first."""
    if skill is not None and not _SKILL.fullmatch(skill):
        raise UserError(f"--skill takes a short name of letters, digits, - and _, not {skill!r}.")
    names = [skill or source.skill or DEFAULT_SKILL for source in sources]
    test_names = [skill or source.skill or names[0] for source in test_sources]
    if stray := set(test_names) - set(names):
        raise UserError(f"--test-data has rows for the skill {min(stray)}, and --data has none.")
    return [
        Task(
            name,
            [source for source, own in zip(sources, names, strict=True) if own == name],
            [source for source, own in zip(test_sources, test_names, strict=True) if own == name],
        )
        for name in dict.fromkeys(names)
    ]
