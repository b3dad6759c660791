"""Finds the files of a model's weights, and says which weights they hold."""

import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils.tqdm import tqdm
from safetensors import safe_open
from transformers.utils.hub import cached_file

from app.engine.settings import EngineSettings

SAMPLED_WEIGHTS = 1024  # From the start of each tensor. Probes on disk depend on this number.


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


def survey(files: list[Path]) -> tuple[str, int]:
    """The fingerprint, which ignores tensors' names, order and ties, and the parameter count."""
    digests, parameters = set(), 0
    for file in files:
        for shape, tensor in _tensors(file):
            parameters += torch.Size(shape).numel()
            if len(shape) >= 2 and (start := tensor[:1]).is_floating_point():
                sample = start.flatten()[:SAMPLED_WEIGHTS].bfloat16().view(torch.int16)
                digests.add(hashlib.sha256(sample.numpy().tobytes()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32], parameters


def _tensors(file: Path) -> Iterator[tuple[list[int], Any]]:
    """Each tensor's shape, and something to slice it by without reading the rest."""
    if file.suffix == ".safetensors":
        with safe_open(file, "pt") as opened:
            for part in map(opened.get_slice, opened.keys()):
                yield part.get_shape(), part
    else:
        for tensor in torch.load(file, "cpu", weights_only=True).values():
            yield list(tensor.shape), tensor
