"""Runs a Llama-family model in bfloat16 on the kernels of blocks.c.

A pass is one call, free of Python's lock. The kernels copy out taps themselves, and empty modules
stand in for the blocks, so that taps keep their paths.
"""

import mmap
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import pad

from app.engine.interface import TapKind
from app.engine.local.runners.attention import KVCache
from app.engine.local.runners.eager import PassOutput, wanted_taps
from app.engine.local.runners.native import library
from app.engine.local.runners.native.formats import WeightFormat, format_of
from app.engine.local.runners.taps import layer_paths
from app.engine.local.sequence import Feed

ROW_PADDING = 32
ROWS_AT_ONCE = 256  # Of a weight, so that converting it needs no second copy of the whole.
TAP_KINDS: tuple[TapKind, ...] = ("attention", "mlp", "residual")  # As `Buffers` has them.


class _Weights:
    """Puts weights in the kernels' layout, and keeps alive the memory that they point to."""

    def __init__(self, weight_format: WeightFormat) -> None:
        self._format = weight_format
        self._kept: list[torch.Tensor] = []

    def block(self, stock: Any, window: int | None) -> library.Block:
        inner, size = stock.self_attn, stock.self_attn.head_dim
        attention = library.Attention(
            norm=self.norm(stock.input_layernorm),
            query_norm=self.norm(getattr(inner, "q_norm", None)),
            key_norm=self.norm(getattr(inner, "k_norm", None)),
            qkv=self.linear(inner.q_proj, inner.k_proj, inner.v_proj),
            output=self.linear(inner.o_proj),
            heads=inner.q_proj.out_features // size,
            key_heads=inner.k_proj.out_features // size,
            head_size=size,
            window=window or 0,
            scale=inner.scaling,
        )
        mlp = library.MLP(
            norm=self.norm(stock.post_attention_layernorm),
            gate_up=self.linear(stock.mlp.gate_proj, stock.mlp.up_proj),
            down=self.linear(stock.mlp.down_proj),
        )
        return library.Block(attention, mlp)

    def norm(self, stock: Any) -> library.Norm:
        if stock is None:
            return library.Norm()
        return library.Norm(self._keep(stock.weight.float()), stock.variance_epsilon)

    def linear(self, *parts: nn.Linear) -> library.Weight:
        """One product whose output is the parts' outputs side by side."""
        panel, inputs = self._format.panel, parts[0].in_features
        outputs = -(-sum(part.out_features for part in parts) // panel) * panel
        bias, units = torch.zeros(outputs), torch.ones(outputs)
        if parts[0].bias is not None:
            given = torch.cat([part.bias for part in parts])
            bias[: len(given)] = given
        memory = mmap.mmap(-1, 2 * outputs * inputs, flags=mmap.MAP_PRIVATE)
        with suppress(OSError):  # Huge pages spare the TLB, where the kernel has them.
            memory.madvise(mmap.MADV_HUGEPAGE)
        packed = torch.frombuffer(memory, dtype=torch.int32).view(-1, inputs // 2, panel)
        start = 0
        for rows in chain.from_iterable(part.weight.split(ROWS_AT_ONCE) for part in parts):
            rows = pad(rows, (0, 0, 0, -len(rows) % panel))  # Only a vocabulary ends mid-panel.
            end = start + len(rows)
            packed[start // panel : end // panel], units[start:end] = self._format.pack(rows)
            start = end
        keep = self._keep
        return library.Weight(keep(packed), keep(bias), inputs, outputs, keep(units))

    def _keep(self, tensor: torch.Tensor) -> int:
        self._kept.append(tensor)
        return tensor.data_ptr()


class NativeRunner:
    def __init__(self, model: Any, windows: list[int | None], slots: int) -> None:
        self.model = model
        self.cache = KVCache(slots)
        self._kernels = library.load(library.variants()[0])
        self._weights = _Weights(format_of(self._kernels))
        decoder, config = model.model, model.config
        attention = decoder.layers[0].self_attn
        stored = 2 * attention.k_proj.out_features
        self._widest = max(
            attention.q_proj.out_features + stored, 2 * config.intermediate_size, config.hidden_size
        )
        self._blocks = (library.Block * len(windows))()
        for layer, window in enumerate(windows):
            self._blocks[layer] = self._weights.block(decoder.layers[layer], window)
            decoder.layers[layer] = nn.ModuleDict({"self_attn": nn.Module(), "mlp": nn.Module()})
            self.cache.layers[layer] = torch.zeros(slots, stored, dtype=torch.bfloat16)
        self._tap_places = {
            path: (layer, column)
            for column, kind in enumerate(TAP_KINDS, 1)
            for layer, path in enumerate(layer_paths(model, kind))
        }
        self._head = self._weights.norm(decoder.norm), self._weights.linear(model.lm_head)
        self._vocabulary = model.lm_head.out_features
        # Copying the little that is left lets go of the checkpoint file, which is mapped whole.
        model.lm_head = decoder.norm = None
        decoder.embed_tokens.weight.data = decoder.embed_tokens.weight.data.clone()
        self._scratch = torch.empty(2, 0)

    def run(self, feeds: list[Feed]) -> PassOutput:
        tables = [feed.sequence.slots[: feed.end] for feed in feeds]
        slots = np.concatenate(tables)
        if slots.max() >= self.cache.slots:  # The kernels check no bounds.
            raise IndexError("A slot lies outside the KV cache.")
        # Each token as (feed, position). Those whose output is wanted go first.
        capturing = [(i, at) for i, feed in enumerate(feeds) for at in feed.capturing]
        predicting = [(i, at) for i, feed in enumerate(feeds) for at in feed.predicting]
        every = [(i, at) for i, feed in enumerate(feeds) for at in range(feed.start, feed.end)]
        rows = {
            token: row for row, token in enumerate(dict.fromkeys(capturing + predicting + every))
        }
        kept = len({*capturing, *predicting})

        decoder = self.model.model
        owners, positions = np.array(list(rows)).T.copy()
        starts = np.cumsum([0, *map(len, tables)])[owners]
        rotation = decoder.rotary_emb(torch.empty(0), torch.from_numpy(positions)[None])
        cos, sin = (part.contiguous() for part in rotation)
        arrays = (array.ctypes.data for array in (positions, starts, slots))
        step = library.Step(*arrays, cos.data_ptr(), sin.data_ptr(), self.cache.slots, kept)
        ids = [feeds[i].tokens[at - feeds[i].start] for i, at in rows]
        hidden = decoder.embed_tokens(torch.tensor(ids))

        taps = {path: torch.empty(kept, hidden.shape[1]) for path in wanted_taps(feeds)}
        buffers = self._buffers(taps)
        work = self._work(len(rows))
        self._kernels.forward(
            self._blocks, buffers.ctypes.data, len(buffers), work, step, hidden.data_ptr()
        )
        logits = self._logits(hidden[[rows[token] for token in predicting]])
        return PassOutput(logits, {path: tap[: len(capturing)] for path, tap in taps.items()})

    def _buffers(self, taps: dict[str, torch.Tensor]) -> np.ndarray:
        """-> [layers, 4] addresses: the cache, then each kind of tap or 0."""
        buffers = np.zeros((len(self._blocks), 1 + len(TAP_KINDS)), np.uintp)
        buffers[:, 0] = [layer.data_ptr() for layer in self.cache.layers.values()]
        for path, tap in taps.items():
            buffers[self._tap_places[path]] = tap.data_ptr()
        return buffers

    def _logits(self, hidden: torch.Tensor) -> torch.Tensor:
        norm, head = self._head
        logits = torch.empty(len(hidden), head.outputs)
        work = self._work(len(hidden))
        self._kernels.head(norm, head, work, hidden.data_ptr(), logits.data_ptr())
        return logits[:, : self._vocabulary]

    def _work(self, tokens: int) -> library.Work:
        if (size := tokens * (self._widest + ROW_PADDING)) > self._scratch.shape[1]:
            self._scratch = torch.empty(2, size)
        rows, sums = self._scratch
        return library.Work(torch.get_num_threads(), tokens, rows.data_ptr(), sums.data_ptr())
