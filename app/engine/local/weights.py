"""Loads a checkpoint's weights as the settings ask, into transformers' own modules."""

import logging
from typing import Any

import torch
from transformers import BitsAndBytesConfig, PreTrainedModel
from transformers.quantizers.auto import AutoHfQuantizer

from app.engine.architecture import model_class, quantization_of
from app.engine.interface import Checkpoint
from app.engine.load_errors import LESS_MEMORY, explained
from app.engine.local.devices import free_memory, torch_dtype
from app.errors import UserError

QUANTIZED_BYTES = {"int8": 33 / 32, "8bit": 1, "4bit": 0.5}  # Of a weight.


def require_known_quantization(config: Any, quantized_type: str | None) -> None:
    """transformers would load the stored numbers without their scales, and only warn."""
    if scheme := quantization_of(config):
        method = scheme.get("quant_method", "an unnamed method")
        named = "quant_method" in scheme or scheme.get("load_in_4bit") or scheme.get("load_in_8bit")
        if named and AutoHfQuantizer.supports_quant_method(scheme):
            return
        how = f"quantised by {method}"
    elif quantized_type:
        how = f"stored as {quantized_type} by a method that its config.json does not name"
    else:
        return
    raise ValueError(
        f"its weights are {how}, which transformers does not apply, so its replies would be "
        "nonsense. Use the unquantised model, with --quantize if memory is short."
    )


def load_weights(checkpoint: Checkpoint, *, as_stored: bool = False) -> PreTrainedModel:
    """`as_stored` leaves them on the host and in their files' type, so mapped and not yet read."""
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
    # In 8 bits, which a checkpoint may come in, it warns of a cast to float16 at every product.
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)
    if getattr(checkpoint.config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # transformers' default would drop the cap.
    with explained(settings):
        loaded: Any = model_class(checkpoint.config).from_pretrained(
            settings.model,
            dtype="auto" if as_stored else torch_dtype(checkpoint),
            device_map="cpu" if as_stored else settings.device_map or checkpoint.device,
            output_loading_info=True,
            **options,
        )
        model: PreTrainedModel = loaded[0]
        if missing := sorted(loaded[1]["missing_keys"]):  # transformers fills them at random.
            raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}.")
    model.eval().requires_grad_(False)
    return model


def load_piecemeal(checkpoint: Checkpoint) -> PreTrainedModel:
    """Gives each weight its own allocation on the device, for a runner that replaces weights.

    transformers makes one for them all, and none of that goes back while any of it is in use.
    """
    model = load_weights(checkpoint, as_stored=True)
    with explained(checkpoint.settings):
        for weight in model.parameters():
            weight.data = weight.data.to(checkpoint.device, torch_dtype(checkpoint))
        for buffer in model.buffers():  # RoPE's frequencies, which stay in float32.
            buffer.data = buffer.data.to(checkpoint.device)
    return model


def _require_memory(checkpoint: Checkpoint) -> None:
    settings = checkpoint.settings
    width = QUANTIZED_BYTES.get(checkpoint.precision) or torch_dtype(checkpoint).itemsize
    if quantization_of(checkpoint.config):
        width = 1  # Its files hold bytes, or words, of packed weights.
    needed, free = checkpoint.parameters * width, free_memory(torch.device(checkpoint.device))
    if needed > free and not settings.device_map:
        raise UserError(
            f"{settings.model} needs {needed / 1e9:.1f} GB at {checkpoint.precision}, and "
            f"{checkpoint.device} has {free / 1e9:.1f} GB free. {LESS_MEMORY}"
        )
