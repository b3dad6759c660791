"""Tool calls as Llama and Qwen write them.

Llama's whole turn is `{"name": ..., "parameters": {...}}`, with `;` between calls. Qwen puts each
`{"name": ..., "arguments": {...}}` between `<tool_call>` and `</tool_call>`, after any content.
"""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

OPENER, CLOSER = "<tool_call>", "</tool_call>"
_BETWEEN_CALLS = re.compile(rf"(?:[\s;]|{OPENER}|{CLOSER})*")


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str  # A JSON object.


def possible_start(content: str) -> int:
    """Where the calls start, if there are any."""
    if content.lstrip().startswith("{"):
        return 0
    return len(content.partition(OPENER)[0])


def may_be_call(json_text: str) -> bool:
    """Of a reply that is all JSON or all calls, as far as it has come."""
    head = "".join(json_text[:64].split())
    return any(opener.startswith(head[: len(opener)]) for opener in (OPENER, '{"name":'))


def parse(text: str, offered: Collection[str]) -> tuple[ToolCall, ...]:
    """The calls that `text` starts with, up to the first that is broken or of an unknown tool."""
    calls: list[ToolCall] = []
    while separator := _BETWEEN_CALLS.match(text):
        text = text[separator.end() :]
        try:
            value, end = json.JSONDecoder().raw_decode(text)
            calls.append(_as_call(value, offered))
        except (ValueError, RecursionError):
            break
        text = text[end:]
    return tuple(calls)


def _as_call(value: Any, offered: Collection[str]) -> ToolCall:
    match value:
        case {"name": str(name)} if name in offered:
            arguments = value.get("arguments", value.get("parameters", {}))
            if isinstance(arguments, str):
                arguments = json.loads(arguments)
            if isinstance(arguments, dict):
                text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
                return ToolCall(name, text.encode(errors="backslashreplace").decode())
    raise ValueError("Not a call of an offered tool.")
