"""Turns a checkpoint into a running engine, sized to the memory at hand."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args

import torch

from app.engine.interface import Checkpoint, Model, Sampling, TapKind
from app.engine.load_errors import explained
from app.engine.local.devices import free_memory, torch_dtype
from app.engine.local.engine import LocalEngine
from app.engine.local.runners.choosing import build_runner
from app.engine.local.runners.eager import Runner
from app.engine.local.runners.taps import layer_paths
from app.engine.local.scheduler import Limits
from app.errors import UserError

logger = logging.getLogger(__name__)

CPU_CACHE_TOKENS = 16_384  # More would only queue work behind a few cores.
CUDA_HEADROOM = 1 << 30  # Bytes kept back for a step, beside its logits and masks.
ATTENTION_COST = 1.4  # Of a multiplication in attention, against one by a weight.
LONGEST_STALL = 0.5  # Seconds.
SHORTEST_CONTEXT = 64
UNSTATED_CONTEXT = 8192  # For a model without positions, such as a state-space model.


def load_local_engine(checkpoint: Checkpoint) -> LocalEngine:
    """Loads on a thread that then ends, and takes its OpenMP team with it.

    With a second team in the process, even an idle one, OpenMP counts more threads than cores and
    sleeps at every barrier, which doubles the time of a decoding step.
    """
    with ThreadPoolExecutor(1, "loading") as pool:
        return pool.submit(_load, checkpoint).result()


def _load(checkpoint: Checkpoint) -> LocalEngine:
    settings = checkpoint.settings
    context = context_length(checkpoint)
    name, runner = build_runner(checkpoint, context)
    tokens = _cache_tokens(checkpoint, runner, context)
    if runner.cache:
        with explained(settings), torch.inference_mode():
            runner.cache.resize(tokens)

    drafting_batch = 8 if checkpoint.device == "cpu" else 2  # Each draft splits attention.
    limits = Limits(
        kv_cache_tokens=tokens,
        context=min(context, tokens),
        vocabulary=checkpoint.config.get_text_config().vocab_size,
        max_running=settings.max_running,
        max_waiting=settings.max_waiting,
        prefill_tokens=_prefill_tokens(checkpoint) if runner.cache else tokens,
        longest_stall=LONGEST_STALL if runner.cache and not settings.prefill_tokens else 0,
        attention_span=_attention_span(checkpoint) if runner.cache else math.inf,
        drafting_batch=drafting_batch if settings.drafting and runner.cache else 0,
        share_prefixes=runner.cache is not None,
    )
    generation = runner.model.generation_config
    taps = {kind: layer_paths(runner.model, kind) for kind in get_args(TapKind)}
    model = Model(checkpoint, name, limits.context, _default_sampling(generation), taps)
    return LocalEngine(model, runner, limits, _stop_tokens(generation, checkpoint.tokenizer))


def context_length(checkpoint: Checkpoint) -> int:
    """The context asked for, before memory has its say."""
    asked = checkpoint.settings.max_model_len
    own = getattr(checkpoint.config.get_text_config(), "max_position_embeddings", None)
    if asked and own and asked > own:
        raise UserError(f"--max-model-len {asked} is more than {checkpoint.name}'s own {own}.")
    return asked or own or UNSTATED_CONTEXT


def _prefill_tokens(checkpoint: Checkpoint) -> int:
    return checkpoint.settings.prefill_tokens or (128 if checkpoint.device == "cpu" else 1024)


def _attention_span(checkpoint: Checkpoint) -> float:
    """A token takes a product for each parameter, and in each layer two for each earlier token."""
    config = checkpoint.config.get_text_config()
    per_earlier_token = 2 * config.num_hidden_layers * config.hidden_size
    return float(checkpoint.parameters / (ATTENTION_COST * per_earlier_token))


def _cache_tokens(checkpoint: Checkpoint, runner: Runner, context: int) -> int:
    settings = checkpoint.settings
    room = max(_cache_bytes(checkpoint, runner, context) // _token_bytes(checkpoint, runner), 0)
    if asked := settings.kv_cache_tokens:
        if asked > room:
            raise UserError(f"--kv-cache-tokens {asked} does not fit: memory has room for {room}.")
        if asked < (settings.max_model_len or 0):
            raise UserError(f"--kv-cache-tokens {asked} is less than --max-model-len {context}.")
        return asked

    if checkpoint.device.startswith("cuda"):
        tokens = min(room, context * settings.max_running)
    else:
        tokens = max(min(room // 2, CPU_CACHE_TOKENS), min(room, settings.max_model_len or 0))
    if tokens < (settings.max_model_len or min(context, SHORTEST_CONTEXT)):
        raise UserError(
            f"Memory has room for a KV cache of {tokens} tokens, too few for a context of "
            f"{context}. Lower --max-model-len, use --quantize 4bit, or on a GPU raise "
            "--gpu-memory-utilization."
        )
    if tokens < context:
        logger.warning(
            "The context is %d of the model's %d tokens. See --max-model-len.", tokens, context
        )
    return tokens


def _token_bytes(checkpoint: Checkpoint, runner: Runner) -> int:
    if runner.cache:
        return runner.cache.bytes_per_token
    config = checkpoint.config.get_text_config()
    heads = getattr(config, "num_attention_heads", None) or 1
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    width = key_heads * (getattr(config, "head_dim", None) or config.hidden_size // heads)
    return int(2 * config.num_hidden_layers * width * torch_dtype(checkpoint).itemsize)


def _cache_bytes(checkpoint: Checkpoint, runner: Runner, context: int) -> int:
    if not checkpoint.device.startswith("cuda"):
        return free_memory(torch.device(checkpoint.device))
    settings, config = checkpoint.settings, checkpoint.config.get_text_config()
    rows = _prefill_tokens(checkpoint) + settings.max_running
    # A row's logits exist in four float32 forms at once, and its mask once for each shared head.
    headroom = CUDA_HEADROOM + rows * 16 * (config.vocab_size + context)
    cards = {p.device for p in runner.model.parameters() if p.is_cuda}
    return sum(
        max(free_memory(card, settings.gpu_memory_utilization) - headroom, 0) for card in cards
    )


def _stop_tokens(generation: Any, tokenizer: Any) -> frozenset[int]:
    listed = generation.eos_token_id
    ids = [*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id]
    return frozenset(token for token in ids if token is not None)


def _default_sampling(generation: Any) -> Sampling:
    temperature = 1.0 if generation.temperature is None else generation.temperature
    return Sampling(
        temperature=temperature if generation.do_sample else 0.0,
        top_p=generation.top_p or 1.0,
        top_k=max(generation.top_k or 0, 0),
        repetition_penalty=generation.repetition_penalty or 1.0,
    )
