"""Clients that dawdle, crowd the server, or do not speak HTTP."""

import asyncio
import logging
import resource
import select
import socket
import time
from contextlib import ExitStack, suppress

import httpx
import pytest
import serving
from serving import wait_until

from app.api import connections, streaming

GET = b"GET /health HTTP/1.1\r\nHost: test\r\n"
POST = b"POST /v1/score HTTP/1.1\r\nHost: test\r\n"
HALF_A_BODY = POST + b"Content-Length: 9\r\n\r\n{"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def connect(caplog):
    """Opens a bare socket and sends on it. Whatever is sent, no error may be logged."""
    with ExitStack() as sockets:

        def connect(server, sent=b""):
            connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
            connection.sendall(sent)
            return sockets.enter_context(connection)

        yield connect
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]


@pytest.fixture
def impatient(server, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 0.2)
    return server


def until_closed(connection):
    received = b""
    with suppress(ConnectionError):
        while more := connection.recv(4096):
            received += more
    return received


def is_quiet(connection):
    return not select.select([connection], [], [], 0)[0]


def test_a_connection_that_falls_silent_before_its_request_is_whole_is_dropped(impatient, connect):
    silent = [connect(impatient, sent) for sent in (b"", GET, HALF_A_BODY)]
    assert [until_closed(each)[:12] for each in silent] == [b"", b"", b"HTTP/1.1 408"]


@pytest.mark.parametrize(
    "before", [b"", GET + b"\r\n", GET + b"Content-Length: 9999\r\n\r\n"], ids=len
)
def test_dripping_bytes_that_no_route_waits_for_gains_no_time(impatient, connect, before):
    connection = connect(impatient, before)
    if before:
        assert connection.recv(12) == b"HTTP/1.1 200"
    with pytest.raises(ConnectionError):
        for byte in GET + b"x" * 600:
            connection.sendall(bytes([byte]))
            time.sleep(0.02)


def test_a_slow_reply_is_not_taken_for_a_slow_client(impatient, connect):
    impatient.engine.hold()
    with impatient.send(max_tokens=1) as waiting:
        wait_until(lambda: impatient.engine.held)
        until_closed(connect(impatient))
        impatient.engine.release()
        assert waiting.recv(12) == b"HTTP/1.1 200"


def test_at_the_bound_the_longest_silent_make_room_and_a_running_request_stays(folders, connect):
    with serving.serve(*folders, max_connections=4) as server:
        server.engine.hold()
        with server.send(max_tokens=1) as running:
            wait_until(lambda: server.engine.held)
            crowd = [connect(server, HALF_A_BODY), *(connect(server) for _ in range(40))]
            assert httpx.get(f"{server.url}/health", **serving.LOOPBACK).status_code == 200
            assert [is_quiet(each) for each in crowd].count(True) == 2
            server.engine.release()
            assert running.recv(12) == b"HTTP/1.1 200"


def test_a_request_that_is_half_sent_does_not_hold_up_the_end(folders, connect):
    with serving.serve(*folders) as server:
        halves = [connect(server, sent) for sent in (GET, HALF_A_BODY)]
        server.http.get("/health")
        server.uvicorn.should_exit = True
        assert [until_closed(each) for each in halves] == [b"", b""]


@pytest.mark.parametrize(
    "sent",
    [
        b"\x16\x03\x01\x02\x00\x01\r\n\r\n",
        POST + b"X: " + b"x" * 100_000,
        POST + CHUNKED + b"no length\r\n",
        GET + CHUNKED + b"no length\r\n",
        GET.replace(b"GET", b"HEAD") + CHUNKED + b"no length\r\n",
    ],
    ids=["TLS", "long header", "bad chunk", "bad chunk, unread", "bad chunk, HEAD"],
)
def test_what_is_not_http_is_a_400_in_the_usual_shape(server, connect, sent):
    received = until_closed(connect(server, sent))
    assert received.startswith(b"HTTP/1.1 400")
    assert b'"code": "invalid_request"' in received


def test_a_bad_chunk_after_the_answer_only_closes_the_connection(server, connect):
    connection = connect(server, GET + CHUNKED)
    assert connection.recv(12) == b"HTTP/1.1 200"
    connection.sendall(b"no length\r\n")
    assert b"400" not in until_closed(connection).partition(b"\r\n\r\n")[2]


@pytest.mark.parametrize(
    ("limits", "raised", "bound"),
    [((4096, 4096), None, 1024), ((256, 9999), 2048, 1024), ((256, 600), 600, 300)],
)
def test_connections_never_get_more_than_half_of_the_files(monkeypatch, limits, raised, bound):
    now = {}
    monkeypatch.setattr(resource, "getrlimit", lambda _: limits)
    monkeypatch.setattr(resource, "setrlimit", lambda _, new: now.update(soft=new[0]))
    assert (connections.affordable(1024), now.get("soft")) == (bound, raised)


def test_events_that_are_all_ready_do_not_keep_the_loop_from_seeing_a_disconnect():
    order = []

    async def events():
        yield b"first"
        yield b"second"

    async def send(message):
        if message.get("more_body"):
            order.append(message["body"])
            asyncio.get_running_loop().call_soon(order.append, "loop")

    asyncio.run(streaming.EventStream(events())({}, None, send))
    assert order == [b"first", "loop", b"second", "loop"]
