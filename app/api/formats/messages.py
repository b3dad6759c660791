"""Messages and tools as clients send them, and as chat templates take them."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.answering.wording import Wording
from app.text.prompt import Message

MAX_PARTS = 1024  # Text parts, or tool calls, in one message.


class TextPart(BaseModel):
    type: Literal["text"]
    text: str

    @model_validator(mode="before")
    @classmethod
    def _only_text(cls, part: Any) -> Any:
        if isinstance(part, dict) and part.get("type", "text") != "text":
            raise ValueError(f"Only text is supported, not a part of type {part['type']!r}.")
        return part


class CalledFunction(BaseModel):
    name: str
    arguments: str | dict[str, Any] = "{}"


class PastToolCall(BaseModel):
    id: str | None = None
    type: Literal["function"] = "function"
    function: CalledFunction

    def for_template(self) -> dict[str, Any]:
        """Templates take the arguments as an object, where the API has them as JSON text."""
        call, arguments = self.model_dump(exclude_none=True), self.function.arguments
        if isinstance(arguments, str):
            try:
                parsed = json.loads(arguments or "{}")
                json.dumps(parsed, ensure_ascii=False).encode()  # Refuses a lone surrogate.
            except (ValueError, RecursionError):
                return call
            call["function"]["arguments"] = parsed
        return call


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Annotated[list[TextPart], Field(max_length=MAX_PARTS)] | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: Annotated[list[PastToolCall], Field(max_length=MAX_PARTS)] | None = None
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _has_content(self) -> "ChatMessage":
        if self.content is None and self.role != "assistant":
            raise ValueError(f"A {self.role} message needs content.")
        return self

    def for_template(self, wording: Wording) -> Message:
        content = self.content or ""
        text = content if isinstance(content, str) else "\n".join(part.text for part in content)
        message = self.model_dump(exclude_none=True, exclude={"content", "tool_calls"})
        message["role"] = "system" if self.role == "developer" else self.role
        message["content"] = wording.as_written(text) if self.role == "assistant" else text
        if self.tool_calls:
            message["tool_calls"] = [call.for_template() for call in self.tool_calls]
        return message


class Function(BaseModel):
    model_config = ConfigDict(extra="allow")  # The description and parameters go to the template.

    name: str


class Tool(BaseModel):
    type: Literal["function"] = "function"
    function: Function
