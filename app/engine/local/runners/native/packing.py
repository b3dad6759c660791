"""Copies the weights of `load_on_demand`'s model into the kernels' layout, a few rows at a time."""

from ctypes import addressof, byref
from typing import Any

import torch

from app.engine.local.on_demand import ROWS_AT_ONCE
from app.engine.local.runners.family import anatomy
from app.engine.local.runners.native.library import Kernels
from app.engine.local.runners.native.memory import Arena
from app.engine.local.runners.native.structures import (
    MLP,
    Attention,
    Layer,
    Network,
    Norm,
    Weight,
)

ARENA_BYTES = 256 << 20


class PackedModel:
    """`network`, and the memory that it points to."""

    def __init__(
        self, model: Any, windows: list[int | None], kernels: Kernels, weight_format: str
    ) -> None:
        self._kernels, self._format = kernels, kernels.address(weight_format)
        self._arena = Arena(ARENA_BYTES)
        decoder, config = model.model, model.config
        # The largest first, while there is room to read them beside all that is packed.
        embedding = self._weight(decoder.embed_tokens)
        tied = model.lm_head.source is decoder.embed_tokens.source
        head = embedding if tied else self._weight(model.lm_head)
        self.layers = (Layer * len(windows))(*map(self._layer, decoder.layers, windows))
        self.network = Network(
            embedding=embedding,
            head=head,
            norm=self._norm(decoder.norm),
            layers=addressof(self.layers),
            frequencies=self._arena.keep(decoder.rotary_emb.inv_freq.float()),
            rotation_scale=decoder.rotary_emb.attention_scaling,
            depth=len(windows),
            heads=config.num_attention_heads,
            key_heads=config.num_key_value_heads,
            head_size=decoder.layers[0].self_attn.head_dim,
            vocabulary=config.vocab_size,
        )

    def _layer(self, stock: Any, window: int | None) -> Layer:
        parts, inner = anatomy(stock), stock.self_attn
        attention = Attention(
            before=self._norm(parts.before_attention),
            after=self._norm(parts.after_attention),
            query_norm=self._norm(parts.query_norm),
            key_norm=self._norm(parts.key_norm),
            qkv=self._weight(inner.q_proj, inner.k_proj, inner.v_proj),
            output=self._weight(inner.o_proj),
            window=window or 0,
            rotates=parts.rotates,
            scale=inner.scaling,
        )
        mlp = MLP(
            before=self._norm(parts.before_mlp),
            after=self._norm(parts.after_mlp),
            gate_up=self._weight(stock.mlp.gate_proj, stock.mlp.up_proj),
            down=self._weight(stock.mlp.down_proj),
        )
        return Layer(attention, mlp)

    def _norm(self, stock: Any) -> Norm:
        if stock is None:
            return Norm()
        gain = stock.weight.float()
        return Norm(self._arena.keep(gain), len(gain), stock.variance_epsilon)

    def _weight(self, *parts: Any) -> Weight:
        """One product whose output is the parts' outputs side by side."""
        matrices, library = [part.source() for part in parts], self._kernels.library
        given, panel = sum(map(len, matrices)), self._kernels.constant("panel")
        outputs = given + -given % panel  # A vocabulary may end mid-panel.
        bias = torch.zeros(outputs)
        if parts[0].bias is not None:
            bias[:given] = torch.cat([part.bias for part in parts])
        weight = Weight(self._format, inputs=matrices[0].shape[1], outputs=outputs)
        weight.panels = self._arena.take(library.weight_bytes(byref(weight))).data_ptr()
        weight.units, weight.bias = self._arena.take(4 * outputs).data_ptr(), self._arena.keep(bias)
        first = 0
        for stored in (rows for matrix in matrices for rows in matrix.split(ROWS_AT_ONCE)):
            rows = stored.float().contiguous()
            library.write_outputs(byref(weight), first, len(rows), rows.data_ptr())
            first += len(rows)
        return weight
