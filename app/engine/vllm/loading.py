"""Turns a checkpoint into a running vLLM, whose activations have been checked."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial

import torch
from transformers import GenerationConfig

from app.engine.architecture import default_sampling, layer_paths, model_class, stop_tokens
from app.engine.interface import Checkpoint, Model
from app.engine.load_errors import explained
from app.engine.vllm import arguments
from app.engine.vllm.engine import Client, VllmEngine
from app.engine.vllm.parity import require_parity
from app.errors import UserError

logger = logging.getLogger(__name__)

Start = Callable[[Checkpoint, Sequence[int], Collection[int]], Client]


def load_vllm_engine(checkpoint: Checkpoint, taps: Sequence[str] | None) -> VllmEngine:
    release = arguments.installed_release()
    arguments.keep_private()
    from app.engine.vllm.client import VllmClient

    logger.info("Starting vLLM %s, which can take minutes.", release)
    return start_engine(checkpoint, taps, VllmClient, f"vllm {release}")


def start_engine(
    checkpoint: Checkpoint, taps: Sequence[str] | None, start: Start, runner: str
) -> VllmEngine:
    """vLLM compiles the taps into its graph, so they are fixed here. None: every layer."""
    residual = _residual_taps(checkpoint)
    if others := [tap for tap in taps or () if tap not in residual]:
        raise UserError(
            f"The probe reads {others[0]}, and vLLM gives only each layer's residual stream. Use "
            "--engine local, or train with --tap residual."
        )
    layers = {tap: number for number, tap in enumerate(residual) if not taps or tap in taps}
    generation = _generation_config(checkpoint)
    model = Model(
        checkpoint,
        runner,
        context=0,  # vLLM says what it is.
        default_sampling=default_sampling(generation),
        taps={"residual": residual, "mlp": (), "attention": ()},
        fixed_taps=tuple(layers),
    )
    stops = stop_tokens(generation, checkpoint.tokenizer)
    engine = VllmEngine(model, layers, partial(start, checkpoint, list(layers.values()), stops))
    try:
        error = require_parity(engine, list(layers))
    except BaseException:
        engine.close()
        raise
    logger.info("vLLM's activations passed their check, with an error of %.2g.", error)
    return engine


def _residual_taps(checkpoint: Checkpoint) -> tuple[str, ...]:
    """Named as in transformers, from a model that has no weights."""
    settings = checkpoint.settings
    with explained(settings), torch.device("meta"):
        shape = model_class(checkpoint.config).from_config(
            checkpoint.config, trust_remote_code=settings.trust_remote_code
        )
    return layer_paths(shape, "residual")


def _generation_config(checkpoint: Checkpoint) -> GenerationConfig:
    settings = checkpoint.settings
    try:
        return GenerationConfig.from_pretrained(
            settings.model, revision=settings.revision or "main"
        )
    except OSError:
        return GenerationConfig.from_model_config(checkpoint.config)
