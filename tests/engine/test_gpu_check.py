"""`make gpu-check`, on the CPU and in a tiny shape: it passes, and it can fail."""

import pytest
import torch

from app.engine.local import engine
from app.engine.settings import EngineSettings
from benchmarks import gpu_check

SHAPE = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}


@pytest.fixture
def check(tmp_path, monkeypatch):
    sizes = {"PROMPT_LENGTHS": (9, 150), "REPLY_TOKENS": 6, "TIMED_TOKENS": 3, "LOADS": [(2, 9)]}
    for name, small in sizes.items():
        monkeypatch.setattr(gpu_check, name, small)
    gpu_check.write_model(tmp_path, SHAPE | HEADS, torch.device("cpu"))
    usual = {"device": "cpu", "dtype": "bfloat16", "drafting": False}
    return lambda **settings: gpu_check.check(EngineSettings(str(tmp_path), **usual | settings))


@pytest.mark.parametrize("settings", [{}, {"quantize": "8bit"}, {"quantize": "4bit"}], ids=str)
def test_a_sound_engine_passes(check, settings):
    result = check(**settings)
    assert result["faults"] == []
    assert min(result["speed"][0]["step_ms"].values()) > 0


def test_activations_that_are_a_tenth_off_fail(check, monkeypatch):
    download = engine.download

    def spoilt(table, *taps):
        return download(table, *(tap + tap.roll(1, -1) / 10 for tap in taps))

    monkeypatch.setattr(engine, "download", spoilt)
    assert "activations" in check()["faults"]


def test_without_a_card_it_says_so(monkeypatch):
    monkeypatch.setattr("sys.argv", ["gpu_check"])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SystemExit, match="needs a CUDA device"):
        gpu_check.main()
