"""Picks the fastest runner that agrees with the stock model. Slow is acceptable; wrong is not."""

import logging
from collections.abc import Iterator
from typing import Any

import torch
from transformers import PreTrainedModel

from app.engine.interface import Checkpoint
from app.engine.local.devices import torch_dtype
from app.engine.local.runners import parity
from app.engine.local.runners.eager import PackedRunner, Runner, StockRunner
from app.engine.local.runners.fusion import can_fuse, fuse
from app.engine.local.runners.native import library
from app.engine.local.runners.native.runner import NativeRunner
from app.engine.local.runners.prepacking import can_prepack, prepack
from app.engine.local.weights import load_weights
from app.errors import UserError

logger = logging.getLogger(__name__)


def build_runner(checkpoint: Checkpoint, context: int) -> tuple[str, Runner]:
    """Each attempt changes the model in place, so each starts from freshly loaded weights."""
    tolerance = 1e-3 if checkpoint.precision == "float32" else 0.15
    causes: dict[str, str] = {}  # Why each faster runner was passed over.
    reference = None
    for name, prepacked in _attempts(checkpoint, context, causes):
        model = load_weights(checkpoint)
        with torch.inference_mode():
            reference = reference or parity.Reference(checkpoint, model)
            try:
                runner = _convert(model, name, prepacked)
                worst = reference.compare(runner)
                if worst.error <= tolerance:
                    logger.info("The %s runner %s at most.", name, worst)
                    causes.pop(name, None)
                    if causes:
                        logger.warning("The slower %s runner is used. %s", name, _listed(causes))
                    return name, runner
                causes[name] = str(worst)
            except Exception as failure:
                causes[name] = f"failed with {failure!r}"
        model = runner = None  # type: ignore[assignment]  # Frees the weights before the next load.
    where = f"{checkpoint.name} at {checkpoint.precision} on {checkpoint.device}"
    if asked := checkpoint.settings.runner:
        advice = f"{_listed(causes)} Leave --runner out.".lstrip()
        raise UserError(f"The {asked} runner cannot run {where}. {advice}")
    raise UserError(
        f"The output of {where} is not stable. {_listed(causes)} Try --dtype float32, unquantised."
    )


def _listed(causes: dict[str, str]) -> str:
    return " ".join(f"The {name} runner {cause}." for name, cause in causes.items())


def _attempts(
    checkpoint: Checkpoint, context: int, causes: dict[str, str]
) -> Iterator[tuple[str, bool]]:
    """Each runner to try, and whether with prepacked weights. Those ruled out go in `causes`."""
    settings = checkpoint.settings
    on_cpu = checkpoint.device == "cpu" and not settings.device_map
    for name in _candidates(checkpoint):
        if cause := _obstacle(name, checkpoint.config.get_text_config(), context):
            causes[name] = cause
            continue
        if on_cpu and name not in ("native", "uncached") and can_prepack(torch_dtype(checkpoint)):
            yield name, True  # Fails for a model that reads a product's weight directly.
        yield name, False


def _candidates(checkpoint: Checkpoint) -> list[str]:
    """The runners that are meant for this kind of model and these settings, the fastest first."""
    settings, config = checkpoint.settings, checkpoint.config
    quantized = settings.quantize or hasattr(config, "quantization_config")
    meant = {
        "native": checkpoint.device == "cpu" and library.suits(settings, config),
        "fused": can_fuse(config) and not quantized and not settings.device_map,
        "packed": not settings.device_map,
        "stock": True,
        "uncached": True,
    }
    return [name for name in meant if meant[name] and settings.runner in (None, name)]


def _obstacle(name: str, config: Any, context: int) -> str | None:
    """Rules out what a short comparison would not show."""
    if name in ("stock", "uncached"):
        return None
    kinds = set(getattr(config, "layer_types", None) or ())
    if others := kinds - {"full_attention", "sliding_attention"}:
        return f"cannot batch {min(others)} layers"
    # These rotations change with the largest position in a pass, which may be another request's.
    rope = getattr(config, "rope_parameters", None) or {}
    for part in [part for part in rope.values() if isinstance(part, dict)] or [rope]:
        if part.get("rope_type") in ("dynamic", "longrope"):
            trained = part.get("original_max_position_embeddings", config.max_position_embeddings)
            if context > trained:
                return f"needs --max-model-len {trained} or less, where the rotations are fixed"
    return library.obstacle(config) if name == "native" else None


def _windows(config: Any) -> list[int | None]:
    """From the config, because not every model passes its window to the attention function."""
    window = getattr(config, "sliding_window", None) or None
    if kinds := getattr(config, "layer_types", None):
        return [window if kind == "sliding_attention" else None for kind in kinds]
    used = getattr(config, "use_sliding_window", True)
    return [window if used else None] * int(config.num_hidden_layers)


def _convert(model: PreTrainedModel, name: str, prepacked: bool) -> Runner:
    runner: Runner
    if name == "native":
        runner = NativeRunner(model, _windows(model.config), parity.SLOTS)
    elif name in ("fused", "packed"):
        runner = PackedRunner(model, _windows(model.config.get_text_config()), parity.SLOTS)
    else:
        runner = StockRunner(model, use_cache=name == "stock")
    if name == "fused":
        fuse(model)
    if prepacked:
        prepack(model)
    return runner
