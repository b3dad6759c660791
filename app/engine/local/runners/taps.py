"""Forward hooks that copy out the tapped modules' outputs, at the wanted positions only."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn


@contextmanager
def capture(
    model: nn.Module, paths: list[str], rows: torch.Tensor
) -> Iterator[dict[str, torch.Tensor]]:
    """Yields a dictionary that a forward pass inside the block fills: path -> [rows, hidden]."""
    captured: dict[str, torch.Tensor] = {}

    def keep(path: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        tensor = output[0] if isinstance(output, tuple | list) else output
        flat = tensor.reshape(-1, tensor.shape[-1])
        captured[path] = flat.index_select(0, rows.to(flat.device)).to(rows.device)

    hooks = []
    try:
        for path in paths:
            hooks.append(model.get_submodule(path).register_forward_hook(partial(keep, path)))
        yield captured
    finally:
        for hook in hooks:
            hook.remove()
