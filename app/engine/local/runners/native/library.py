"""Compiles blocks.c for this machine, and mirrors its structures. It takes about two seconds."""

import ctypes
import logging
import os
import shutil
import subprocess
import tempfile
from ctypes import POINTER, Structure, c_double, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from app.engine.local.devices import cpu_has
from app.engine.local.runners.fusion import can_fuse
from app.engine.settings import EngineSettings

logger = logging.getLogger(__name__)

WIDTH_UNIT = 32
LARGEST_HEAD = 256
_FLAGS = "-O3 -march=native -fopenmp -fno-math-errno -fno-trapping-math -shared -fPIC"


class Weight(Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("weight", "bias")),
        *((name, c_int64) for name in ("inputs", "outputs")),
        ("units", c_void_p),
    )


class Norm(Structure):
    _fields_ = (("gain", c_void_p), ("epsilon", c_double))


class Attention(Structure):
    _fields_ = (
        *((name, Norm) for name in ("norm", "query_norm", "key_norm")),
        *((name, Weight) for name in ("qkv", "output")),
        *((name, c_int64) for name in ("heads", "key_heads", "head_size", "window")),
        ("scale", c_double),
    )


class MLP(Structure):
    _fields_ = (("norm", Norm), ("gate_up", Weight), ("down", Weight))


class Block(Structure):
    _fields_ = (("attention", Attention), ("mlp", MLP))


class Work(Structure):
    _fields_ = (("threads", c_int64), ("tokens", c_int64), ("rows", c_void_p), ("sums", c_void_p))


class Step(Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("positions", "tables", "slots", "cos", "sin")),
        ("capacity", c_int64),
        ("kept", c_int64),
    )


def available() -> bool:
    """Where there is AMX, oneDNN's products use it and ours do not, so ours stand aside."""
    if not cpu_has("avx2") or cpu_has("amx_bf16") or _compiler() is None:
        return False
    try:
        load()
    except (OSError, subprocess.CalledProcessError) as error:
        logger.warning("The native kernels did not build, so a slower runner is used: %s", error)
        return False
    return True


def can_run(settings: EngineSettings, config: Any) -> bool:
    """Whether the kernels take this model, given a CPU and bfloat16."""
    altered = settings.quantize or settings.device_map or hasattr(config, "quantization_config")
    if altered or settings.runner not in (None, "native") or not (can_fuse(config) and available()):
        return False
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    widths = (config.hidden_size, config.intermediate_size, head)
    return head <= LARGEST_HEAD and not any(width % WIDTH_UNIT for width in widths)


def panel() -> int:
    """How many outputs of a weight lie side by side."""
    return c_int64.in_dll(load(), "panel").value


def row_length() -> int:
    """The Euclidean length of a weight's rows in fixed point. 0: weights stay bfloat16."""
    return c_int64.in_dll(load(), "row_length").value


@cache
def load() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("blocks.c"), f"{folder}/blocks.so"
        command = [str(_compiler()), *_FLAGS.split(), str(source), "-o", built, "-lm"]
        subprocess.run(command, check=True, capture_output=True)
        library = ctypes.CDLL(built)
    work = POINTER(Work)
    library.forward.argtypes = [POINTER(Block), c_void_p, c_int64, work, POINTER(Step), c_void_p]
    library.head.argtypes = [POINTER(Norm), POINTER(Weight), work, c_void_p, c_void_p]
    return library


def _compiler() -> str | None:
    return shutil.which(os.environ.get("CC", "gcc"))
