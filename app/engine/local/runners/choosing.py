"""Picks the fastest runner that agrees with the stock model. Slow is acceptable; wrong is not."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from app.engine.interface import Checkpoint, Request
from app.engine.load_errors import explained
from app.engine.local.devices import torch_dtype
from app.engine.local.runners.eager import PackedRunner, Runner, StockRunner
from app.engine.local.runners.fusion import can_fuse, fuse
from app.engine.local.runners.native import library
from app.engine.local.runners.native.runner import NativeRunner
from app.engine.local.runners.prepacking import can_prepack, prepack
from app.engine.local.sequence import Feed, Sequence
from app.engine.local.weights import load_weights
from app.errors import UserError

logger = logging.getLogger(__name__)

_TEXTS = ("The quick brown fox jumps over the lazy dog.", "One, two, three, four, five, six, seven")
_LENGTH = 8


def build_runner(checkpoint: Checkpoint, context: int) -> tuple[str, Runner]:
    """Each attempt changes the model in place, so each starts from freshly loaded weights."""
    texts = [tuple(checkpoint.tokenizer.encode(text * 2)[:_LENGTH]) for text in _TEXTS]
    expected = None
    for name, prepacked in _attempts(checkpoint, context):
        model = load_weights(checkpoint)
        with torch.inference_mode():
            if expected is None:
                expected = _stock_logits(checkpoint, model, texts)
            try:
                runner = _convert(model, name, prepacked)
                error = _relative_error(_logits_in_steps(runner, texts), expected)
                if error <= (1e-3 if checkpoint.precision == "float32" else 0.15):
                    logger.info("The %s runner agrees with transformers to %.2g.", name, error)
                    return name, runner
                logger.info("The %s runner is off by %.2g on this model.", name, error)
            except Exception as failure:
                logger.info("The %s runner does not fit this model: %r", name, failure)
        model = runner = None  # type: ignore[assignment]  # Frees the weights before the next load.
    where = f"{checkpoint.name} at {checkpoint.precision} on {checkpoint.device}"
    if asked := checkpoint.settings.runner:
        raise UserError(f"The {asked} runner cannot run {where}. Leave --runner out.")
    raise UserError(f"The output of {where} is not stable. Try --dtype float32, unquantised.")


def _stock_logits(
    checkpoint: Checkpoint, model: PreTrainedModel, texts: list[tuple[int, ...]]
) -> torch.Tensor:
    with explained(checkpoint.settings):
        inputs = torch.tensor(texts, device=model.device).split(1)
        return torch.cat([model(input_ids=ids).logits[0, :-1] for ids in inputs]).float()


def _attempts(checkpoint: Checkpoint, context: int) -> Iterator[tuple[str, bool]]:
    settings = checkpoint.settings
    on_cpu = checkpoint.device == "cpu" and not settings.device_map
    names = ["stock", "uncached"]
    if not settings.device_map and _can_pack(checkpoint.config.get_text_config(), context):
        quantized = settings.quantize or hasattr(checkpoint.config, "quantization_config")
        names.insert(0, "packed")
        if can_fuse(checkpoint.config) and not quantized:
            names.insert(0, "fused")
        bfloat16 = checkpoint.dtype == "bfloat16"
        if on_cpu and bfloat16 and library.can_run(settings, checkpoint.config):
            names.insert(0, "native")
    for name in names:
        if settings.runner in (None, name):
            if (
                on_cpu
                and name not in ("native", "uncached")
                and can_prepack(torch_dtype(checkpoint))
            ):
                yield name, True  # Fails for a model that reads a product's weight directly.
            yield name, False


def _can_pack(config: Any, context: int) -> bool:
    """Rules out what a short comparison would not show."""
    if set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        return False
    # These rotations change with the largest position in a pass, which may be another request's.
    rope = getattr(config, "rope_parameters", None) or {}
    for part in [part for part in rope.values() if isinstance(part, dict)] or [rope]:
        if part.get("rope_type") in ("dynamic", "longrope"):
            trained = part.get("original_max_position_embeddings", config.max_position_embeddings)
            if context > trained:
                return False
    return True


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
        runner = NativeRunner(model, _windows(model.config), 2 * _LENGTH)
    elif name in ("fused", "packed"):
        runner = PackedRunner(model, _windows(model.config.get_text_config()), 2 * _LENGTH)
    else:
        runner = StockRunner(model, use_cache=name == "stock")
    if name == "fused":
        fuse(model)
    if prepacked:
        prepack(model)
    return runner


def _logits_in_steps(runner: Runner, texts: list[tuple[int, ...]]) -> torch.Tensor:
    """Reads the texts as the engine would: side by side, a chunk and then single tokens."""
    rows: dict[Sequence, list[torch.Tensor]] = {}
    for index, text in enumerate(texts):
        sequence = Sequence(Request(text[:1], forced=text[1:]), lambda _: None)
        sequence.slots = np.arange(_LENGTH) + index * _LENGTH
        rows[sequence] = []
    for start, end in ((0, _LENGTH - 3), (_LENGTH - 3, _LENGTH - 2), (_LENGTH - 2, _LENGTH - 1)):
        feeds = [Feed(sequence, start, sequence.tokens[start:end]) for sequence in rows]
        for batch in [feeds] if runner.cache else [[feed] for feed in feeds]:
            for feed, logits in zip(batch, runner.run(batch).logits.chunk(len(batch)), strict=True):
                rows[feed.sequence].append(logits)
    return torch.cat([logits for parts in rows.values() for logits in parts])


def _relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """At the worst position, ignoring a shift of all its logits, which changes no probability."""
    return float(((actual - expected).std(-1) / expected.std(-1)).max())
