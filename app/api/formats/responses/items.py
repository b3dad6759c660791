"""A conversation as the Responses API's items, and those as the messages of a chat."""

import reprlib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Discriminator, Tag, TypeAdapter

from app.api.formats.messages import CalledFunction, ChatMessage, Content, PastToolCall, text_of
from app.errors import RequestError


class MessageItem(BaseModel):
    type: Literal["message"] | None = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: Content


class ReasoningItem(BaseModel):
    type: Literal["reasoning"]
    content: Content | None = None


class CallItem(BaseModel):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str


class ResultItem(BaseModel):
    type: Literal["function_call_output"]
    call_id: str | None = None
    output: Content


class ItemReference(BaseModel):
    """To an item of a stored response's output."""

    type: Literal["item_reference"] | None = "item_reference"
    id: str


_TAGS = {
    "message": "Message",
    "reasoning": "Reasoning",
    "function_call": "Call",
    "function_call_output": "Result",
    "item_reference": "Reference",
}


def _tag(item: Any) -> str:
    """A message and a reference may leave out their type."""
    fields = item if isinstance(item, dict) else getattr(item, "__dict__", {})
    implied = "item_reference" if "id" in fields and "role" not in fields else "message"
    if (kind := str(fields.get("type") or implied)) not in _TAGS:
        message = f"input: An item of type {reprlib.repr(kind)} is not supported."
        raise RequestError(message, "input", "unsupported_parameter")
    return _TAGS[kind]


Item = Annotated[
    Annotated[MessageItem, Tag("Message")]
    | Annotated[ReasoningItem, Tag("Reasoning")]
    | Annotated[CallItem, Tag("Call")]
    | Annotated[ResultItem, Tag("Result")]
    | Annotated[ItemReference, Tag("Reference")],
    Discriminator(_tag),
]
ITEM: TypeAdapter[Item] = TypeAdapter(Item)


def as_messages(items: Iterable[Item]) -> list[ChatMessage]:
    """An assistant's reasoning, text and calls, in that order, are one message."""
    messages: list[ChatMessage] = []
    thought = None
    for item in items:
        match item:
            case ReasoningItem():
                thought = text_of(item.content)
                continue
            case MessageItem(role=role, content=content):
                own = thought if role == "assistant" else None
                messages.append(ChatMessage(role=role, content=content, reasoning=own))
            case CallItem():
                if thought or not messages or messages[-1].role != "assistant":
                    messages.append(ChatMessage(role="assistant", reasoning=thought))
                function = CalledFunction(name=item.name, arguments=item.arguments)
                call = PastToolCall(id=item.call_id, function=function)
                messages[-1].tool_calls = calls = messages[-1].tool_calls or []
                calls.append(call)
            case ResultItem(call_id=call_id, output=output):
                messages.append(ChatMessage(role="tool", content=output, tool_call_id=call_id))
        thought = None
    return messages
