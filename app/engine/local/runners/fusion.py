"""Llama-family blocks with fewer, larger operations: one QKV product and one gate/up product.

Blocks are replaced in place and keep the paths `self_attn` and `mlp`, so the same taps fire.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import rms_norm, silu

from app.engine.local.runners.attention import PackedStep

FAMILY = frozenset({"llama", "mistral", "qwen2", "qwen3"})

Rotation = tuple[torch.Tensor, torch.Tensor]  # Cosines and signed sines, [tokens, 1, head size].


def can_fuse(config: Any) -> bool:
    return config.model_type in FAMILY and config.hidden_act == "silu"


def fuse(model: Any) -> None:
    decoder = model.model
    decoder.rotary_emb = SignedRotation(decoder.rotary_emb)
    for index in range(len(decoder.layers)):
        decoder.layers[index] = FusedBlock(decoder.layers[index], index)


class SignedRotation(nn.Module):
    """Moves the sign of "rotate half" into the sines, once a step instead of twice a layer."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, hidden: torch.Tensor, position_ids: torch.Tensor) -> Rotation:
        cos, sin = self.stock(hidden, position_ids)
        first, second = sin.chunk(2, dim=-1)
        return cos[0, :, None], torch.cat([-first, second], dim=-1)[0, :, None]


class FusedAttention(nn.Module):
    def __init__(self, stock: Any, layer: int) -> None:
        super().__init__()
        self.qkv_proj: nn.Module = _stacked(stock.q_proj, stock.k_proj, stock.v_proj)
        self.o_proj = stock.o_proj
        self._layer, self._scale, self._size = layer, stock.scaling, stock.head_dim
        self._heads = stock.q_proj.out_features // self._size
        key_heads = stock.k_proj.out_features // self._size
        self._rotated = self._heads + key_heads
        self._head_norm = None
        if hasattr(stock, "q_norm"):
            gains = [stock.q_norm.weight] * self._heads + [stock.k_norm.weight] * key_heads
            self._head_norm = (torch.stack(gains).detach(), stock.q_norm.variance_epsilon)

    def forward(self, hidden: torch.Tensor, rotation: Rotation, step: PackedStep) -> torch.Tensor:
        """hidden: [1, tokens, hidden] -> the same shape."""
        tokens = hidden.shape[1]
        heads = self.qkv_proj(hidden).view(tokens, -1, self._size)
        rotated = heads[:, : self._rotated]  # Queries and keys, changed in place.
        if self._head_norm is not None:
            gains, epsilon = self._head_norm
            torch.mul(rms_norm(rotated, (self._size,), eps=epsilon), gains, out=rotated)
        cos, sin = rotation
        swapped = rotated.roll(self._size // 2, -1)
        rotated.mul_(cos).addcmul_(swapped, sin)
        queries, keys_values = heads.tensor_split((self._heads,), dim=1)
        mixed = step.attend(self._layer, queries, keys_values, self._scale)
        output: torch.Tensor = self.o_proj(mixed.reshape(1, tokens, -1))
        return output


class FusedMLP(nn.Module):
    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.gate_up_proj: nn.Module = _stacked(stock.gate_proj, stock.up_proj)
        self.down_proj = stock.down_proj

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        gate, up = self.gate_up_proj(hidden).chunk(2, dim=-1)
        output: torch.Tensor = self.down_proj(silu(gate).mul_(up))
        return output


class FusedBlock(nn.Module):
    def __init__(self, stock: Any, layer: int) -> None:
        super().__init__()
        self.self_attn = FusedAttention(stock.self_attn, layer)
        self.mlp = FusedMLP(stock.mlp)
        self._attention_gain = stock.input_layernorm.weight.detach().clone()
        self._mlp_gain = stock.post_attention_layernorm.weight.detach().clone()
        self._epsilon = stock.input_layernorm.variance_epsilon

    def forward(
        self,
        hidden: torch.Tensor,
        *,
        position_embeddings: Rotation,
        packed_step: PackedStep,
        **_: Any,
    ) -> torch.Tensor:
        shape = hidden.shape[-1:]
        normed = rms_norm(hidden, shape, self._attention_gain, self._epsilon)
        hidden = hidden + self.self_attn(normed, position_embeddings, packed_step)
        output: torch.Tensor = self.mlp(rms_norm(hidden, shape, self._mlp_gain, self._epsilon))
        return torch.add(hidden, output)


def _stacked(*linears: nn.Linear) -> nn.Linear:
    """One product whose output is the given products' outputs side by side."""
    weight = torch.cat([linear.weight.detach() for linear in linears])
    stacked = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    stacked.weight = nn.Parameter(weight, requires_grad=False)
    if linears[0].bias is not None:
        bias = torch.cat([linear.bias.detach() for linear in linears])
        stacked.bias = nn.Parameter(bias, requires_grad=False)
    return stacked
