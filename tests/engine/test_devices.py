"""The choices made for Apple's GPU, with PyTorch made to report one."""

import pytest
import torch

from app.engine.local import devices
from app.engine.settings import EngineSettings
from app.errors import UserError

MPS = torch.device("mps")


@pytest.fixture
def apple(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)


@pytest.mark.parametrize(
    ("options", "chosen"), [({}, "mps"), ({"device": "cpu"}, "cpu"), ({"quantize": "4bit"}, "cpu")]
)
def test_apples_gpu_is_used_for_a_plain_model(apple, options, chosen):
    assert devices.choose_device(EngineSettings("any", **options)).type == chosen


def test_apples_gpu_computes_in_bfloat16_unless_told_otherwise():
    for asked, chosen in (("auto", "bfloat16"), ("float32", "float32")):
        assert devices.choose_dtype(EngineSettings("any", dtype=asked), MPS, bool) == chosen


def test_asking_for_an_apple_gpu_that_is_not_there_says_so(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="sees no Apple GPU"):
        devices.choose_device(EngineSettings("any", device="mps"))


@pytest.mark.parametrize(("host", "free"), [(900, 700), (500, 500)])
def test_its_memory_is_bounded_by_metal_and_by_the_host(monkeypatch, host, free):
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 1000)
    monkeypatch.setattr(torch.mps, "driver_allocated_memory", lambda: 300)
    monkeypatch.setattr(devices, "_free_host_memory", lambda: host)
    assert devices.free_memory(MPS) == free
