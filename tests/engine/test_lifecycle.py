"""How requests begin, end and fail, and how the engine does."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from engine.harness import (
    PATIENCE,
    Reply,
    Watched,
    assert_as_transformers,
    fresh,
    loaded,
    prompt,
    run,
    start,
)

from app.engine.interface import EngineStoppedError, Load, OverloadedError, Request
from app.engine.local import engine as engine_module
from app.errors import RequestError

IDLE = Load(running=0, waiting=0, kv_cache_usage=0)


class Turnstile:
    """Holds the engine before each pass, so that a test can act between steps."""

    def __init__(self):
        self._arrived, self._allowed = threading.Semaphore(0), threading.Semaphore(0)

    def __call__(self, feeds):
        self._arrived.release()
        self._allowed.acquire(timeout=PATIENCE)

    def wait(self):
        assert self._arrived.acquire(timeout=PATIENCE)

    def open(self):
        self._allowed.release(1000)


def test_one_token_comes_with_its_own_activations(llama, stock_llama):
    with fresh(llama) as engine:
        (reply,) = run(engine, Request(prompt(7), 1, taps=llama.model.layers(), prompt_captures=2))
    assert (len(reply.ids), reply.last.finish) == (1, "length")
    assert_as_transformers(reply, stock_llama)


def test_end_of_sequence_first_gives_an_empty_reply_and_the_others_go_on(llama, stock_llama):
    request = Request(prompt(7), 5, taps=llama.model.layers(), prompt_captures=2)
    with fresh(llama) as engine:
        first = run(engine, request)[0].ids[0]
    with fresh(llama, stop_tokens={first}) as engine:
        empty, other = run(engine, request, replace(request, prompt=prompt(8)))
    assert (empty.ids, empty.last.finish, len(empty.activations)) == ((), "stop", 2)
    assert len(other.ids) == 5
    assert_as_transformers(other, stock_llama)


def test_an_empty_text_can_be_read(llama):
    with fresh(llama) as engine:
        (reply,) = run(
            engine, Request(prompt(7), forced=(), taps=llama.model.layers(), prompt_captures=2)
        )
    assert (reply.ids, reply.last.finish, len(reply.activations)) == ((), "stop", 2)


def test_cancelling_takes_effect_within_a_step_running_or_queued(llama):
    turnstile = Turnstile()
    runner = Watched(llama.runner, turnstile)
    replies = [Reply(Request(prompt(5, seed), 6)) for seed in range(3)]
    with fresh(llama, runner=runner, max_running=2) as engine:
        running, survivor, queued = engine.submit((reply.request, reply) for reply in replies)
        turnstile.wait()
        assert (engine.load.running, engine.load.waiting) == (2, 1)
        running.cancel()
        queued.cancel()
        turnstile.open()
        assert [r.wait().last.finish for r in replies] == ["cancelled", "length", "cancelled"]
        assert engine.load == IDLE
    assert {feed.sequence for feeds in runner.passes[1:] for feed in feeds} == {survivor}


def test_a_long_prompt_does_not_hold_up_a_short_one_behind_it(llama):
    runner = Watched(llama.runner)
    with fresh(llama, runner=runner, prefill_tokens=16, drafting_batch=0) as engine:
        run(engine, Request(prompt(100), 1), Request(prompt(5), 3))
    assert [len(feeds) for feeds in runner.passes[:5]] == [2, 2, 2, 2, 1]
    assert max(sum(len(feed.tokens) for feed in feeds) for feeds in runner.passes) <= 16 + 1


@pytest.mark.parametrize("seconds_a_token", [0.005, 0.015])
def test_a_long_prompt_holds_up_a_running_stream_for_half_a_second_at_a_time(
    llama, monkeypatch, seconds_a_token
):
    """On a clock by which a token costs more the later it comes, and the weights cost 0.1 s."""
    durations = []

    def tick(feeds):
        work = sum(1 + at / 1500 for feed in feeds for at in range(feed.start, feed.end))
        durations.append(0.1 + work * seconds_a_token)

    monkeypatch.setattr(engine_module, "time", SimpleNamespace(perf_counter=lambda: sum(durations)))
    runner = Watched(llama.runner, tick)
    limits = {"longest_stall": 0.5, "attention_span": 1500, "drafting_batch": 0}
    with fresh(llama, runner=runner, **limits) as engine:
        run(engine, Request(prompt(5), 90), Request(prompt(900), 1))
        shared = [own for own, feeds in zip(durations, runner.passes, strict=True) if feeds[1:]]
        run(engine, Request(prompt(300), 1))
    assert 0.45 < np.median(shared[1:]) <= max(shared[1:]) < 0.55
    assert len(runner.passes[-4][0].tokens) == engine.limits.prefill_tokens  # With nobody to stall.


def test_requests_that_arrive_together_share_one_prefill(llama):
    runner = Watched(llama.runner)
    with fresh(llama, runner=runner, drafting_batch=0) as engine:
        run(engine, *[Request(prompt(50), 1)] * 4)
    assert sum(len(feed.tokens) for feeds in runner.passes for feed in feeds) == 51 + 3 * 2


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("no memory"), ValueError("a fault")])
def test_an_error_fails_only_the_request_that_caused_it(llama, stock_llama, error):
    requests = [Request(prompt(length), 6, taps=llama.model.layers()) for length in (4, 5, 6)]

    def fail(feeds):
        if any(feed.sequence.request is requests[1] and feed.start > 5 for feed in feeds):
            llama.runner.run(feeds)  # So the cache has been written to.
            raise error

    with fresh(llama, runner=Watched(llama.runner, fail)) as engine:
        first, failed, last = run(engine, *requests)
        assert engine.alive
        assert engine.load == IDLE
    assert (failed.last.finish, failed.last.error) == ("error", error)
    for reply in (first, last):
        assert len(reply.ids) == 6
        assert_as_transformers(reply, stock_llama)


def test_a_batch_too_large_for_memory_is_run_in_parts(llama, stock_llama):
    def fail(feeds):
        if len(feeds) > 1:
            raise torch.OutOfMemoryError

    with fresh(llama, runner=Watched(llama.runner, fail)) as engine:
        for reply in run(engine, Request(prompt(4), 3), Request(prompt(5), 3)):
            assert_as_transformers(reply, stock_llama)


def test_numbers_that_overflow_in_one_request_spoil_no_other(llama_folder, stock_llama):
    with loaded(llama_folder) as engine:
        engine.runner.model.get_input_embeddings().weight.data[1] = torch.nan
        spoilt, beside = run(engine, Request((1,) * 9, 4), Request(prompt(9), 4))
        after = run(engine, Request(prompt(3), 4), Request(prompt(7), 4))
    assert isinstance(spoilt.last.error, FloatingPointError)
    for reply in (beside, *after):
        assert_as_transformers(reply, stock_llama)


def test_a_listener_that_raises_loses_only_its_own_request(llama):
    with fresh(llama) as engine:
        engine.submit([(Request(prompt(4), 500), lambda update: 1 / 0)])
        (reply,) = run(engine, Request(prompt(5), 8))
        assert reply.last.finish == "length"
        assert engine.load == IDLE


def test_a_broken_device_ends_the_engine_and_every_request(llama, monkeypatch):
    def broken(_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(engine_module, "require_working", broken)
    with fresh(llama, runner=Watched(llama.runner, broken), max_running=1) as engine:
        replies = run(engine, Request(prompt(4), 3), Request(prompt(5), 3))
        assert all(isinstance(reply.last.error, EngineStoppedError) for reply in replies)
        assert not engine.alive
        with pytest.raises(EngineStoppedError):
            start(engine, Request(prompt(4), 3))


def test_closing_ends_unfinished_requests_with_an_error(llama):
    with fresh(llama, max_running=1) as engine:
        replies = start(engine, Request(prompt(4), 900), Request(prompt(5), 900))
    assert [reply.last.finish for reply in replies] == ["error", "error"]
    assert not engine.alive


def test_a_full_queue_takes_all_of_a_submission_or_none(llama):
    turnstile, request = Turnstile(), Request(prompt(4), 1)
    with fresh(llama, runner=Watched(llama.runner, turnstile), max_waiting=2) as engine:
        replies = start(engine, request)
        turnstile.wait()
        replies += start(engine, request)
        with pytest.raises(OverloadedError):
            start(engine, request, request)
        assert engine.load.waiting == 1
        turnstile.open()
        assert [reply.wait().last.finish for reply in replies] == ["length", "length"]


@pytest.mark.parametrize(
    ("unfit", "message"),
    [
        (Request((), 1), "empty"),
        (Request(prompt(1000), 25), "maximum context length is 1024"),
        (Request((5, 384), 1), "id 384"),
        (Request((5,), forced=(-1,)), "id -1"),
    ],
)
def test_a_request_that_the_model_cannot_take_is_refused(llama, unfit, message):
    with fresh(llama) as engine, pytest.raises(RequestError, match=message):
        start(engine, unfit)


def test_the_stock_runner_lets_go_of_a_finished_requests_cache(llama_folder):
    reply = Reply(Request(prompt(4), 2))
    with loaded(llama_folder, runner="stock") as engine:
        (sequence,) = engine.submit([(reply.request, reply)])
        reply.wait()
    assert sequence.stock_cache is None
