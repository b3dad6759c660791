"""The Llama-like models, whose layers our own runners compute, and how those layers differ."""

from dataclasses import dataclass
from typing import Any

FAMILY = frozenset({"llama", "mistral", "qwen2", "qwen3", "smollm3", "olmo2"})


def in_family(config: Any) -> bool:
    return config.model_type in FAMILY and config.hidden_act == "silu"


@dataclass(frozen=True)
class Anatomy:
    """One stock layer's RMS norms, each None where it has none, and whether it uses RoPE."""

    before_attention: Any
    after_attention: Any
    before_mlp: Any
    after_mlp: Any
    query_norm: Any  # Of each head in Qwen3, and of all heads together in OLMo-2.
    key_norm: Any
    rotates: bool


def anatomy(layer: Any) -> Anatomy:
    attention, middle = layer.self_attn, layer.post_attention_layernorm
    normed_first = hasattr(layer, "input_layernorm")
    return Anatomy(
        before_attention=layer.input_layernorm if normed_first else None,
        after_attention=None if normed_first else middle,
        before_mlp=middle if normed_first else None,
        after_mlp=None if normed_first else layer.post_feedforward_layernorm,
        query_norm=getattr(attention, "q_norm", None),
        key_norm=getattr(attention, "k_norm", None),
        rotates=bool(getattr(attention, "use_rope", True)),
    )
