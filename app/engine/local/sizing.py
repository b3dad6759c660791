"""Shares the memory that the weights leave between the KV cache and a step's work. No tensors."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from app.engine.settings import EngineSettings
from app.errors import UserError

logger = logging.getLogger(__name__)

CPU_PREFILL_TOKENS, GPU_PREFILL_TOKENS = 128, 1024
CPU_CACHE_TOKENS = 16_384  # More would only queue work behind a few cores.
USEFUL_CONTEXT = 8192  # Steps are made smaller to reach it, unless another was asked for.
SHORTEST_CONTEXT = 64
SHRINKINGS = (1, 2, 4, 8)

# Bytes that a step takes on a card.
FIXED_BYTES = 512 << 20  # Hidden states, libraries' workspaces, and one dequantised matrix.
LOGIT_BYTES = 16  # A logit exists in four float32 forms at once,
SAMPLED_LOGIT_BYTES = 32  # and in eight more where it is penalised, ranked and sampled.
MASK_BYTES = 8  # For a query and a key, before the mask is repeated for each head that shares it.


@dataclass(frozen=True)
class MemoryPlan:
    kv_cache_tokens: int
    context: int
    max_running: int
    prefill_tokens: int


def plan_memory(
    settings: EngineSettings,
    config: Any,
    context: int,
    token_bytes: int,
    free: list[int],
    device: str,
) -> MemoryPlan:
    """`free` has the bytes of each card that holds weights, or else of the host."""
    prefill = settings.prefill_tokens or (
        CPU_PREFILL_TOKENS if device == "cpu" else GPU_PREFILL_TOKENS
    )
    plan = MemoryPlan(0, context, settings.max_running, prefill)
    if device.startswith("cuda"):
        plan, room = _steps_that_leave_room(plan, settings, config, token_bytes, free)
        tokens = min(room, context * plan.max_running)
    else:
        room = max(sum(free) // token_bytes, 0)
        tokens = max(min(room // 2, CPU_CACHE_TOKENS), min(room, settings.max_model_len or 0))

    if asked := settings.kv_cache_tokens:
        if asked > room:
            raise UserError(f"--kv-cache-tokens {asked} does not fit: memory has room for {room}.")
        if asked < (settings.max_model_len or 0):
            raise UserError(f"--kv-cache-tokens {asked} is less than --max-model-len {context}.")
    elif tokens < (settings.max_model_len or min(context, SHORTEST_CONTEXT)):
        raise UserError(
            f"Memory has room for a KV cache of {tokens} tokens, too few for a context of "
            f"{context}. Lower --max-model-len, use --quantize, or on a GPU raise "
            "--gpu-memory-utilization."
        )
    elif tokens < context:
        logger.warning(
            "The context is %d of the model's %d tokens. See --max-model-len.", tokens, context
        )
    if (plan.max_running, plan.prefill_tokens) != (settings.max_running, prefill):
        logger.warning(
            "To leave memory for the KV cache, a step takes %d requests and %d prompt tokens.",
            plan.max_running,
            plan.prefill_tokens,
        )
    return replace(plan, kv_cache_tokens=asked or tokens, context=min(context, asked or tokens))


def token_bytes_of(config: Any, itemsize: int) -> int:
    """One token's keys and values, for a runner with no cache of ours to measure."""
    heads, key_heads = _heads(config)
    width = key_heads * (getattr(config, "head_dim", None) or config.hidden_size // heads)
    return int(2 * config.num_hidden_layers * width * itemsize)


def _steps_that_leave_room(
    largest: MemoryPlan, settings: EngineSettings, config: Any, token_bytes: int, free: list[int]
) -> tuple[MemoryPlan, int]:
    """The largest steps that leave the tokens wanted, or else the smallest, and what they leave."""
    wanted = (
        settings.kv_cache_tokens or settings.max_model_len or min(largest.context, USEFUL_CONTEXT)
    )
    for shrinking in SHRINKINGS:
        plan = replace(
            largest,
            max_running=max(largest.max_running // shrinking, 1),
            prefill_tokens=settings.prefill_tokens or largest.prefill_tokens // shrinking,
        )
        if (room := _room_on_cards(plan, config, token_bytes, free)) >= wanted:
            break
    return plan, room


def _room_on_cards(plan: MemoryPlan, config: Any, token_bytes: int, free: list[int]) -> int:
    """In tokens. Reading a given text makes logits for every token of a step."""
    logit_bytes = LOGIT_BYTES * (plan.prefill_tokens + plan.max_running)
    step = FIXED_BYTES + config.vocab_size * (logit_bytes + SAMPLED_LOGIT_BYTES * plan.max_running)
    spare = sum(max(card - step, 0) for card in free)
    # For each token of the longest sequence: a column of the mask, and one layer's gathered copy.
    heads, key_heads = _heads(config)
    attended = plan.prefill_tokens * (MASK_BYTES + 2 * heads // key_heads)
    attended += token_bytes // config.num_hidden_layers
    longest = min(spare // (token_bytes + attended), plan.context)
    return int((spare - longest * attended) // token_bytes)


def _heads(config: Any) -> tuple[int, int]:
    heads = getattr(config, "num_attention_heads", None) or 1
    return heads, getattr(config, "num_key_value_heads", None) or heads
