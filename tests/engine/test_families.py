"""Backs the table of families in docs/performance.md, with a tiny random model for each type."""

import re
from pathlib import Path

import pytest
import tiny
import torch
from engine.harness import assert_as_transformers, every_tap, loaded, prompt, run, warnings
from transformers import AutoConfig, AutoModelForImageTextToText

from app.engine.architecture import model_class
from app.engine.interface import Request

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
TABLE = re.findall(r"^\|[^|]+\| `(\w+)` \| `(\w+)`", PAGE.read_text(encoding="utf-8"), re.MULTILINE)

KINDS = ["sliding_attention", "sliding_attention", "full_attention"]
WINDOWED = {"sliding_window": 12, "layer_types": KINDS}
TRAINED = {"original_max_position_embeddings": 16}
LLAMA_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
MULTIMODAL_ROPE = {"rope_type": "default", "mrope_section": [4, 2, 2], "mrope_interleaved": True}
TOWER = {"hidden_size": 32, "intermediate_size": 32}
LAYERED_TOWER = TOWER | {"num_hidden_layers": 3, "num_attention_heads": 2}
HYBRID = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
GEMMA_4 = {"global_head_dim": 32, "vocab_size_per_layer_input": 384, "pad_token_id": 0}
CONFIGS = {
    "llama": {"rope_parameters": LLAMA_ROPE | TRAINED},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "smollm3": {"no_rope_layers": [1, 0, 1]},
    "gemma2": WINDOWED,
    "gemma3": {"text_config": WINDOWED, "vision_config": LAYERED_TOWER},
    "gemma4": {"text_config": WINDOWED | GEMMA_4},
    "phi3": {"rope_parameters": LONG_ROPE} | TRAINED,
    "gpt_oss": WINDOWED | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_5": {"text_config": HYBRID, "vision_config": TOWER | {"depth": 3, "num_heads": 2}},
    "mistral3": {"text_config": {"model_type": "mistral"}, "vision_config": LAYERED_TOWER},
    "qwen3_vl": {
        "text_config": {"rope_parameters": MULTIMODAL_ROPE},
        "vision_config": TOWER | {"depth": 3, "num_heads": 2, "deepstack_visual_indexes": []},
    },
}


def build(folder, architecture):
    config = CONFIGS.get(architecture, {})
    if "text_config" not in config:
        return tiny.build(folder, architecture, **config)
    text = {"text_config": tiny.SHAPE | config["text_config"], "tie_word_embeddings": False}
    config = AutoConfig.for_model(architecture, **config | text)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder


def stock(folder):
    config = AutoConfig.from_pretrained(folder)
    return model_class(config).from_pretrained(folder, attn_implementation="eager")


def test_the_table_is_found():
    assert set(CONFIGS) < {architecture for architecture, _ in TABLE}


@pytest.mark.parametrize(("architecture", "runner"), TABLE)
def test_a_family_runs_as_the_table_says(tmp_path, caplog, architecture, runner):
    with loaded(build(tmp_path, architecture)) as engine:
        taps = every_tap(engine)
        replies = run(engine, *(Request(prompt(length), 4, taps=taps) for length in (3, 20)))
    assert engine.model.runner == runner
    assert len(engine.model.layers()) == 3
    assert any("runs unbatched" in each for each in warnings(caplog)) == (runner == "stock")
    for reply in replies:
        assert_as_transformers(reply, stock(tmp_path))


def test_long_rope_reads_its_history_again_at_the_switch(tmp_path):
    """Each token is what a pass over just the tokens before it would give."""
    with loaded(build(tmp_path, "phi3")) as engine:
        (reply,) = run(engine, Request(prompt(13), 7))
    model, tokens = stock(tmp_path), reply.request.prompt + reply.ids
    assert len(reply.ids) == 7
    for length, token in enumerate(reply.tokens, 13):
        logits = model(torch.tensor([tokens[:length]])).logits[0, -1]
        assert token.logit == pytest.approx(logits[token.id].item(), abs=1e-4)


def test_long_rope_is_batched_up_to_its_switch(tmp_path):
    with loaded(build(tmp_path, "phi3"), max_model_len=16) as engine:
        assert engine.model.runner == "packed"
