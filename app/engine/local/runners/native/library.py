"""Compiles forward.c for this CPU, in a few seconds, and says which models it can run."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from app.engine.architecture import quantization_of
from app.engine.local.devices import cpu_has
from app.engine.local.runners.family import in_family
from app.engine.settings import EngineSettings

WIDTH_UNIT = 32
LARGEST_HEAD = 256
SOURCE = Path(__file__).with_name("forward.c")
FLAGS = "-O2 -mavx2 -mfma -mtune=native -fopenmp -fno-math-errno -fno-trapping-math -shared -fPIC"
VARIANTS = {  # The fastest first, with what each needs of the CPU.
    "avx512-vnni": ("avx512_bw", "avx512_vnni"),
    "avx512": ("avx512_bw",),
    "avx-vnni": ("avx_vnni",),
    "avx2": ("avx2",),
}


@dataclass(frozen=True)
class Kernels:
    library: ctypes.CDLL

    def constant(self, name: str) -> int:
        return ctypes.c_int64.in_dll(self.library, name).value

    def address(self, name: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self.library, name))


def variants() -> list[str]:
    """Those that this CPU can run."""
    return [name for name, needs in VARIANTS.items() if all(map(cpu_has, needs))]


def suits(settings: EngineSettings, config: Any) -> bool:
    """Whether the kernels would be the fastest way to run this model as asked, on a CPU.

    Where there is AMX, oneDNN's bfloat16 products use it and ours do not, so ours stand aside.
    """
    if settings.device_map or quantization_of(config) or not in_family(config):
        return False
    if settings.runner not in (None, "native") or settings.dtype not in ("auto", "bfloat16"):
        return False
    if settings.quantize:
        return settings.quantize == "int8"
    return settings.runner == "native" or not cpu_has("amx_bf16")


def obstacle(config: Any) -> str | None:
    """Why the kernels cannot run a model that they suit."""
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    widths = (config.hidden_size, config.intermediate_size, head)
    if head > LARGEST_HEAD or any(width % WIDTH_UNIT for width in widths):
        return f"needs widths that are multiples of {WIDTH_UNIT}, and heads up to {LARGEST_HEAD}"
    if not variants():
        return "needs an x86 CPU with AVX2"
    if not shutil.which(compiler()):
        return f"needs {compiler()}, which is not installed"
    try:
        load(variants()[0])
    except subprocess.CalledProcessError as error:
        return f"did not compile: {error.stderr.strip().partition(chr(10))[0]}"
    except OSError as error:
        return f"did not load: {error}"
    return None


@cache
def load(variant: str) -> Kernels:
    library = compiled(SOURCE, variant)
    library.weight_bytes.restype = ctypes.c_int64
    library.write_outputs.argtypes = [ctypes.c_void_p, *[ctypes.c_int64] * 2, ctypes.c_void_p]
    return Kernels(library)


def compiled(source: Path, variant: str) -> ctypes.CDLL:
    flags = [f"-m{needed.replace('_', '')}" for needed in VARIANTS[variant]]
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/kernels.so"
        command = [compiler(), *FLAGS.split(), *flags, str(source), "-o", built, "-lm"]
        subprocess.run(command, check=True, capture_output=True, text=True)
        return ctypes.CDLL(built)


def compiler() -> str:
    return os.environ.get("CC", "gcc")
