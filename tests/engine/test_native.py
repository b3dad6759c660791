"""The compiled runner: close to transformers, and unmoved by batching to the last bit."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from engine.harness import (
    assert_as_transformers,
    every_tap,
    fresh,
    loaded,
    prompt,
    refusal,
    run,
    run_singly,
    stock,
    warnings,
)

from app.engine.interface import Request
from app.engine.local import sampling
from app.engine.local.devices import cpu_has
from app.engine.local.runners.native import library, packing
from app.engine.local.sequence import Feed, Sequence

pytestmark = pytest.mark.skipif(
    not (cpu_has("avx2") and shutil.which("gcc")) or cpu_has("amx_bf16"),
    reason="needs AVX2, no AMX, and gcc",
)

CASES = {
    "llama": {"head_dim": 64, "vocab_size": tiny.VOCABULARY + 5, "mlp_bias": True},
    "mistral": {"head_dim": 32, "sliding_window": 12},
    "qwen2": {"head_dim": 96, "num_key_value_heads": 4},
    "qwen3": {"head_dim": 128, "num_key_value_heads": 1},
    "smollm3": {"head_dim": 32, "no_rope_layers": [1, 0, 1], "tie_word_embeddings": True},
    "olmo2": {"head_dim": 32},
}
TOLERANCES = {"bfloat16": 0.01, "int8": 0.06}
# Every architecture on the fastest kernels, and every kind of kernel in both weight formats.
COMBINATIONS = dict.fromkeys(
    [(name, variant, "bfloat16") for name in CASES for variant in library.variants()[:1]]
    + [("llama", variant, precision) for variant in library.variants() for precision in TOLERANCES]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.build(tmp_path_factory.mktemp("native"), head_dim=32, initializer_range=0.08)


@pytest.fixture(scope="module", params=COMBINATIONS, ids="-".join)
def case(request, tmp_path_factory):
    architecture, variant, precision = request.param
    config = CASES[architecture] | {"initializer_range": 0.08}
    folder = tiny.build(tmp_path_factory.mktemp(architecture), architecture, **config)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "variants", lambda: [variant])
        loading = loaded(folder, dtype="bfloat16", quantize="int8" if precision == "int8" else None)
    with loading as engine:
        assert (engine.model.runner, engine.model.checkpoint.precision) == ("native", precision)
        requests = [
            Request(prompt(length), 9, taps=every_tap(engine), prompt_captures=3)
            for length in (1, 13, 40, 270)  # The last spans three blocks of keys.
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
        assert_as_transformers(reply, reference, TOLERANCES[case.engine.model.checkpoint.precision])


def test_batches_chunks_drafts_and_prefix_hits_change_no_bit(case):
    with fresh(case.engine, prefill_tokens=29) as engine:
        assert_identical(run(engine, *case.requests), case.alone)
        again = run_singly(engine, *case.requests)
    assert again[-1].last.cached_tokens == 267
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


def test_the_kernels_summarise_logits_as_pytorch_does(case):
    sequence = Sequence(Request(prompt(1), forced=prompt(6)), print)
    sequence.slots = np.arange(7)
    output = case.engine.runner.run([Feed(sequence, 0, sequence.tokens)])
    torch.testing.assert_close(output.summary, sampling.summarise(output.logits))


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_outliers_overflow_no_sum(tmp_path, quantize):
    """Rows whose signs all agree reach the bound on a sum. One huge value sets its row's unit."""
    model = stock(tiny.build(tmp_path, head_dim=32, hidden_size=256, initializer_range=0.04))
    with torch.no_grad():
        model.model.embed_tokens.weight[5] = 1
        model.model.embed_tokens.weight[6, 0] = 30
        model.model.layers[0].input_layernorm.weight.fill_(1)
        model.model.layers[0].self_attn.v_proj.weight[:2] = torch.tensor([[0.02], [-0.02]])
    model.save_pretrained(tmp_path)
    with loaded(tmp_path, dtype="bfloat16", quantize=quantize) as engine:
        assert engine.model.runner == "native"
        (reply,) = run(engine, Request((5,), forced=(5, 6, 7), taps=engine.model.layers()))
    assert_as_transformers(reply, model, TOLERANCES[engine.model.checkpoint.precision])


def test_int8_takes_half_the_memory_and_keeps_no_other_copy(folder, monkeypatch):
    taken, take = [], packing.Arena.take
    monkeypatch.setattr(
        packing.Arena, "take", lambda self, size: taken.append(size) or take(self, size)
    )
    with loaded(folder, dtype="auto", quantize="int8") as engine:
        parameters = engine.model.checkpoint.parameters
        assert all(each.ndim == 1 for each in engine.runner.model.parameters())
    assert parameters < sum(taken) < 1.2 * parameters  # Rows this short make units count.


@pytest.mark.parametrize(
    ("config", "settings", "cause"),
    [
        ({"architecture": "gpt2"}, {}, "takes only unquantised models of the types llama"),
        ({"head_dim": 16}, {}, "needs widths that are multiples of 32"),
        ({}, {"runner": "packed"}, "does not go with this --runner"),
        ({}, {"dtype": "float32"}, "does not go with this --runner, --dtype"),
    ],
)
def test_int8_is_refused_by_name_where_the_kernels_cannot_run(tmp_path, config, settings, cause):
    folder = tiny.build(tmp_path, **{"head_dim": 32} | config)
    message = refusal(folder, **{"dtype": "auto", "quantize": "int8"} | settings)
    assert f"--quantize int8 needs the native runner, which {cause}" in message


def test_without_a_compiler_pytorch_runs_the_model_and_a_warning_says_why(
    folder, monkeypatch, caplog
):
    monkeypatch.setenv("CC", "no-such-compiler")
    with loaded(folder, dtype="bfloat16") as engine:
        assert engine.model.runner == "fused"
    assert "needs no-such-compiler, which is not installed" in warnings(caplog)[0]


@pytest.mark.parametrize(
    ("compiler", "runner", "precision"),
    [("gcc", "native", "bfloat16"), ("no-such-compiler", "fused", "float32")],
)
def test_with_only_avx2_the_kernels_make_bfloat16_worth_choosing(
    folder, monkeypatch, compiler, runner, precision
):
    monkeypatch.setattr("app.engine.local.devices.cpu_has", lambda name: name == "avx2")
    monkeypatch.setenv("CC", compiler)
    with loaded(folder, dtype="auto") as engine:
        assert (engine.model.runner, engine.model.checkpoint.precision) == (runner, precision)
