"""Llama-like blocks with fewer, larger operations: one QKV product and one gate/up product.

Blocks are replaced in place and keep the paths `self_attn` and `mlp`, so the same taps fire.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import rms_norm, silu

from app.engine.local.runners.attention import PackedStep
from app.engine.local.runners.family import anatomy

Rotation = tuple[torch.Tensor, torch.Tensor]  # Cosines and signed sines, [tokens, 1, head size].


def fuse(model: Any) -> None:
    decoder = model.model
    decoder.rotary_emb = SignedRotation(decoder.rotary_emb)
    for index in range(len(decoder.layers)):
        decoder.layers[index] = FusedBlock(decoder.layers[index], index)
        torch.cuda.empty_cache()  # Or the next layer would take part of each block just freed.


class SignedRotation(nn.Module):
    """Moves the sign of "rotate half" into the sines, once a step instead of twice a layer."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, hidden: torch.Tensor, position_ids: torch.Tensor) -> Rotation:
        cos, sin = self.stock(hidden, position_ids)
        first, second = sin.chunk(2, dim=-1)
        return cos[0, :, None], torch.cat([-first, second], dim=-1)[0, :, None]


class FusedNorm(nn.Module):
    """Normalises each stretch of the gains' width on its own."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self._gains, self._epsilon = stock.weight.detach().clone(), stock.variance_epsilon

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        stretches = values.unflatten(-1, (-1, len(self._gains)))
        return rms_norm(stretches, self._gains.shape, self._gains, self._epsilon).flatten(-2)


class FusedAttention(nn.Module):
    def __init__(self, block: Any, layer: int) -> None:
        super().__init__()
        stock, parts = block.self_attn, anatomy(block)
        self.qkv_proj: nn.Module = _stacked(stock.q_proj, stock.k_proj, stock.v_proj)
        self.o_proj = stock.o_proj
        self._layer, self._scale, self._size = layer, stock.scaling, stock.head_dim
        self._widths = [part.out_features for part in (stock.q_proj, stock.k_proj, stock.v_proj)]
        self._heads, self._rotated = (sum(self._widths[:n]) // self._size for n in (1, 2))
        self._norms = [FusedNorm(norm) for norm in (parts.query_norm, parts.key_norm) if norm]
        self._rotates = parts.rotates

    def forward(self, hidden: torch.Tensor, rotation: Rotation, step: PackedStep) -> torch.Tensor:
        """hidden: [1, tokens, hidden] -> the same shape."""
        tokens = hidden.shape[1]
        projected = self.qkv_proj(hidden)  # Its queries and keys are changed in place.
        for norm, part in zip(self._norms, projected.split(self._widths, -1), strict=False):
            part.copy_(norm(part))
        heads = projected.view(tokens, -1, self._size)
        if self._rotates:
            rotated, (cos, sin) = heads[:, : self._rotated], rotation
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
        parts = anatomy(stock)
        self.self_attn = FusedAttention(stock, layer)
        self.mlp = FusedMLP(stock.mlp)
        self.before_attention, self.after_attention, self.before_mlp, self.after_mlp = (
            FusedNorm(norm) if norm else nn.Identity()
            for norm in (
                parts.before_attention,
                parts.after_attention,
                parts.before_mlp,
                parts.after_mlp,
            )
        )

    def forward(
        self,
        hidden: torch.Tensor,
        *,
        position_embeddings: Rotation,
        packed_step: PackedStep,
        **_: Any,
    ) -> torch.Tensor:
        mixed = self.self_attn(self.before_attention(hidden), position_embeddings, packed_step)
        hidden = hidden + self.after_attention(mixed)
        return torch.add(hidden, self.after_mlp(self.mlp(self.before_mlp(hidden))))


def _stacked(*linears: nn.Linear) -> nn.Linear:
    """One product whose output is the given products' outputs side by side."""
    weight = torch.cat([linear.weight.detach() for linear in linears])
    stacked = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    stacked.weight = nn.Parameter(weight, requires_grad=False)
    if linears[0].bias is not None:
        bias = torch.cat([linear.bias.detach() for linear in linears])
        stacked.bias = nn.Parameter(bias, requires_grad=False)
    return stacked
