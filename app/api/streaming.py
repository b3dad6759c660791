"""Server-sent events, as OpenAI's clients read them."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

MEDIA_TYPE = "text/event-stream"
DONE = b"data: [DONE]\n\n"


def event(payload: object, name: str = "") -> bytes:
    """ASCII only: clients that split lines as Unicode does would cut an event at U+2028."""
    data = b"data: %b\n\n" % to_json(payload, ensure_ascii=True, inf_nan_mode="null")
    return b"event: %b\n%b" % (name.encode(), data) if name else data


def last_message(body: bytes = b"") -> Message:
    return {"type": "http.response.body", "body": body, "more_body": False}


class EventStream(Response):
    """Sends no header before `events` has begun, so a refusal still gets its own status."""

    def __init__(self, events: AsyncGenerator[bytes, None]) -> None:
        self._events = events
        self.status_code, self.media_type, self.background = 200, MEDIA_TYPE, None
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events) as events:
            body: bytes | None = await anext(events)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while body is not None:
                await send({"type": "http.response.body", "body": body, "more_body": True})
                # Neither call need wait, and only the loop can learn that the client has left.
                await asyncio.sleep(0)
                body = await anext(events, None)
        await send(last_message())
