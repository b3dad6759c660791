"""Compiles blocks.c for this machine, and mirrors its structures. It takes about two seconds."""

import ctypes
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

WIDTH_UNIT = 32
LARGEST_HEAD = 256
_FLAGS = "-O3 -march=native -fopenmp -fno-math-errno -fno-trapping-math -shared -fPIC"
VARIANTS = {  # What each needs of the CPU, and the flags that keep it from using more.
    "avx512-bf16": ("avx512_bf16", ""),
    "avx512": ("avx512_bw", "-mno-avx512bf16"),
    "avx2": ("avx2", "-mno-avx512f"),
}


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


def variants() -> list[str]:
    """Those that this CPU can run, the fastest first."""
    return [name for name, (needs, _) in VARIANTS.items() if cpu_has(needs)]


def suits(settings: EngineSettings, config: Any) -> bool:
    """Whether the kernels would be the fastest way to run this model as asked, on a CPU.

    Where there is AMX, oneDNN's products use it and ours do not, so ours stand aside.
    """
    altered = settings.quantize or settings.device_map or hasattr(config, "quantization_config")
    asked = settings.runner in (None, "native") and settings.dtype in ("auto", "bfloat16")
    return asked and not altered and can_fuse(config) and not cpu_has("amx_bf16")


def obstacle(config: Any) -> str | None:
    """Why the kernels cannot run a model that they suit."""
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    widths = (config.hidden_size, config.intermediate_size, head)
    if head > LARGEST_HEAD or any(width % WIDTH_UNIT for width in widths):
        return f"needs widths that are multiples of {WIDTH_UNIT}, and heads up to {LARGEST_HEAD}"
    if not variants():
        return "needs an x86 CPU with AVX2"
    if not shutil.which(_compiler()):
        return f"needs {_compiler()}, which is not installed"
    try:
        load(variants()[0])
    except subprocess.CalledProcessError as error:
        return f"did not compile ({error.stderr.strip().splitlines()[:1]})"
    except OSError as error:
        return f"did not load ({error})"
    return None


@cache
def load(variant: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("blocks.c"), f"{folder}/blocks.so"
        flags = f"{_FLAGS} {VARIANTS[variant][1]}".split()
        command = [_compiler(), *flags, str(source), "-o", built, "-lm"]
        subprocess.run(command, check=True, capture_output=True, text=True)
        library = ctypes.CDLL(built)
    work = POINTER(Work)
    library.forward.argtypes = [POINTER(Block), c_void_p, c_int64, work, POINTER(Step), c_void_p]
    library.head.argtypes = [POINTER(Norm), POINTER(Weight), work, c_void_p, c_void_p]
    return library


def _compiler() -> str:
    return os.environ.get("CC", "gcc")
