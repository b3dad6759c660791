"""A reply's text as an assistant's turn: its reasoning, its content and its tool calls.

Every function is pure. As a reply grows, what `split` returns only grows, so it can be streamed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tokenizers import Tokenizer

from app.text import tool_calls
from app.text.dialects import END_THINK, THINK
from app.text.tool_calls import ToolCall

MARKERS = (THINK, END_THINK, tool_calls.OPENER, tool_calls.CLOSER)


@dataclass(frozen=True)
class Grammar:
    """What a reply to one prompt may hold."""

    opened: bool = False  # The prompt ends inside the reasoning.
    tools: frozenset[str] = frozenset()
    parallel_calls: bool = True
    raw: bool = False  # A plain completion, which is all content.
    is_json: bool = False  # Its content is made to be JSON.
    opening: int = 0  # So many of its first characters were given, and are no part of the content.


@dataclass(frozen=True)
class Turn:
    content: str = ""
    start: int = 0  # Where `content` lies in the reply's text.
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()


def ending(tokenizer: Tokenizer, prompt: Sequence[int]) -> str:
    """Enough of a prompt to hold what its template has begun of the reply."""
    tail: str = tokenizer.decode(prompt[-32:], skip_special_tokens=False)
    return tail.rstrip()


def content_start(text: str, grammar: Grammar) -> int | None:
    """Where the text to be scored starts. None: the reply ends inside its reasoning."""
    thinks = grammar.opened or text.lstrip().startswith(THINK)
    if (thinks or not grammar.is_json) and (closer := text.find(END_THINK)) >= 0:
        return len(text) - len(text[closer + len(END_THINK) :].lstrip())
    return None if thinks else 0


def split(text: str, grammar: Grammar, *, finished: bool) -> Turn:
    """Until the reply is `finished`, leaves out whatever may yet turn out to be markup."""
    turn = Turn(text) if grammar.raw else _split(text, grammar, finished)
    given = max(grammar.opening - turn.start, 0)
    return replace(turn, content=turn.content[given:], start=turn.start + given) if given else turn


def _split(text: str, grammar: Grammar, finished: bool) -> Turn:
    body = text.lstrip()
    if not finished and THINK.startswith(body):
        return Turn()
    start, reasoning = 0, ""
    if grammar.opened or body.startswith(THINK):
        reasoning, closer, rest = body.removeprefix(THINK).partition(END_THINK)
        if not (closer or finished):
            reasoning = _before_possible(END_THINK, reasoning)
        start, reasoning = len(text) - len(rest.lstrip()), reasoning.strip()

    content = text[start:]
    if not grammar.tools or (grammar.is_json and not tool_calls.may_be_call(content)):
        return Turn(content, start, reasoning)
    before = content[: tool_calls.possible_start(content)]
    if not finished:
        certain = _before_possible(tool_calls.OPENER, content) if before == content else before
        return Turn(certain.rstrip(), start, reasoning)
    if calls := tool_calls.parse(content[len(before) :], grammar.tools):
        return Turn(
            before.rstrip(), start, reasoning, calls[: None if grammar.parallel_calls else 1]
        )
    return Turn(content, start, reasoning)


def _before_possible(marker: str, text: str) -> str:
    """`text` without an ending that `marker` begins with."""
    start = text.rfind(marker[0], -len(marker))
    return text[:start] if start >= 0 and marker.startswith(text[start:]) else text
