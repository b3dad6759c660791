"""Runs a Llama-like model on forward.c. A pass is one call, free of Python's lock."""

from ctypes import byref
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from app.engine.architecture import layer_paths
from app.engine.interface import TapKind
from app.engine.local.on_demand import release_matrices
from app.engine.local.runners.eager import PassOutput, wanted_taps
from app.engine.local.runners.native.library import Kernels
from app.engine.local.runners.native.memory import allocate, return_freed
from app.engine.local.runners.native.packing import PackedModel
from app.engine.local.runners.native.structures import Step
from app.engine.local.sequence import Feed

TAP_KINDS: tuple[TapKind, ...] = ("attention", "mlp", "residual")  # As `Taps` has them.
ROW_PADDING = 32  # Rows a power of two apart would compete for the same cache sets.


class EntryCache:
    """The KV cache as attention.h reads it."""

    def __init__(self, bytes_per_token: int, slots: int) -> None:
        self.bytes_per_token = bytes_per_token
        self.resize(slots)

    def resize(self, slots: int) -> None:
        self.slots = slots
        return_freed()
        self.entries = allocate(slots * self.bytes_per_token).zero_()  # Now, and not under load.


class NativeRunner:
    def __init__(
        self,
        model: Any,
        windows: list[int | None],
        slots: int,
        kernels: Kernels,
        weight_format: str,
    ) -> None:
        self.model, self._kernels = model, kernels
        self._packed = PackedModel(model, windows, kernels, weight_format)
        self._network = network = self._packed.network
        self._tap_places = {
            path: (layer, column)
            for column, kind in enumerate(TAP_KINDS)
            for layer, path in enumerate(layer_paths(model, kind))
        }
        release_matrices(model)
        entry_bytes = 8 + 4 * network.head_size  # Two units, and a key and a value of int16.
        self.cache = EntryCache(network.depth * network.key_heads * entry_bytes, slots)
        shared = network.heads // network.key_heads
        self._longest_run = kernels.constant("most_queries") // shared
        self._scratch = torch.empty(0)

    def run(self, feeds: list[Feed]) -> PassOutput:
        tables = [feed.sequence.slots[: feed.end] for feed in feeds]
        slots = np.concatenate(tables)
        if slots.max() >= self.cache.slots:  # The kernels check no bounds.
            raise IndexError("A slot lies outside the KV cache.")
        order = _Order(feeds, self._longest_run)
        network, runs = self._network, np.array(order.runs)

        paths = wanted_taps(feeds)
        tapped = np.empty((len(paths), order.kept_tokens, network.embedding.inputs), np.float32)
        taps = np.zeros((network.depth, len(TAP_KINDS)), np.uintp)
        for path, rows in zip(paths, tapped, strict=True):
            taps[self._tap_places[path]] = rows.ctypes.data
        logits = np.empty((len(order.predicting), network.head.outputs), np.float32)
        summaries = np.empty((len(logits), 3), np.float32)
        arrays = {
            "ids": np.array(order.ids),
            "owners": np.arange(len(runs)).repeat(runs[:, 1]),
            "run": runs,
            "slots": slots,
            "predicting": np.array(order.predicting),
            "taps": taps,
            "logits": logits,
            "summaries": summaries,
        }
        step = self._step(len(order.ids))
        step.runs, step.predictions = len(runs), len(logits)
        step.kept_tokens, step.kept_runs = order.kept_tokens, order.kept_runs
        step.cache, step.capacity = self.cache.entries.data_ptr(), self.cache.slots
        for name, array in arrays.items():
            setattr(step, name, array.ctypes.data)
        self._kernels.library.forward(byref(network), byref(step))

        activations = map(torch.from_numpy, tapped[:, order.capturing])
        return PassOutput(
            torch.from_numpy(logits[:, : network.vocabulary]),
            dict(zip(paths, activations, strict=True)),
            torch.from_numpy(summaries),
        )

    def _step(self, tokens: int) -> Step:
        """With scratch memory for that many tokens."""
        threads, network, layer = torch.get_num_threads(), self._network, self._packed.layers[0]
        weights = (layer.attention.qkv, layer.attention.output, layer.mlp.gate_up, layer.mlp.down)
        stride = max(weight.inputs for weight in weights) + ROW_PADDING
        sizes = {
            "room": 2 * threads * stride * self._kernels.constant("panel"),
            "rows": 2 * tokens * stride,
            "hidden": 4 * tokens * network.embedding.inputs,
            "rotations": 4 * tokens * network.head_size,
            "sums": 4 * tokens * max(weight.outputs for weight in weights),
            "units": 4 * tokens,
        }
        if sum(sizes.values()) > len(self._scratch):
            self._scratch = allocate(sum(sizes.values()))
        step, address = Step(threads, tokens, stride=stride), self._scratch.data_ptr()
        for name, size in sizes.items():
            setattr(step, name, address)
            address += size
        return step


class _Order:
    """A step's tokens, cut into runs. Those whose output is wanted, or kept, go first."""

    def __init__(self, feeds: list[Feed], longest_run: int) -> None:
        self.ids: list[int] = []
        self.runs: list[tuple[int, int, int, int]] = []  # As `Run` has them.
        self.predicting: list[int] = []
        self.capturing: list[int] = []
        self._longest_run = longest_run
        tables = [0, *accumulate(feed.end for feed in feeds)]
        kept_from = [min(feed.capturing.start, feed.predicting.start, feed.end) for feed in feeds]
        for feed, table, start in zip(feeds, tables, kept_from, strict=False):
            offset = len(self.ids) - start
            self.predicting += (offset + position for position in feed.predicting)
            self.capturing += (offset + position for position in feed.capturing)
            self._add(feed, table, start, feed.end)
        self.kept_tokens, self.kept_runs = len(self.ids), len(self.runs)
        for feed, table, end in zip(feeds, tables, kept_from, strict=False):
            self._add(feed, table, feed.start, end)

    def _add(self, feed: Feed, table: int, start: int, end: int) -> None:
        for position in range(start, end, self._longest_run):
            count = min(self._longest_run, end - position)
            self.runs.append((len(self.ids), count, position, table))
            self.ids += feed.tokens[position - feed.start :][:count]
