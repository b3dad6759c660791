"""In float32 every runner says what plain transformers says, however the work is cut up."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import tiny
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

from app.engine.interface import Request

ALTERNATING = ["sliding_attention", "full_attention", "sliding_attention"]
WINDOWED = {"sliding_window": 12, "layer_types": ALTERNATING}  # Too long for the check at load.
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 2.0, "original_max_position_embeddings": 512}

# name: (architecture, its configuration, the runner asked for, the runner expected)
CASES = {
    "llama": ("llama", {}, None, "fused"),
    "llama-packed": ("llama", {"attention_bias": True}, "packed", "packed"),
    "llama-stock": ("llama", {}, "stock", "stock"),
    "llama-dynamic-rope": ("llama", {"rope_parameters": DYNAMIC_ROPE}, None, "stock"),
    "mistral-window": ("mistral", {"sliding_window": 12}, None, "fused"),
    "mistral-window-stock": ("mistral", {"sliding_window": 12}, "stock", "stock"),
    "qwen2-window": ("qwen2", {**WINDOWED, "use_sliding_window": True}, None, "fused"),
    "qwen3": ("qwen3", {"head_dim": 32}, None, "fused"),
    "smollm3": ("smollm3", {"no_rope_layers": [1, 0, 1]}, None, "fused"),
    "olmo2": ("olmo2", {}, None, "fused"),
    "gemma2-softcap": ("gemma2", {**WINDOWED, "attn_logit_softcapping": 0.5}, None, "packed"),
    "gemma3": ("gemma3_text", WINDOWED, None, "packed"),
    "gpt2": ("gpt2", {}, None, "packed"),
    "gpt-oss-sinks": ("gpt_oss", WINDOWED | EXPERTS, None, "packed"),
    "phimoe-window": ("phimoe", {"sliding_window": 12, **EXPERTS}, None, "packed"),
    "bloom-alibi": ("bloom", {}, None, "stock"),
    "lfm2-hybrid": ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}, None, "stock"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    architecture, config, asked, expected = CASES[request.param]
    folder = tiny.build(tmp_path_factory.mktemp(request.param), architecture, **config)
    with loaded(folder, runner=asked) as engine:
        assert engine.model.runner == expected
        taps = every_tap(engine)
        requests = [
            Request(prompt(length), tokens, taps=taps, prompt_captures=3)
            for length, tokens in ((1, 5), (9, 8), (30, 6), (150, 3))
        ]
        with fresh(engine, prefill_tokens=2048, drafting_batch=0) as other:
            alone = run_singly(other, *requests)
        yield SimpleNamespace(engine=engine, folder=folder, requests=requests, alone=alone)


def test_tokens_figures_and_activations_equal_a_teacher_forced_pass(case):
    reference = stock(case.folder)
    for reply in case.alone:
        assert_as_transformers(reply, reference)


def test_batched_equals_alone(case):
    with fresh(case.engine) as engine:
        assert_same(run(engine, *case.requests), case.alone)


def test_reading_a_reply_equals_writing_it(case):
    forced = [replace(reply.request, forced=reply.ids) for reply in case.alone]
    with fresh(case.engine) as engine:
        read = run(engine, *forced)
    assert [reply.last.finish for reply in read] == ["stop"] * len(read)
    for reply in read:
        reply.updates[-1] = replace(reply.last, finish="length")
    assert_same(read, case.alone)


def test_chunked_equals_whole(case):
    chunk = 7 if case.engine.runner.cache else 2048  # The stock runner takes no chunks.
    with fresh(case.engine, prefill_tokens=chunk) as engine:
        assert_same(run(engine, *case.requests[:3]), case.alone[:3])


def test_a_prefix_hit_equals_a_miss(case):
    request, miss = case.requests[2], case.alone[2]
    sibling = replace(request, prompt=request.prompt[:20] + prompt(4))
    with fresh(case.engine) as engine:
        _, partial, whole = run_singly(engine, sibling, request, request)
    assert_same([partial, whole], [miss, miss])
    cached = (20, 27) if case.engine.runner.cache else (0, 0)  # Captures are never cached.
    assert (partial.last.cached_tokens, whole.last.cached_tokens) == cached


def test_requests_with_different_taps_share_a_step(llama, stock_llama):
    first, second, third = llama.model.layers()
    choices = [(third, first), (), (second,), llama.model.layers("mlp")]
    requests = [
        Request(prompt(6, seed), 4, taps=taps, prompt_captures=seed * 3)
        for seed, taps in enumerate(choices)
    ]
    with fresh(llama) as engine:
        for reply in run(engine, *requests):
            assert_as_transformers(reply, stock_llama)


def test_a_small_cache_that_evicts_all_the_time_changes_nothing(llama, stock_llama):
    stems = [prompt(12, seed) for seed in range(3)]
    requests = [Request(stems[seed % 3] + prompt(seed % 5, seed), 4) for seed in range(18)]
    with fresh(llama, kv_cache_tokens=45) as engine:
        replies = run(engine, *requests)
    assert any(reply.last.cached_tokens for reply in replies)
    for reply in replies:
        assert_as_transformers(reply, stock_llama)


def test_a_device_map_runs_on_the_stock_runner(llama_folder, stock_llama):
    with loaded(llama_folder, device_map="auto") as engine:
        assert engine.model.runner == "stock"
        (reply,) = run(engine, Request(prompt(9), 4, taps=engine.model.layers()))
    assert_as_transformers(reply, stock_llama, tolerance=1e-3)
