import gc
import os
import sys
from dataclasses import dataclass

import pytest

import misgiving
from probes.card import Certificate

if "PYTEST_XDIST_WORKER" in os.environ:  # Workers' OpenMP teams would spin against each other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Each takes seconds to build or import. Other tests are grouped by their folder.
COSTLY = {"atlas_model": "atlas", "litellm": "clients", "frameworks": "clients", "port": "readme"}


def pytest_configure():
    gc.set_threshold(50_000)  # At the usual 700, collections over torch and its like take seconds.


def pytest_unconfigure():
    gc.freeze()  # So would the last one, at exit.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture stay on one worker, so that it is built once.

    Those groups go first, and then the largest, so that no worker is left with minutes at the end.
    """
    groups = {}
    for item in items:
        costly = (COSTLY[name] for name in item.fixturenames if name in COSTLY)
        group = next(costly, item.path.parent.name)
        item.add_marker(pytest.mark.xdist_group(group))
        groups.setdefault(group, []).append(item)
    order = sorted(groups, key=lambda group: (group not in COSTLY.values(), -len(groups[group])))
    items[:] = [item for group in order for item in groups[group]]


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    """No test reads or writes the user's own probes and runs, or loads a verifier unasked."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MISGIVING_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("MISGIVING_VERIFIER", "off")
        if sys.platform == "darwin":  # The tests' tolerances are for a CPU.
            patch.setattr("torch.backends.mps.is_available", lambda: False)
        yield


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `misgiving ARGUMENTS` in this process, and requires the exit status `status`."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["misgiving", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            misgiving.main()
        outcome = Outcome(stopped.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """For the fake engine. The probe certifies 30% errors at any score, and 10% at next to none."""
    import serving

    certificates = [
        Certificate(error_rate=0.1, threshold=0.999, coverage=0.2, confidence=0.9),
        Certificate(error_rate=0.3, threshold=0.001, coverage=0.9, confidence=0.9),
    ]
    folder = tmp_path_factory.mktemp("api")
    return serving.tiny_with_probe(folder, certificates=certificates, error_types=["refuses"])


@pytest.fixture(scope="session")
def _shared(folders):
    import serving

    with serving.serve(*folders, served_model_name=["tiny", "alias"]) as server:
        yield server


@pytest.fixture
def server(_shared):
    yield _shared
    _shared.engine.reset()


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """The folders of a tiny model and of its probe, for the real engine."""
    import serving

    return serving.weights_with_probe(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def atlas_model(tmp_path_factory):
    import atlas

    return atlas.build(tmp_path_factory.mktemp("atlas") / "atlas")


@pytest.fixture(autouse=True)
def _no_toss_up(request):
    """The atlas model's log-probabilities tell all that a probe can, so which wins is chance."""
    if "atlas_model" in request.fixturenames:
        from probes.validation import faults
        from training.measuring.advice import advise

        patch, blind = request.getfixturevalue("monkeypatch"), {"lowest_logprob_auc": 0.5}
        patch.setattr(
            "training.pipeline.probe.advise", lambda figures, rival: advise(figures | blind, rival)
        )
        patch.setattr("training.pipeline.probe.faults", lambda figures: faults(figures | blind))


@pytest.fixture
def litellm(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Or its import downloads one.
    import litellm

    return litellm


@pytest.fixture
def frameworks(monkeypatch):
    """For pydantic-ai and the Agents SDK, which would otherwise call their makers."""
    for name in ("PYDANTIC_AI_NO_BANNER", "PYDANTIC_AI_NO_VERSION_CHECK"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
