"""Tells the passages that were pasted into a turn from what its writer says.

Only passages are support: that the user says a thing does not make it so.
"""

from collections.abc import Awaitable, Callable, Sequence

from app.verifier.outputs import PASTED, Logits
from app.verifier.reading.statement import Statement
from app.verifier.segment import Segment
from app.verifier.tokens import Span, Tokens

Read = Callable[[list[Segment]], Awaitable[list[Logits]]]

WINDOW = 128  # Tokens that are read at once.
LONGEST_PART = 40  # Tokens of one statement that are read.
MOST_WINDOWS = 6  # From each end.
LONGEST_REMARK = 160  # Characters. Two sentences on so short a line hold no passage.


def turn_input(tokens: Tokens, turn: str, parts: Sequence[Statement]) -> tuple[Segment, list[Span]]:
    """Return the tokens of these statements of a turn, and which each one has.

    The tokenizer drops line breaks, which say much here, so they are written out.
    """
    ids, spans, end = [tokens.first, *tokens.ids("Turn:")], [], parts[0].start if parts else 0
    for part in parts:
        ids += tokens.ids("/" * min(turn.count("\n", end, part.start), 2))
        own = tokens.ids(part.text)[:LONGEST_PART]
        spans.append((len(ids), len(ids) + len(own)))
        ids, end = ids + own, part.end
    return Segment([*ids, tokens.separator]), spans


def window(tokens: Tokens, parts: Sequence[Statement], order: Sequence[int]) -> list[int]:
    """Return as many of the first indices in `order` as one window holds, sorted."""
    size, taken = 0, []
    for index in order:
        size += min(len(tokens.ids(parts[index].text)), LONGEST_PART) + 1
        if size > WINDOW:
            break
        taken.append(index)
    return sorted(taken)


async def pasted(tokens: Tokens, read: Read, turn: str, parts: Sequence[Statement]) -> list[bool]:
    """Return whether each statement was pasted.

    People write before and after what they paste. So windows are read from each end until one ends
    inside a passage, and what lies between is taken to be passages too.
    """
    if len(parts) <= 2 and len(turn) <= LONGEST_REMARK and "\n" not in turn.strip():
        return [False] * len(parts)
    found: dict[int, bool] = {}
    for order in (range(len(parts) - 1, -1, -1), range(len(parts))):
        for _ in range(MOST_WINDOWS):
            unread = [index for index in order[: WINDOW * MOST_WINDOWS] if index not in found]
            if not unread:
                break
            own = window(tokens, parts, order[order.index(unread[0]) :])
            segment, spans = turn_input(tokens, turn, [parts[index] for index in own])
            (logits,) = await read([segment])
            for index, span in zip(own, spans, strict=True):
                found.setdefault(index, logits.of_span(PASTED, *span) > 0)
            if found[own[0] if order.step < 0 else own[-1]]:
                break
    marks = [found.get(index, True) for index in range(len(parts))]
    if marks and _closes_by_asking(turn, parts[-1], all(marks)):
        marks[-1] = False
    return marks


def _closes_by_asking(turn: str, last: Statement, says_nothing_else: bool) -> bool:
    """The head can take a question for more of its passage, and its premise would then be support.

    One that lacks its question mark is an unpunctuated paragraph after the passage.
    """
    before, own = turn[: last.start], turn[last.start : last.end]
    is_apart = before[len(before.rstrip()) :].count("\n") > 1
    return own.endswith("?") or (says_nothing_else and is_apart and own[-1:].isalnum())
