"""Turns a checkpoint into a running engine, sized to the memory at hand."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import torch

from app.engine.architecture import default_sampling, layer_paths, own_context, stop_tokens
from app.engine.interface import Checkpoint, Model, TapKind
from app.engine.load_errors import explained
from app.engine.local.devices import free_memory, torch_dtype
from app.engine.local.engine import LocalEngine
from app.engine.local.guidance import Guidance
from app.engine.local.runners.choosing import build_runner
from app.engine.local.runners.eager import Runner
from app.engine.local.scheduler import Limits
from app.engine.local.sizing import MemoryPlan, plan_memory, token_bytes_of

logger = logging.getLogger(__name__)

ATTENTION_COST = 1.4  # Of a multiplication in attention, against one by a weight.
LONGEST_STALL = 0.5  # Seconds.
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
    generation = runner.model.generation_config
    stops = stop_tokens(generation, checkpoint.tokenizer)
    vocabulary = checkpoint.config.get_text_config().vocab_size
    # Before the KV cache, so that what it takes only for a moment does not add to the peak.
    guidance = Guidance(checkpoint.tokenizer, vocabulary, stops)
    plan = _plan(checkpoint, runner, context)
    if runner.cache:
        with explained(settings), torch.inference_mode():
            runner.cache.resize(plan.kv_cache_tokens)
    elif not settings.runner:
        logger.warning(
            "%s runs unbatched here: requests take turns, and share no prefix. More clients will "
            "not get more tokens a second. Try --engine vllm; docs/performance.md lists the models "
            "that batch here.",
            checkpoint.name,
        )

    drafting_batch = 8 if checkpoint.device == "cpu" else 2  # Each draft splits attention.
    limits = Limits(
        kv_cache_tokens=plan.kv_cache_tokens,
        context=plan.context,
        vocabulary=vocabulary,
        max_running=plan.max_running,
        max_waiting=settings.max_waiting,
        prefill_tokens=plan.prefill_tokens if runner.cache else plan.kv_cache_tokens,
        longest_stall=LONGEST_STALL if runner.cache and not settings.prefill_tokens else 0,
        attention_span=_attention_span(checkpoint) if runner.cache else math.inf,
        drafting_batch=drafting_batch if settings.drafting and runner.cache else 0,
        share_prefixes=runner.cache is not None,
    )
    taps = {kind: layer_paths(runner.model, kind) for kind in get_args(TapKind)}
    model = Model(checkpoint, name, limits.context, default_sampling(generation), taps)
    return LocalEngine(model, runner, guidance, limits, stops)


def context_length(checkpoint: Checkpoint) -> int:
    """The context asked for, before memory has its say."""
    own = own_context(checkpoint)
    return checkpoint.settings.max_model_len or own or UNSTATED_CONTEXT


def _attention_span(checkpoint: Checkpoint) -> float:
    """A token takes a product for each parameter, and in each layer two for each earlier token."""
    config = checkpoint.config.get_text_config()
    per_earlier_token = 2 * config.num_hidden_layers * config.hidden_size
    return float(checkpoint.parameters / (ATTENTION_COST * per_earlier_token))


def _plan(checkpoint: Checkpoint, runner: Runner, context: int) -> MemoryPlan:
    """From what is free now that the runner has its weights."""
    settings, config = checkpoint.settings, checkpoint.config.get_text_config()
    if runner.cache:
        token_bytes = runner.cache.bytes_per_token
    else:
        token_bytes = token_bytes_of(config, torch_dtype(checkpoint).itemsize)
    cards = {weight.device for weight in runner.model.parameters() if weight.is_cuda}
    devices = cards or {torch.device(checkpoint.device)}
    free = [free_memory(device, settings.gpu_memory_utilization) for device in devices]
    return plan_memory(settings, config, context, token_bytes, free, checkpoint.device)
