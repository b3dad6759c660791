"""A probe's folder. It holds numbers and metadata only, so that loading it runs no code."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from probes.card import CORRECTNESS, FORMAT_VERSION, GREEDY, Card, SkillCard
from probes.errors import ProbeError
from probes.features import STATISTICS
from probes.linear import Linear
from probes.probe import Probe, Skill
from probes.router import Router
from probes.span import SpanHead
from probes.trace import Floats

CARD, WEIGHTS = "probe.json", "probe.safetensors"
_REMEDY = "Restore the folder from a copy, or make it again with `misgiving train`."


def save(probe: Probe, folder: Path) -> None:
    """Whenever this is interrupted, the folder holds the old probe or the new one, whole."""
    tensors: dict[str, Floats] = {}
    for name, skill in probe.skills.items():
        tensors |= to_tensors(name, skill)
    weights = safetensors.numpy.save(tensors)
    card = probe.card.model_copy(update={"weights_sha256": _sha256(weights)})
    files = {WEIGHTS: weights, CARD: card.model_dump_json(indent=1).encode() + b"\n"}
    try:
        if folder.exists():
            _write(folder, files)
            return
        draft = folder.with_name(f".{folder.name}.{os.getpid()}")
        draft.mkdir(parents=True, exist_ok=True)
        try:
            _write(draft, files)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise ProbeError(
            f"Cannot write the probe to {folder}: {error.strerror}. Choose another --out."
        ) from error


def load(folder: Path) -> Probe:
    if not (folder / CARD).is_file():
        raise ProbeError(
            f"{folder} is not a probe: it has no {CARD}. Name a folder made by `misgiving train`."
        )
    try:
        text = (folder / CARD).read_bytes()
        card = _parse(text, folder)
        weights = (folder / WEIGHTS).read_bytes()
        digest = _sha256(weights)
        if card.weights_sha256 != digest and _pending(folder, CARD).is_file():
            text = _pending(folder, CARD).read_bytes()  # A save stopped between its two renames.
            card = _parse(text, folder)
        if card.weights_sha256 != digest:
            raise ValueError(f"{WEIGHTS} is truncated, or belongs to another probe")
        tensors = safetensors.numpy.load(weights)
        skills = {
            name: to_skill(name, skill, card.model.hidden_size, tensors)
            for name, skill in card.skills.items()
        }
    except OSError as error:
        raise ProbeError(f"Cannot read {error.filename}: {error.strerror}. {_REMEDY}") from error
    except (ValueError, SafetensorError) as error:
        raise ProbeError(f"The probe in {folder} is damaged: {error}. {_REMEDY}") from error
    return Probe(card.model, skills, _sha256(text)[:12])


def _parse(text: bytes, folder: Path) -> Card:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{CARD} is truncated, or is not JSON") from error
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise ValueError(f"{CARD} has no format_version")
    if version > FORMAT_VERSION:
        raise ProbeError(
            f"The probe in {folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade Misgiving."
        )
    try:
        return Card.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{CARD}, {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        with _pending(folder, name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    for name in files:
        _pending(folder, name).replace(folder / name)


def _pending(folder: Path, name: str) -> Path:
    return folder / f".{name}.new"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def to_tensors(name: str, skill: Skill) -> dict[str, Floats]:
    linears, tensors = {"heads": skill.heads}, {}
    if skill.span_head:
        linears["span"] = skill.span_head.tagger
    if skill.router:
        linears["router.scope"] = skill.router.scope
        tensors = {"router.mean": skill.router.mean, "router.deviation": skill.router.deviation}
    for part, linear in linears.items():
        tensors |= {f"{part}.weight": linear.weight, f"{part}.bias": linear.bias}
    return {f"{name}/{k}": np.ascontiguousarray(v, np.float32) for k, v in tensors.items()}


def to_skill(name: str, card: SkillCard, hidden: int, tensors: Mapping[str, Floats]) -> Skill:
    """Raises ValueError where the tensors are not those that the card describes."""

    def tensor(part: str, *shape: int) -> Floats:
        found = tensors.get(f"{name}/{part}")
        if found is None or found.shape != shape or not np.isfinite(found).all():
            raise ValueError(f"{name}/{part} should be {list(shape)} finite numbers")
        return found

    def linear(part: str, outputs: int, inputs: int) -> Linear:
        return Linear(tensor(f"{part}.weight", outputs, inputs), tensor(f"{part}.bias", outputs))

    if CORRECTNESS not in card.heads or GREEDY not in card.decodings:
        raise ValueError(f"the skill {name} lacks its correctness head or its greedy calibration")
    if unknown := set(card.recipe.statistics) - set(STATISTICS):
        raise ValueError(f"the skill {name} reads an unknown statistic, {min(unknown)}")
    width = len(card.recipe.readings) * hidden + len(card.recipe.statistics)
    span_head = router = None
    if card.span_taps:
        span_head = SpanHead(card.span_taps, linear("span", 3, 2 * len(card.span_taps) * hidden))
    if card.router:
        router = Router(
            card.router.tap,
            card.router.prompt_tokens,
            linear("router.scope", 1, hidden),
            tensor("router.mean", hidden),
            tensor("router.deviation", hidden),
        )
    return Skill(card, linear("heads", len(card.heads), width), span_head, router)
