"""The plan of a card's memory, for the configurations of 8B models. It needs no card."""

import pytest
import torch
from engine.harness import warnings
from transformers import AutoConfig, AutoModelForCausalLM

from app.engine.local.sizing import plan_memory, token_bytes_of
from app.engine.settings import EngineSettings
from app.errors import UserError

SHAPE = {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
FIELDS = ("num_hidden_layers", "intermediate_size", "vocab_size", "max_position_embeddings")
MODELS = {
    "llama": (32, 14336, 128256, 131072),  # Llama-3.1-8B
    "mistral": (32, 14336, 32768, 32768),  # Mistral-7B-v0.3
    "qwen3": (36, 12288, 151936, 40960),  # Qwen3-8B
}
CARDS = {16: 15360 << 20, 24: 23034 << 20, 80: 81559 << 20}  # Of a T4, an L4 and an H100.
BYTES = {None: 2, "8bit": 1, "4bit": 0.5625}  # Of a layer's weight. Embeddings keep two.


def planned(architecture, card, **settings):
    """The plan, and the bytes that it leaves for a step."""
    fields = dict(zip(FIELDS, MODELS[architecture], strict=True))
    config, settings = (
        AutoConfig.for_model(architecture, **SHAPE, **fields),
        EngineSettings(**settings),
    )
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    in_layers = sum(weight.numel() for weight in model.model.layers.parameters())
    weights = BYTES[settings.quantize] * in_layers + 2 * (model.num_parameters() - in_layers)
    free = int(settings.gpu_memory_utilization * CARDS[card] - weights)
    context, token_bytes = (
        settings.max_model_len or config.max_position_embeddings,
        token_bytes_of(config, 2),
    )
    plan = plan_memory(settings, config, context, token_bytes, [free], "cuda:0")
    return plan, free - plan.kv_cache_tokens * token_bytes


@pytest.mark.parametrize("architecture", MODELS)
@pytest.mark.parametrize(("card", "quantize"), [(16, "4bit"), (16, "8bit"), (24, None), (80, None)])
def test_an_8b_model_gets_a_useful_context_and_room_for_a_step(architecture, card, quantize):
    plan, left = planned(architecture, card, quantize=quantize)
    *_, vocabulary, context = MODELS[architecture]
    assert plan.kv_cache_tokens >= plan.context >= (context if card == 80 else 8192)
    assert (plan.max_running, plan.prefill_tokens) == (64, 1024)
    assert 16 * vocabulary * 1088 + 8 * plan.context * 1024 < left < 6 << 30


def test_a_shorter_context_is_announced(caplog):
    plan, _ = planned("llama", 24)
    assert warnings(caplog) == [
        f"The context is {plan.context} of the model's 131072 tokens. See --max-model-len."
    ]


@pytest.mark.parametrize(
    ("settings", "context"),
    [({"max_model_len": 32768}, 32768), ({"gpu_memory_utilization": 0.72}, 2048)],
)
def test_steps_shrink_with_a_warning_before_anything_is_refused(caplog, settings, context):
    plan, left = planned("llama", 24, **settings)
    assert plan.context >= context
    assert left > 16 * 128256 * (plan.prefill_tokens + plan.max_running)
    assert plan.max_running < 64
    assert f"takes {plan.max_running} requests and {plan.prefill_tokens}" in warnings(caplog)[-1]


@pytest.mark.parametrize(
    ("card", "settings"),
    [(16, {}), (24, {"max_model_len": 131072}), (24, {"kv_cache_tokens": 10**5})],
)
def test_what_no_plan_fits_is_refused(card, settings):
    with pytest.raises(UserError, match="has room for"):
        planned("llama", card, **settings)
