from dataclasses import dataclass
from pathlib import Path

import pytest

import misgiving
from app.engine.settings import EngineSettings
from training import metrics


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
    def sweeping(self):
        """The least of `train` that still chooses its own layers."""
        return ("train", *self.flags, "--report", "quick", "--no-router", "--vary", "0")

    @property
    def train(self):
        return (*self.sweeping, "--layers", "1")


@pytest.fixture(scope="session")
def _world(atlas_model, tmp_path_factory):
    import atlas

    folder, rows = tmp_path_factory.mktemp("world"), atlas.rows(600)
    world = World(
        atlas_model,
        atlas.write(folder / "questions.jsonl", rows[:400]),
        atlas.write(folder / "others.jsonl", rows[400:]),
        folder / "probe",
    )
    flags = ("--data", world.questions, "--vary", 0, "--report", "quick", "--out", world.probe)
    flags += ("--no-claims",)
    run("train", *world.flags, *flags)
    return world


@pytest.fixture
def world(_world, monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 50)  # Bootstraps are a fifth of so small a run.
    return _world


@pytest.fixture(scope="session")
def certified(_world, tmp_path_factory):
    """The folder of a probe that has certificates."""
    out = tmp_path_factory.mktemp("certified")
    run(*_world.train, "--data", _world.questions, "--certify", 150, "--out", out)
    return out


def run(*arguments):
    misgiving.cli(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture
def collector(world):
    from app.engine.checkpoint import open_checkpoint
    from training.collecting.collector import collecting

    with collecting(open_checkpoint(EngineSettings(str(world.model), dtype="float32"))) as opened:
        yield opened


@pytest.fixture
def submitted(monkeypatch, new_home):
    """Every reply asked of an engine in this process, with nothing stored by other tests."""
    from app.engine.local.engine import LocalEngine

    seen, submit = [], LocalEngine.submit

    def watched(engine, requests):
        requests = list(requests)
        seen.extend(request for request, _ in requests if request.forced != ())
        return submit(engine, requests)

    monkeypatch.setattr(LocalEngine, "submit", watched)
    return seen


@pytest.fixture
def new_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MISGIVING_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
