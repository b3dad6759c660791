"""Reads a request's body, and refuses JSON that would cost the routes too much to parse."""

import asyncio
import re
from itertools import accumulate

from pydantic_core import from_json, to_json
from starlette.requests import Request

from app.api import connections
from app.api.errors import ApiError

MAX_NESTING = 32
MAX_NODES = 50_000  # Objects, arrays and keys. They, and not bytes, are what parsing costs.
SMALL = 8192  # Bytes. Parsing or tokenising more would hold up the event loop.

_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1, ord(":"): 0}
_UNSTRUCTURED = bytes(set(range(256)) - {*_STEPS, ord('"')})
_HIGH, _LOW = rb"[89ab][0-9a-f]{2}", rb"[c-f][0-9a-f]{2}"
_LONE_SURROGATE = re.compile(
    rb"\\ud(?:%b(?!\\ud%b)|(?<!\\ud%b\\ud)%b)" % (_HIGH, _LOW, _HIGH, _LOW), re.IGNORECASE
)


class Turns:
    """Parsing holds Python's lock, so a thread would not spare the event loop. Large bodies take
    turns on it instead, and after each, everyone else has the loop for as long again.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def take(self, body: bytes) -> None:
        """The turn lasts until the caller next waits."""
        if len(body) > SMALL:
            await self._lock.acquire()
            loop = asyncio.get_running_loop()
            began = loop.time()
            loop.call_soon(lambda: loop.call_later(loop.time() - began, self._lock.release))


async def read_body(request: Request, limit: int) -> bytes:
    """Counts the bytes as they come, since a chunked body states no length."""
    too_large = f"The body is over {limit} bytes, the server's limit."
    if int(request.headers.get("content-length", 0)) > limit:
        raise ApiError(413, "body_too_large", too_large)
    body, patience = bytearray(), connections.PATIENCE
    try:
        async with asyncio.timeout(patience) as silence:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise ApiError(413, "body_too_large", too_large)
                silence.reschedule(asyncio.get_running_loop().time() + patience)
    except TimeoutError:
        message = f"No more of the body came for {patience:g} seconds."
        raise ApiError(408, "timeout", message, headers={"Connection": "close"}) from None
    if body and "json" not in request.headers.get("content-type", "").lower():
        message = "Send JSON, with the header `Content-Type: application/json`."
        raise ApiError(400, "invalid_json", message)
    return bytes(body)


def plain_json(body: bytes) -> bytes:
    """With U+FFFD for half a surrogate pair, which JavaScript sends of an emoji that it has cut.

    Python's own parser would let those in, and NaN, and nesting that overflows a stack.
    """
    respelt = body.replace(rb"\\", rb"\u005c")  # So that every backslash begins an escape.
    _require_modest(respelt.replace(rb"\"", b""))
    mended, halves = _LONE_SURROGATE.subn(rb"\\ufffd", respelt)
    body = mended if halves else body
    try:
        _require_finite(from_json(body, allow_inf_nan=False))
    except ValueError as error:
        raise ApiError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    return body


def _require_finite(value: object) -> None:
    """1e999 is read as infinity, which a response that repeats it could not write."""
    written = to_json(value)
    if b"Infinity" in written and written != to_json(value, inf_nan_mode="null"):
        raise ValueError("a number is out of range")


def _require_modest(unescaped: bytes) -> None:
    """Judges by the brackets and colons outside strings, so nothing is built to be thrown away."""
    marks = unescaped.translate(None, _UNSTRUCTURED).replace(b'""', b"")
    outline = b"".join(marks.split(b'"')[::2])
    if sum(map(outline.count, b"[{:")) > MAX_NODES:
        message = f"The body has over {MAX_NODES} objects, arrays and keys, the server's limit."
        raise ApiError(400, "invalid_json", message)
    depths = accumulate(map(_STEPS.__getitem__, outline[: 2 * MAX_NODES]))
    if max(depths, default=0) > MAX_NESTING:
        raise ApiError(400, "invalid_json", f"The body is nested over {MAX_NESTING} deep.")
