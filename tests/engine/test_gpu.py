"""The CUDA path. What a CPU can stand in for runs there too, and the rest needs a card."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from engine.harness import (
    assert_as_transformers,
    assert_same,
    every_tap,
    fresh,
    loaded,
    prompt,
    run,
    run_singly,
    stock,
)

from app.engine.interface import Request, Sampling
from app.engine.local import sampling
from app.engine.local.runners.eager import PackedRunner
from app.engine.local.runners.fusion import fuse
from app.engine.local.sequence import Feed, Sequence
from app.engine.local.weights import load_weights

EVERYTHING = Sampling(0.8, 0.9, 40, presence_penalty=0.5, repetition_penalty=1.1, seed=0)
NEEDS_CUDA = (
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
)


def gpu(test):
    return NEEDS_CUDA[0](NEEDS_CUDA[1](test))


@pytest.fixture(scope="module")
def gentle_folder(tmp_path_factory):
    """Its layers do not magnify rounding. On a CPU, 4 bits need widths that are multiples of 64."""
    folder = tmp_path_factory.mktemp("gentle")
    return tiny.build(folder, intermediate_size=128, initializer_range=0.08)


def mixed_step(runner):
    """Prefill, drafts, decoding, reading and sampling at once, up to the step's one download."""
    request = Request(prompt(6), 9, sampling=EVERYTHING, taps=("model.layers.1",), top_logprobs=2)
    reading = Request(prompt(6), forced=prompt(3))
    feeds = []
    for own, start, fed in ((request, 7, 1), (request, 9, 1), (request, 7, 3), (reading, 0, 9)):
        sequence = Sequence(own, print)
        sequence.tokens += prompt(6)
        sequence.slots = np.arange(16) + 16 * len(feeds)
        feeds.append(Feed(sequence, start, sequence.tokens[start : start + fed]))
    with torch.inference_mode():
        output = runner.run(feeds)
        return sampling.pick(output, feeds), output


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_reads_nothing_back_from_the_device(llama_folder, fused):
    """Tensors on the meta device have no values, so whatever would wait for one raises."""
    model = stock(llama_folder, torch.bfloat16).to("meta")
    runner = PackedRunner(model, [None, 4, None], 64)
    if fused:
        fuse(model)
    rated, output = mixed_step(runner)
    assert rated.is_meta
    assert rated.shape == (8, 8)
    assert output.activations["model.layers.1"].shape == (5, 64)


@gpu
def test_nothing_before_the_download_synchronises(llama_folder):
    with loaded(llama_folder, device="cuda", dtype="auto") as engine:
        torch.cuda.set_sync_debug_mode("error")
        try:
            rated, _ = mixed_step(engine.runner)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert rated.isfinite().all()


@gpu
@pytest.mark.parametrize("architecture", ["llama", "mistral", "qwen3", "gemma2", "gpt2", "bloom"])
def test_float32_equals_transformers_and_batched_equals_alone(tmp_path, architecture):
    window = {"sliding_window": 12} if architecture in ("mistral", "gemma2") else {}
    folder = tiny.build(tmp_path, architecture, **window)
    with loaded(folder, device="cuda") as engine:
        assert (engine.model.runner == "stock") == (architecture == "bloom")
        requests = [Request(prompt(length), 8, taps=every_tap(engine)) for length in (1, 9, 150)]
        requests.append(replace(requests[1], sampling=EVERYTHING))
        together = run(engine, *requests)
        with fresh(engine, stop_tokens={tiny.END}) as other:
            assert_same(run_singly(other, *requests), together)
    for reply in together:
        assert_as_transformers(reply, stock(folder))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=NEEDS_CUDA)])
@pytest.mark.parametrize(
    ("settings", "runner", "tolerance"),
    [
        ({"dtype": "bfloat16"}, "fused", 0.04),
        ({"dtype": "float16"}, "fused", 0.005),
        ({"dtype": "bfloat16", "device_map": "auto"}, "stock", 0.04),
        ({"dtype": "float16", "quantize": "8bit"}, "packed", 0.06),
        ({"dtype": "float16", "quantize": "4bit"}, "packed", 0.04),
    ],
    ids=str,
)
def test_low_precision_agrees_with_transformers_on_the_same_weights(
    gentle_folder, device, settings, runner, tolerance
):
    """Against unquantised weights, a tolerance that let 4 bits pass would let a fault pass too."""
    with loaded(gentle_folder, device=device, **settings) as engine:
        (reply,) = run(engine, Request(prompt(20), 8, taps=every_tap(engine)))
    assert engine.model.runner == runner
    assert_as_transformers(reply, load_weights(engine.model.checkpoint), tolerance)


@gpu
@pytest.mark.parametrize("architecture", ["llama", "mistral", "qwen3", "gemma2", "gpt2"])
def test_ragged_steps_in_16_bits_agree_with_transformers(tmp_path, architecture):
    """float32 takes other kernels. Here chunks, windows and unlike lengths share the steps."""
    window = {"sliding_window": 12} if architecture in ("mistral", "gemma2") else {}
    folder = tiny.build(tmp_path, architecture, initializer_range=0.08, **window)
    with loaded(folder, device="cuda", dtype="float16", prefill_tokens=96) as engine:
        assert engine.runner.cache
        taps = every_tap(engine)
        requests = [Request(prompt(length), 12, taps=taps) for length in (1, 9, 150, 700)]
        reading = Request(prompt(9), forced=prompt(200), taps=taps)
        replies = run(engine, *requests, reading) + run_singly(engine, *requests)
    for reply in replies:
        assert_as_transformers(reply, stock(folder), 0.01)


@gpu
def test_no_draw_picks_a_token_that_is_ruled_out():
    chance, rows = torch.Generator("cuda").manual_seed(0), 512
    scores = 3 * torch.randn(128256, generator=chance, device="cuda")
    scores[::2] = -torch.inf
    for draws in np.random.default_rng(0).random((200, rows)).tolist():
        picked = sampling.sample(scores.expand(rows, -1), [Sampling(1.0)] * rows, draws)
        assert scores[picked].isfinite().all()


@gpu
def test_the_cache_keeps_within_its_share_of_the_card(llama_folder):
    total = torch.cuda.mem_get_info()[1]
    share = min(3e9 / total, 0.9)
    settings = {"kv_cache_tokens": None, "gpu_memory_utilization": share, "max_running": 4096}
    with loaded(llama_folder, device="cuda", **settings) as engine:
        assert 1024 < engine.limits.kv_cache_tokens < 1024 * 4096
        assert torch.cuda.memory_reserved() < share * total
