"""A stock model that holds none of its matrices, and maps each from its file while it is used.

It computes in float32. The native runner is checked against it and packed from it, so that
loading never holds two copies of the weights.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors import safe_open
from torch import nn
from torch.nn.functional import linear
from transformers import PreTrainedModel

from app.engine.files import weight_files
from app.engine.interface import Checkpoint
from app.engine.local.weights import load_weights

ROWS_AT_ONCE = 128  # As float32 they stay in the CPU's cache.


def load_on_demand(checkpoint: Checkpoint) -> PreTrainedModel:
    """A matrix that no safetensors file has under the model's own name for it stays in memory."""
    model = load_weights(checkpoint, as_stored=True)
    files = [file for file in weight_files(checkpoint.settings) if file.suffix == ".safetensors"]
    file_of = {name: file for file in files for name in _names(file)}
    sources: dict[int, Callable[[], torch.Tensor]] = {
        # By identity, since tied weights are stored under only one of their names.
        id(weight): partial(_mapped, file_of[name], name)
        for name, weight in model.named_parameters(remove_duplicate=False)
        if name in file_of
    }
    for path, module in list(model.named_modules()):
        if isinstance(module, nn.Linear | nn.Embedding):
            source = sources.setdefault(id(module.weight), module.weight.detach)
            kind = _Product if isinstance(module, nn.Linear) else _Lookup
            model.set_submodule(path, kind(source, getattr(module, "bias", None)))
    model.float()
    return model


def release_matrices(model: PreTrainedModel) -> None:
    """Leaves the model its shape, which names its taps."""
    for module in model.modules():
        if isinstance(module, _Matrix):
            del module.source


class _Matrix(nn.Module):
    def __init__(self, source: Callable[[], torch.Tensor], bias: nn.Parameter | None) -> None:
        super().__init__()
        self.source, self.bias = source, bias


class _Product(_Matrix):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        parts = [linear(inputs, rows.float()) for rows in self.source().split(ROWS_AT_ONCE)]
        return torch.cat(parts, dim=-1) + (0 if self.bias is None else self.bias)


class _Lookup(_Matrix):
    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.source()[ids].float()


def _mapped(file: Path, name: str) -> torch.Tensor:
    with safe_open(file, "pt") as opened:
        weight: torch.Tensor = opened.get_tensor(name)
    return weight


def _names(file: Path) -> list[str]:
    with safe_open(file, "pt") as opened:
        return list(opened.keys())
