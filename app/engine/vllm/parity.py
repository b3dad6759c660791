"""The check at loading: are the activations that vLLM sends the ones that transformers computes?"""

import logging
import queue
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch

from app.engine.architecture import model_class, quantization_of
from app.engine.interface import Activations, Checkpoint, Engine, Request, Update
from app.engine.load_errors import explained
from app.errors import UserError

logger = logging.getLogger(__name__)

TOLERANCE = 0.25  # Relative. It leaves room for 8-bit weights. A neighbouring token is off by 0.8.
TIE = 0.01
_TEXTS = ("The quick brown fox jumps over the lazy dog.", "One, two, three, four, five, six, seven")
_PROMPT, _REPLY = 8, 4


def require_parity(engine: Engine, taps: Sequence[str]) -> float:
    """Decodes two texts side by side, and returns the worst tap's mean relative error."""
    checkpoint, layers = engine.model.checkpoint, engine.model.layers()
    prompts = [tuple(checkpoint.tokenizer.encode(text * 2)[:_PROMPT]) for text in _TEXTS]
    prompts = prompts[: checkpoint.settings.max_waiting]
    asked = partial(Request, taps=tuple(taps), prompt_captures=_PROMPT)
    texts, actual = _run(engine, [asked(prompt, _REPLY) for prompt in prompts])
    if obstacle := _obstacle(checkpoint):
        logger.warning(
            "vLLM's activations are checked against its own prefill only, since %s.", obstacle
        )
        _, again = _run(engine, [asked(t[:_PROMPT], forced=t[_PROMPT:]) for t in texts])
        source, expected = "its own prefill", dict(zip(taps, again.swapaxes(0, 1), strict=True))
    else:
        source, expected = "transformers", _reference(checkpoint, texts, layers)

    worst = 0.0
    for tap, rows in zip(taps, actual.swapaxes(0, 1), strict=True):
        errors = {layer: _error(rows, reference) for layer, reference in expected.items()}
        closest = min(errors, key=errors.__getitem__)  # Deep layers differ by less than TOLERANCE.
        nearer = f", and are nearer to {closest}" if errors[closest] < errors[tap] - TIE else ""
        if nearer or not errors[tap] <= TOLERANCE:
            raise UserError(
                f"vLLM's activations at {tap} differ from {source} by {errors[tap]:.2g}{nearer}, "
                "so a probe would misread them. Use fewer --vllm-args, or --engine local."
            )
        worst = max(worst, errors[tap])
    return worst


def _run(engine: Engine, requests: list[Request]) -> tuple[list[tuple[int, ...]], Activations]:
    """Each prompt with its reply, and [tokens, taps, hidden] of all but their first tokens.

    A first token's outputs are what is left when massive activations cancel.
    """
    heard: list[queue.SimpleQueue[Update]] = [queue.SimpleQueue() for _ in requests]
    engine.submit(zip(requests, (updates.put for updates in heard), strict=True))
    texts, rows = [], []
    for request, updates in zip(requests, heard, strict=True):
        text, update = request.prompt, Update()
        while not update.finish:
            if (update := updates.get()).error:
                raise UserError(f"vLLM failed its first request: {update.error}") from update.error
            if update.prompt_activations is not None:
                rows += list(update.prompt_activations[1:])
            rows += [token.activations for token in update.tokens]
            text += tuple(token.id for token in update.tokens)
        texts.append(text)
    return texts, np.stack(rows)


def _obstacle(checkpoint: Checkpoint) -> str | None:
    if quantization_of(checkpoint.config):
        return "transformers would need a GPU for a quantised checkpoint"
    if 2 * checkpoint.parameters > psutil.virtual_memory().available:
        return "the model does not fit in the host's memory"
    return None


@torch.inference_mode()
def _reference(
    checkpoint: Checkpoint, texts: list[tuple[int, ...]], layers: Sequence[str]
) -> dict[str, Activations]:
    """One pass on the host, with the weights mapped from their files in their own type."""
    settings, longest = checkpoint.settings, max(map(len, texts))
    outputs = {}

    def keep(layer: str, _module: Any, _inputs: Any, output: Any) -> None:
        states = output[0] if isinstance(output, tuple | list) else output
        own = [rows[1 : len(text)] for rows, text in zip(states, texts, strict=True)]
        outputs[layer] = torch.cat(own).float().numpy()

    with explained(settings):
        model = model_class(checkpoint.config).from_pretrained(
            settings.model, dtype="auto", device_map="cpu", **settings.source
        )
        for layer in layers:
            model.get_submodule(layer).register_forward_hook(partial(keep, layer))
        model(input_ids=torch.tensor([text + (0,) * (longest - len(text)) for text in texts]))
    return outputs


def _error(actual: Activations, expected: Activations) -> float:
    sizes = np.maximum(np.linalg.norm(expected, axis=-1), 1e-6)
    return float((np.linalg.norm(actual - expected, axis=-1) / sizes).mean())
