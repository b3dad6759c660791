"""The compiled bfloat16 runner: close to transformers, and unmoved by batching to the last bit."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from engine.harness import (
    assert_as_transformers,
    every_tap,
    fresh,
    loaded,
    prompt,
    run,
    run_singly,
    stock,
    warnings,
)

from app.engine.interface import Request
from app.engine.local.devices import cpu_has
from app.engine.local.runners.native import library

pytestmark = pytest.mark.skipif(
    not (cpu_has("avx2") and shutil.which("gcc")) or cpu_has("amx_bf16"),
    reason="needs AVX2, no AMX, and gcc",
)

CASES = {
    "llama": {"head_dim": 64, "vocab_size": tiny.VOCABULARY + 5, "mlp_bias": True},
    "mistral": {"head_dim": 32, "sliding_window": 12},
    "qwen2": {"head_dim": 96, "num_key_value_heads": 4},
    "qwen3": {"head_dim": 128, "num_key_value_heads": 1},
}


@pytest.fixture(scope="module", params=library.variants())
def variant(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "variants", lambda: [request.param])
        yield


@pytest.fixture(scope="module", params=CASES)
def case(request, variant, tmp_path_factory):
    config = CASES[request.param] | {"initializer_range": 0.08}
    folder = tiny.build(tmp_path_factory.mktemp(request.param), request.param, **config)
    with loaded(folder, dtype="bfloat16") as engine:
        assert engine.model.runner == "native"
        requests = [
            Request(prompt(length), 9, taps=every_tap(engine), prompt_captures=3)
            for length in (1, 13, 40, 530)  # The last spans two chunks of keys.
        ]
        with fresh(engine, prefill_tokens=1024, drafting_batch=0) as other:
            alone = run_singly(other, *requests)
        yield SimpleNamespace(engine=engine, folder=folder, requests=requests, alone=alone)


def assert_identical(replies, others):
    for reply, other in zip(replies, others, strict=True):
        assert reply.ids == other.ids
        assert np.array_equal(reply.figures, other.figures)
        assert np.array_equal(reply.activations, other.activations)


def test_it_agrees_with_float32_transformers_to_rounding(case):
    reference = stock(case.folder)
    for reply in case.alone:
        assert_as_transformers(reply, reference, tolerance=0.04)


def test_batches_chunks_drafts_and_prefix_hits_change_no_bit(case):
    with fresh(case.engine, prefill_tokens=29) as engine:
        assert_identical(run(engine, *case.requests), case.alone)
        again = run_singly(engine, *case.requests)
    assert again[-1].last.cached_tokens == 527
    assert len(again[-1].updates) < 9  # Drafts from the first time were accepted.
    assert_identical(again, case.alone)


def test_the_number_of_threads_changes_no_bit(case, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    with fresh(case.engine) as engine:
        assert_identical(run(engine, *case.requests), case.alone)


def test_reading_a_reply_changes_no_bit(case):
    forced = [replace(reply.request, forced=reply.ids) for reply in case.alone]
    with fresh(case.engine) as engine:
        assert_identical(run(engine, *forced), case.alone)


def test_without_a_compiler_pytorch_runs_the_model_and_a_warning_says_why(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("CC", "no-such-compiler")
    with loaded(tiny.build(tmp_path, head_dim=32), dtype="bfloat16") as engine:
        assert engine.model.runner == "fused"
    assert "needs no-such-compiler, which is not installed" in warnings(caplog)[0]


@pytest.mark.parametrize(
    ("compiler", "runner", "precision"),
    [("gcc", "native", "bfloat16"), ("no-such-compiler", "fused", "float32")],
)
def test_with_only_avx2_the_kernels_make_bfloat16_worth_choosing(
    tmp_path, monkeypatch, compiler, runner, precision
):
    monkeypatch.setattr("app.engine.local.devices.cpu_has", lambda name: name == "avx2")
    monkeypatch.setenv("CC", compiler)
    with loaded(tiny.build(tmp_path, head_dim=32), dtype="auto") as engine:
        assert (engine.model.runner, engine.model.checkpoint.precision) == (runner, precision)
