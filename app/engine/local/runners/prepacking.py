"""CPU weights reordered once into oneDNN's layout, where a plain product reorders them each call.

The operators are private to PyTorch, so they are tried first and plain products are the fallback.
"""

import torch
from torch import nn


class PrepackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16)
        self._bias = None if linear.bias is None else linear.bias.detach()
        self._product = torch.ops.mkldnn._linear_pointwise.default
        self._outputs = linear.out_features

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not inputs.numel():
            return inputs.new_empty(*inputs.shape[:-1], self._outputs)
        outputs: torch.Tensor = self._product(inputs, self._weight, self._bias, "none", [], "")
        return outputs


def can_prepack(dtype: torch.dtype) -> bool:
    linear, inputs = nn.Linear(32, 32, dtype=dtype), torch.ones(2, 32, dtype=dtype)
    try:
        return torch.allclose(PrepackedLinear(linear)(inputs), linear(inputs), atol=0.05)
    except (AttributeError, RuntimeError, NotImplementedError):
        return False


def prepack(module: nn.Module) -> None:
    """Replace every plain `nn.Linear` in place. Quantised ones are subclasses, and stay."""
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if type(child) is nn.Linear:
            setattr(module, name, PrepackedLinear(child))
        else:
            prepack(child)
