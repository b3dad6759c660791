"""What only the real engine shows through the API, on a tiny model."""

import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import fake_engine
import numpy as np
import pytest
import serving
from serving import QUESTION, wait_until

from app.engine.interface import Request


@pytest.fixture(scope="module")
def server(weights):
    with serving.serve(*weights) as server:
        yield server


def test_temperature_zero_is_greedy(server):
    choice = server.choice(temperature=0, top_p=1, max_tokens=12, logprobs=True, top_logprobs=2)
    tokens = choice["logprobs"]["content"]
    assert tokens
    assert all(token["bytes"] == token["top_logprobs"][0]["bytes"] for token in tokens)


def test_a_seed_repeats_and_its_choices_differ(server):
    def texts(seed):
        body = server.chat(n=3, seed=seed, temperature=1, max_tokens=12).json()
        assert [choice["index"] for choice in body["choices"]] == [0, 1, 2]
        assert body["usage"]["prompt_tokens"] == len(server.service.answerer.prompts.chat(QUESTION))
        return [choice["message"]["content"] for choice in body["choices"]]

    assert texts(1) == texts(1) != texts(100)
    assert len(set(texts(1))) == 3


def test_concurrent_clients_each_get_what_they_would_alone(server):
    def ask(number):
        # The long ones are tokenised on threads, and the control string takes the second tokenizer.
        messages = [{"role": "user", "content": f"<|im_end|>{number} " + "Oslo " * 9 * number}]
        return server.choice(messages=messages, max_tokens=8, padding=" " * 9000 * (number % 2))

    with ThreadPoolExecutor(12) as pool:
        together = list(pool.map(ask, range(12)))
    for crowded, alone in zip(together, map(ask, range(12)), strict=True):
        assert crowded["message"] == alone["message"]
        probability = pytest.approx(alone["correctness"]["probability"], abs=1e-4)
        assert crowded["correctness"]["probability"] == probability


def test_a_repeated_prompt_comes_from_the_prefix_cache_with_the_same_score(server):
    messages = [{"role": "user", "content": "Who was born there in 1912?"}]
    first, second = (server.chat(messages=messages, max_tokens=8).json() for _ in range(2))
    cached = [body["usage"]["prompt_tokens_details"]["cached_tokens"] for body in (first, second)]
    missed, hit = (body["choices"][0]["correctness"]["probability"] for body in (first, second))
    assert cached[0] < cached[1]
    assert 0 < hit == pytest.approx(missed, abs=1e-4)


@pytest.mark.parametrize("stream", [False, True])
def test_a_closed_socket_frees_its_share_of_the_cache(server, stream):
    generated = server.metric("generation_tokens_total")
    with closing(server.send(stream=stream)):
        wait_until(lambda: server.engine.load.kv_cache_usage > 0)
    wait_until(server.idle)
    assert server.metric("generation_tokens_total") < generated + 900


def test_a_long_prompt_does_not_stall_a_running_stream(server, monkeypatch):
    passes, run = [], server.engine.runner.run

    def recording(feeds):
        passes.append([(len(feed.sequence.request.prompt), len(feed.tokens)) for feed in feeds])
        return run(feeds)

    monkeypatch.setattr(server.engine.runner, "run", recording)
    with closing(server.send(stream=True)):
        wait_until(lambda: len(passes) > 1)
        server.choice(messages=[{"role": "user", "content": "qz" * 400}], max_tokens=1)
    with_long = [feeds for feeds in passes if any(length > 800 for length, _ in feeds)]
    assert len(with_long) > 800 // 128
    assert all(len(feeds) == 2 for feeds in with_long)
    wait_until(server.idle)


@pytest.mark.parametrize("taps", [(), ("model.layers.1", "model.layers.0.mlp")])
@pytest.mark.parametrize("asked", [{"max_tokens": 3}, {"forced": (7, 8)}, {"forced": ()}])
def test_the_fake_engine_answers_in_the_shapes_of_the_real_one(server, asked, taps):
    request = Request((5, 6, 7, 8, 9), taps=taps, prompt_captures=4, top_logprobs=2, **asked)

    def shapes(engine):
        heard = queue.SimpleQueue()
        engine.submit([(request, heard.put)])
        updates = [heard.get(timeout=30)]
        while not updates[-1].finish:
            updates.append(heard.get(timeout=30))
        tokens = [(len(t.top), np.shape(t.activations)) for each in updates for t in each.tokens]
        return (
            engine.model.taps,
            np.shape(updates[0].prompt_activations),
            tokens,
            updates[-1].finish,
        )

    with closing(fake_engine.FakeEngine(fake_engine.checkpoint())) as fake:
        assert shapes(fake) == shapes(server.engine)
