"""Overload, clients that leave or stall, and failures inside the server."""

import json
import math
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import serving
import torch
from serving import QUESTION, events, wait_until

from app.scoring.detector import Detector


def send(server, *, window=None, **body):
    """Sends a chat request over a bare socket, and reads nothing."""
    content = json.dumps({"messages": QUESTION, "max_tokens": 900} | body).encode()
    connection = socket.socket()
    if window:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
    connection.connect(("127.0.0.1", server.port))
    connection.sendall(
        b"POST /v1/chat/completions HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\n"
        b"Content-Length: %d\r\n\r\n%s" % (len(content), content)
    )
    return connection


def idle(server):
    load = server.engine.load
    return (load.running, load.waiting, load.kv_cache_usage) == (0, 0, 0)


@pytest.fixture(scope="module")
def narrow(folders):
    with serving.serve(*folders, max_running=1, max_waiting=2, max_model_len=1000) as server:
        yield server


def test_a_full_queue_gets_429_at_once_while_health_and_metrics_answer(narrow, hold):
    stepper = hold(narrow)
    with ThreadPoolExecutor() as pool:
        taken = [pool.submit(narrow.chat, max_tokens=2)]
        wait_until(lambda: stepper.held)
        taken.append(pool.submit(narrow.chat, max_tokens=2, n=2))
        wait_until(lambda: narrow.engine.load.waiting == 2)
        for stream in (False, True):
            refused = narrow.chat(stream=stream)
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert narrow.http.get("/health").status_code == 200
        assert narrow.metric("num_requests_running") == 1
        assert narrow.metric("num_requests_waiting") == 2
        assert narrow.metric("kv_cache_usage_perc") > 0
        assert narrow.metric("request_errors_total", cause="overloaded") == 2
        stepper.release()
        assert [future.result().status_code for future in taken] == [200, 200]


def test_more_choices_than_the_queue_could_ever_hold_is_a_400(narrow):
    assert narrow.chat(n=3).status_code == 400


def test_max_model_len_is_the_context(narrow):
    assert "length is 1000 tokens" in narrow.chat(max_tokens=990).json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_closed_sockets_free_running_and_queued_work_within_a_step(narrow, hold, stream):
    left = narrow.metric("request_errors_total", cause="disconnected")
    stepper = hold(narrow)
    with closing(send(narrow, stream=stream)):
        wait_until(lambda: stepper.held)
        with closing(send(narrow, stream=stream)):
            wait_until(lambda: narrow.engine.load.waiting == 1)
    wait_until(lambda: narrow.metric("request_errors_total", cause="disconnected") == left + 2)
    stepper.step()
    wait_until(lambda: idle(narrow))
    assert stepper.held == 1


def test_a_client_that_stops_reading_holds_no_slot_and_delays_nobody(narrow):
    narrow.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024)
    body = {"stream": True, "max_tokens": 200, "logprobs": True, "top_logprobs": 20}
    finished = narrow.metric("e2e_request_latency_seconds_count")
    narrow.requests.clear()
    with closing(send(narrow, window=1024, **body)):
        wait_until(lambda: narrow.requests)
        assert narrow.chat(max_tokens=2).status_code == 200
        wait_until(lambda: idle(narrow))
        # Most of its reply is still unsent, so only the other request has ended.
        assert narrow.metric("e2e_request_latency_seconds_count") == finished + 1


def test_a_long_prompt_does_not_stall_a_running_stream(server, monkeypatch):
    passes, run = [], server.engine.runner.run

    def recording(feeds):
        passes.append([(len(feed.sequence.request.prompt), len(feed.tokens)) for feed in feeds])
        return run(feeds)

    monkeypatch.setattr(server.engine.runner, "run", recording)
    with closing(send(server, stream=True)):
        wait_until(lambda: len(passes) > 1)
        server.choice(messages=[{"role": "user", "content": "qz" * 400}], max_tokens=1)
    with_long = [feeds for feeds in passes if any(length > 800 for length, _ in feeds)]
    assert len(with_long) > 800 // 128
    assert all(len(feeds) == 2 for feeds in with_long)
    wait_until(lambda: idle(server))


def test_a_request_that_runs_out_of_time_is_told_so_and_cancelled(folders, hold):
    with serving.serve(*folders, request_timeout=0.2) as server:
        stepper = hold(server)
        plain = server.chat()
        assert (plain.status_code, plain.json()["error"]["code"]) == (504, "timeout")
        assert server.stream()[-1]["error"]["code"] == "timeout"
        with socket.create_connection(("127.0.0.1", server.port)) as slow:
            slow.sendall(b"POST /v1/score HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n{")
            assert slow.recv(12) == b"HTTP/1.1 408"
        stepper.step()
        wait_until(lambda: idle(server))


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), 503, "out_of_memory"),
        (RuntimeError("a secret"), 500, "internal_error"),
    ],
)
def test_an_error_fails_its_own_request_alone(server, monkeypatch, hold, error, status, code):
    run = server.engine.runner.run

    def failing(feeds):
        if any(feed.sequence.request.max_tokens == 13 for feed in feeds):
            raise error
        return run(feeds)

    monkeypatch.setattr(server.engine.runner, "run", failing)
    stepper = hold(server)
    with ThreadPoolExecutor() as pool:
        healthy = pool.submit(server.chat, max_tokens=12)
        wait_until(lambda: stepper.held)
        plain = pool.submit(server.chat, max_tokens=13)
        streamed = pool.submit(server.chat, max_tokens=13, stream=True)
        wait_until(lambda: server.engine.load.waiting == 2)
        stepper.release()
    assert healthy.result().json()["usage"]["completion_tokens"] == 12
    assert (plain.result().status_code, plain.result().json()["error"]["code"]) == (status, code)
    assert events(streamed.result())[-1]["error"]["code"] == code
    assert "secret" not in plain.result().text


def test_activations_that_are_not_numbers_give_no_probability(server, monkeypatch):
    run = server.engine.runner.run

    def poisoned(feeds):
        output = run(feeds)
        for rows in output.activations.values():
            rows.fill_(math.nan)
        return output

    monkeypatch.setattr(server.engine.runner, "run", poisoned)
    server.script("Oslo")
    choice = server.choice(logprobs=True)
    assert choice["message"]["content"] == "Oslo"
    assert (choice["correctness"]["status"], choice["correctness"]["probability"]) == (
        "skipped",
        None,
    )


def test_a_detector_that_fails_loses_the_score_and_not_the_reply(server, monkeypatch):
    monkeypatch.setattr(Detector, "judge", lambda *_, **__: 1 / 0)
    server.script("Oslo")
    choice = server.choice()
    assert (choice["message"]["content"], choice["correctness"]["status"]) == ("Oslo", "skipped")


def test_when_the_engine_dies_requests_get_503_and_so_does_health(folders, monkeypatch):
    with serving.serve(*folders) as server:
        monkeypatch.setattr(server.engine, "_step", lambda: 1 / 0)
        waiting, later = server.chat(), server.chat(stream=True)
        assert [r.status_code for r in (waiting, later, server.http.get("/health"))] == [503] * 3
        assert waiting.json()["error"]["code"] == "engine_stopped"
        assert server.metric("engine_up") == 0
