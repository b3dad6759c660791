"""Finds the files of a model's weights, and says which weights they hold."""

import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils.tqdm import tqdm
from safetensors import safe_open
from transformers.utils.hub import cached_file

from app.engine.settings import EngineSettings

SAMPLED_WEIGHTS = 1024  # From the start of each tensor. Probes on disk depend on this number.


class Survey(NamedTuple):
    fingerprint: str  # It ignores tensors' names, order and ties.
    parameters: int
    quantized_type: str | None  # Of a matrix that is stored in single bytes.


class _DownloadBar(tqdm):
    """The hub's own bar shows on a terminal only, and a silent log looks like a hang."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if not sys.stderr.isatty():
            options |= {"disable": False, "mininterval": 10}
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]


def weight_files(settings: EngineSettings) -> list[Path]:
    """Downloads them if it has to."""

    def fetch(name: str) -> Path:
        path = cached_file(
            settings.model, name, revision=settings.revision, tqdm_class=_DownloadBar
        )
        return Path(str(path))

    def find(name: str) -> Path | None:
        try:
            return fetch(name)
        except OSError as error:
            # Offline, a file that the model never had is one that the cache cannot supply.
            if error.errno or not isinstance(error.__cause__, EntryNotFoundError | None):
                raise
            return None

    for name in ("model.safetensors", "pytorch_model.bin"):
        if whole := find(name):
            return [whole]
        if index := find(f"{name}.index.json"):
            shards = json.loads(index.read_text())["weight_map"].values()
            return [fetch(shard) for shard in sorted(set(shards))]
    raise OSError("no model.safetensors or pytorch_model.bin, whole or in shards, could be found.")


def survey(files: list[Path]) -> Survey:
    digests, parameters, quantized_type = set(), 0, None
    for file in files:
        for name, shape, tensor in _tensors(file):
            parameters += torch.Size(shape).numel()
            if len(shape) < 2:
                continue
            if (start := tensor[:1]).is_floating_point():
                sample = start.flatten()[:SAMPLED_WEIGHTS].bfloat16().view(torch.int16)
                digests.add(hashlib.sha256(sample.numpy().tobytes()).digest())
            if name.endswith("weight") and start.itemsize == 1:
                quantized_type = str(start.dtype).removeprefix("torch.")
    fingerprint = hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
    return Survey(fingerprint, parameters, quantized_type)


def _tensors(file: Path) -> Iterator[tuple[str, list[int], Any]]:
    """Each tensor's name and shape, and something to slice it by without reading the rest."""
    if file.suffix == ".safetensors":
        with safe_open(file, "pt") as opened:
            for name in opened.offset_keys():
                part = opened.get_slice(name)
                yield name, part.get_shape(), part
    else:
        for name, tensor in torch.load(file, "cpu", weights_only=True).items():
            yield name, list(tensor.shape), tensor
