"""What uvicorn leaves open: how long a client may dawdle, and how many may be connected.

A server that just stops accepting at its bound lets silent connections starve /health. So at the
bound, a newcomer takes the place of whichever connection has kept the server waiting longest.
"""

import asyncio
import json
import logging
import sys
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from app.api.errors import ApiError

logger = logging.getLogger(__name__)

PATIENCE = 20.0  # Seconds for a request's headers, and for each further piece of its body.
ACCEPTED_AT_ONCE = 16  # A few such batches are open before any of them is counted.
READ_AT_ONCE = 16 << 10  # Bytes. More, in chunks of one byte, would hold up the event loop.


class Connection(H11Protocol, asyncio.BufferedProtocol):
    def __init__(self, peers: dict["Connection", None], bound: int, **uvicorns: Any) -> None:
        """`peers` holds a server's connections, from the one that has been silent longest."""
        super().__init__(**uvicorns)
        self._peers, self._bound = peers, bound
        self._buffer = memoryview(bytearray(READ_AT_ONCE))
        self._deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._peers[self] = None
        self._expect_headers()
        if len(self._peers) > self._bound:
            next(peer for peer in self._peers if peer._waits_for_client)._drop()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._peers[self] = self._peers.pop(self, None)
        self.data_received(bytes(self._buffer[:nbytes]))
        self._expect_headers()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._peers.pop(self, None)
        self._cancel_deadline()

    def shutdown(self) -> None:
        """A request that has not wholly arrived has not begun, so nothing waits for it."""
        if self._answering and self.cycle.more_body:
            self._drop()
        elif not self.transport.is_closing():
            super().shutdown()

    def send_400_response(self, msg: str) -> None:
        """uvicorn's own raises where the request has its answer already, or is about to."""
        if not (self.cycle and self.cycle.response_started and self.cycle.more_body):
            error = ApiError(400, "invalid_request", "The request is not valid HTTP/1.1.")
            self.transport.write(_BAD_REQUEST + json.dumps(error.body).encode())
        self._abandon_request()
        self.transport.close()

    @property
    def _answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def _waits_for_client(self) -> bool:
        return not self._answering or self.cycle.more_body or self.flow.write_paused

    def _expect_headers(self) -> None:
        """Only whole headers stop the clock, so sending them slowly gains nothing."""
        if self._answering:
            self._cancel_deadline()
        elif self._deadline is None:
            self._deadline = self.loop.call_later(PATIENCE, self._drop)

    def _cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _abandon_request(self) -> None:
        if self._answering:
            self.cycle.disconnected = True

    def _drop(self) -> None:
        self._peers.pop(self, None)
        self._abandon_request()
        self.transport.abort()


_BAD_REQUEST = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n"
)


def affordable(connections: int) -> int:
    """Raises the limit on open files as far as it may. Connections get half of it at most."""
    if sys.platform == "win32":
        return connections
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * max(connections, 8 * ACCEPTED_AT_ONCE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return connections
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    if files // 2 < connections:
        logger.warning("`ulimit -n` is %d, which allows %d connections.", files, files // 2)
    return min(connections, files // 2)
