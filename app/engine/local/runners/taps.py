"""Forward hooks that copy out the tapped modules' outputs, at the wanted positions only."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from app.engine.interface import TapKind

_CHILD_NAMES = {
    "mlp": ("mlp", "feed_forward", "block_sparse_moe", "ffn", "fc2"),
    "attention": ("self_attn", "attn", "attention", "self_attention", "linear_attn", "mixer"),
}


def layer_paths(model: nn.Module, kind: TapKind) -> tuple[str, ...]:
    """One module path a layer, from first to last; none if the model has no such modules."""
    stacks = [(path, m) for path, m in model.named_modules() if isinstance(m, nn.ModuleList)]
    config: Any = model.config
    depth = getattr(config.get_text_config(), "num_hidden_layers", None)
    # A vision tower can have as many layers as the language model beside it.
    stack, blocks = max(stacks, key=lambda s: (len(s[1]) == depth, "vis" not in s[0], len(s[1])))
    if kind == "residual":
        return tuple(f"{stack}.{index}" for index in range(len(blocks)))
    names = [next((n for n in _CHILD_NAMES[kind] if hasattr(b, n)), None) for b in blocks]
    return tuple(f"{stack}.{i}.{name}" for i, name in enumerate(names)) if all(names) else ()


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
