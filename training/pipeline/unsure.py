"""Keeps the grader's doubtful verdicts out of what is fitted."""

from collections.abc import Sequence

from training.examples import Example


def sure_of(examples: Sequence[Example]) -> list[Example]:
    """The examples whose label came with the row, from a judge, or from rules that are sure."""
    return [example for example in examples if not example.unsure]


def left_out(count: int, total: int) -> str:
    """The sentence that counts the others."""
    return f"The grader is unsure of {count:,} of {total:,} replies, which are left out of fitting."
