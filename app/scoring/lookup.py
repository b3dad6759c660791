"""Finds the probe for a model, and checks that it was made for these weights."""

import json
import logging
import shlex
from pathlib import Path

import probes
from app.engine.interface import Checkpoint
from app.home import own_probe_folder
from app.scoring.detector import Detector
from app.text.prompt import PromptBuilder
from probes import folder as probe_folder
from probes import hub
from probes.card import CLAIMS, NO_PROSE, ModelCard
from probes.errors import ProbeError
from probes.probe import Probe

logger = logging.getLogger(__name__)

BUNDLED = Path(probes.__file__).with_name("bundled")
ALIKE = {"bfloat16", "int8"}  # Precisions between which a probe's AUC moves by about 0.001.


def load_detector(checkpoint: Checkpoint, folder: Path | None = None) -> Detector:
    return Detector(load_probe(checkpoint, folder))


def load_probe(checkpoint: Checkpoint, folder: Path | None = None) -> Probe:
    """The probe in `folder`; with none, the user's own for this model, or else a bundled one."""
    train = f"misgiving train --model {shlex.quote(checkpoint.settings.model)}"
    named, folder = folder is not None, folder or find_probe(checkpoint)
    if folder is None:
        raise ProbeError(
            f"There is no probe for {checkpoint.name}. Make one with `{train}`, "
            "or serve it unscored with --no-probe."
        )
    probe = probe_folder.load(hub.on_disk(folder))
    trained, loaded = probe.model, describe(checkpoint)
    if trained.fingerprint != loaded.fingerprint:
        other = "other weights of " if trained.name == loaded.name else ""
        raise ProbeError(
            f"The probe in {folder} was trained for {other}{trained.name}, and cannot score "
            f"{loaded.name}. Use that model, or make a probe for this one with `{train}`."
        )
    bundled = None if named or folder.is_relative_to(BUNDLED) else bundled_probe(checkpoint)
    if bundled and (lost := [name for name in bundled.measured if name not in probe.measured]):
        logger.warning(
            "Your probe in %s takes the place of the bundled one, and lacks its %s.",
            folder,
            ", ".join(lost),
        )
    if trained.precision != loaded.precision == "4bit":
        logger.warning(
            "The probe was trained at %s. In 4 bits its router can mistake a third of the "
            "questions, which recalibrating cannot mend. Use --quantize int8, or run `%s`.",
            trained.precision,
            f"{train} --quantize 4bit",
        )
    elif len(precisions := {trained.precision, loaded.precision}) > 1 and precisions != ALIKE:
        logger.warning(
            "The probe was trained at %s and the model runs at %s, which may shift its scores.",
            trained.precision,
            loaded.precision,
        )
    if trained.template_hash != loaded.template_hash:
        logger.warning("The probe was trained with another chat template, which may shift scores.")
    for basis in probe.bases:
        if probe.met_no_prose(basis):
            logger.warning("%s: %s", probe.name_of(CLAIMS, basis), NO_PROSE[basis])
    return probe


def find_probe(checkpoint: Checkpoint) -> Path | None:
    own = own_probe_folder(checkpoint.name)
    return own if own.exists() else _bundled_folder(checkpoint)


def bundled_probe(checkpoint: Checkpoint) -> Probe | None:
    folder = _bundled_folder(checkpoint)
    return probe_folder.load(folder) if folder else None


def _bundled_folder(checkpoint: Checkpoint) -> Path | None:
    """It is found by the weights, so it serves a local copy of its model too."""
    for card in sorted(BUNDLED.glob(f"*/{probe_folder.CARD}")):
        if json.loads(card.read_bytes())["model"]["fingerprint"] == checkpoint.fingerprint:
            return card.parent
    return None


def describe(checkpoint: Checkpoint) -> ModelCard:
    return ModelCard(
        name=checkpoint.name,
        revision=checkpoint.revision,
        fingerprint=checkpoint.fingerprint,
        precision=checkpoint.precision,
        hidden_size=checkpoint.config.get_text_config().hidden_size,
        template_hash=PromptBuilder(checkpoint.tokenizer).template_hash,
    )
