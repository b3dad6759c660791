from dataclasses import dataclass
from pathlib import Path

import atlas
import pytest

import misgiving
from app.engine.checkpoint import open_checkpoint
from app.engine.local.engine import LocalEngine
from app.engine.settings import EngineSettings
from training.collecting.collector import collecting


@dataclass(frozen=True)
class World:
    """The atlas model, questions for it, and the probe that `misgiving train` made of them."""

    model: Path
    questions: Path
    others: Path  # Questions that training never saw.
    probe: Path

    @property
    def flags(self):
        return ("--model", self.model, "--dtype", "float32")

    @property
    def train(self):
        return ("train", *self.flags, "--report", "quick", "--no-router", "--vary", "0")


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("atlas"), atlas.rows(600)
    world = World(
        atlas.build(folder / "atlas"),
        atlas.write(folder / "questions.jsonl", rows[:400]),
        atlas.write(folder / "others.jsonl", rows[400:]),
        folder / "probe",
    )
    arguments = ["train", *world.flags, "--data", world.questions, "--out", world.probe]
    arguments += ["--vary", "0"]
    misgiving.cli(list(map(str, arguments)), standalone_mode=False)
    return world


@pytest.fixture
def collector(world):
    with collecting(open_checkpoint(EngineSettings(str(world.model), dtype="float32"))) as opened:
        yield opened


@pytest.fixture
def submitted(monkeypatch, new_home):
    """Every request that reaches an engine in this process, with nothing stored by other tests."""
    seen, submit = [], LocalEngine.submit

    def watched(engine, requests):
        requests = list(requests)
        seen.extend(request for request, _ in requests)
        return submit(engine, requests)

    monkeypatch.setattr(LocalEngine, "submit", watched)
    return seen


@pytest.fixture
def new_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MISGIVING_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
