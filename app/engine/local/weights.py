"""Loads a checkpoint's weights as the settings ask, into transformers' own modules."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedModel

from app.engine.interface import Checkpoint
from app.engine.load_errors import LESS_MEMORY, explained
from app.engine.local.devices import free_memory, torch_dtype
from app.errors import UserError

QUANTIZED_BYTES = {"int8": 33 / 32, "8bit": 1, "4bit": 0.5}  # Of a weight.


def load_weights(checkpoint: Checkpoint, *, as_stored: bool = False) -> PreTrainedModel:
    settings = checkpoint.settings
    _require_memory(checkpoint)
    options = settings.source
    if settings.quantize == "4bit":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=torch_dtype(checkpoint),
        )
    elif settings.quantize == "8bit":
        options["quantization_config"] = BitsAndBytesConfig(load_in_8bit=True)
    if getattr(checkpoint.config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # transformers' default would drop the cap.
    with explained(settings):
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            settings.model,
            dtype="auto" if as_stored else torch_dtype(checkpoint),
            device_map=settings.device_map or checkpoint.device,
            output_loading_info=True,
            **options,
        )
        model: PreTrainedModel = loaded[0]
        if missing := sorted(loaded[1]["missing_keys"]):  # transformers fills them at random.
            raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}.")
    model.eval().requires_grad_(False)
    return model


def _require_memory(checkpoint: Checkpoint) -> None:
    settings = checkpoint.settings
    width = QUANTIZED_BYTES.get(checkpoint.precision) or torch_dtype(checkpoint).itemsize
    if hasattr(checkpoint.config, "quantization_config"):
        width = 1  # Its files hold bytes, or words, of packed weights.
    needed, free = checkpoint.parameters * width, free_memory(torch.device(checkpoint.device))
    if needed > free and not settings.device_map:
        raise UserError(
            f"{settings.model} needs {needed / 1e9:.1f} GB at {checkpoint.precision}, and "
            f"{checkpoint.device} has {free / 1e9:.1f} GB free. {LESS_MEMORY}"
        )
