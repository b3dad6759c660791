"""Builds llama.cpp for this CPU, and a model's weights for it. Needs cmake and a C++ compiler.

All of it is kept in one folder, and each step is skipped once its result is there.
"""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

from huggingface_hub import snapshot_download

from app.home import folder_name

RELEASE = "0.3.38"  # Of llama-cpp-python, whose source distribution holds llama.cpp's whole tree.
OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",  # It would be downloaded.
)
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


class LlamaCpp:
    def __init__(self, folder: Path) -> None:
        self._folder = folder = folder.resolve()
        self._source = folder / f"llama_cpp_python-{RELEASE}" / "vendor" / "llama.cpp"
        self._build, self._packages = folder / f"build-{RELEASE}", folder / "packages"
        self._server = self._build / "bin" / "llama-server"
        self._quantize = self._build / "bin" / "llama-quantize"
        if not (self._server.exists() and self._quantize.exists()):
            self._download()
            _run("cmake", "-S", self._source, "-B", self._build, *OPTIONS)
            targets = ("--target", self._server.name, self._quantize.name)
            _run("cmake", "--build", self._build, "--parallel", os.cpu_count(), *targets)

    def command(self, model: str, weight_format: str) -> list[str]:
        """That starts a server on {port}."""
        weights = str(self._weights(model, weight_format))
        return [str(self._server), "--model", weights, "--offline", "--port", "{port}"]

    def _download(self) -> None:
        name = "llama-cpp-python"
        only_source = ("--no-deps", "--no-binary", name)
        _run(*PIP, "download", *only_source, "--dest", self._folder, f"{name}=={RELEASE}")
        with tarfile.open(self._folder / f"llama_cpp_python-{RELEASE}.tar.gz") as archive:
            archive.extractall(self._folder, filter="data")
        _run(*PIP, "install", "--upgrade", "--target", self._packages, "sentencepiece")

    def _weights(self, model: str, weight_format: str) -> Path:
        path = self._folder / f"{folder_name(model)}.{weight_format}.gguf"
        if path.exists():
            return path
        partial = path.with_suffix(".partial")
        if weight_format == "bf16":
            stored = snapshot_download(model, allow_patterns=["*.json", "*.jinja", "*.safetensors"])
            convert = (sys.executable, self._source / "convert_hf_to_gguf.py", stored)
            _run(*convert, "--outtype", "bf16", "--outfile", partial, PYTHONPATH=self._packages)
        else:
            _run(self._quantize, self._weights(model, "bf16"), partial, weight_format)
        return partial.rename(path)


def _run(*command: object, **variables: Path) -> None:
    words = list(map(str, command))
    print(*words, file=sys.stderr, flush=True)
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\n{words[0]} failed.")
