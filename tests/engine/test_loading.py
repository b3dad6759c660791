"""A model that cannot be loaded gets one plain message. The hub here is a mock on loopback."""

import hashlib
import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import tiny
import torch
from engine.harness import assert_as_transformers, loaded, prompt, refusal, run, stock, warnings
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, Mistral3Config

from app.engine.checkpoint import open_checkpoint
from app.engine.interface import Request, Sampling
from app.engine.local import devices, loading, weights
from app.engine.local.runners import choosing
from app.engine.settings import EngineSettings
from app.errors import UserError

COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    """Serves `server.folder` as acme/tiny, and acme/locked to nobody."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        path = self.path.partition("?")[0]
        file, body = self.server.folder / Path(path).name, b""
        if "acme/locked" in path:
            status, headers = 403, {"X-Error-Code": "GatedRepo"}
        elif "acme/tiny/" not in f"{path}/":
            status, headers = 401, {"X-Error-Code": "RepoNotFound"}
        elif "/v9" in path:
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif path.startswith("/api/"):
            listed = [] if "/tree/" in path else {"id": "acme/tiny", "sha": COMMIT, "siblings": []}
            status, headers, body = 200, {}, json.dumps(listed).encode()
        elif file.is_file():
            body = file.read_bytes()
            status, headers = 200, {"ETag": hashlib.sha256(body).hexdigest()}
        else:
            status, headers = 404, {"X-Error-Code": "EntryNotFound"}
        self.send_response(status)
        for header in {**headers, "X-Repo-Commit": COMMIT, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def folder(llama_folder, tmp_path):
    return Path(shutil.copytree(llama_folder, tmp_path / "model"))


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder = folder
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # It keeps its endpoint.
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


def rewrite(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_downloading_and_loading_show_progress_on_standard_error_only(hub, capfd):
    with loaded("acme/tiny") as engine:
        assert (engine.model.checkpoint.name, engine.model.checkpoint.revision) == (
            "acme/tiny",
            COMMIT,
        )
    shown = capfd.readouterr()
    assert "model.safetensors: 100%" in shown.err
    assert "Loading weights: 100%" in shown.err
    assert shown.out == ""


def test_a_downloaded_model_in_shards_loads_offline(hub, folder, monkeypatch):
    model = stock(folder)
    (folder / "model.safetensors").rename(folder / "unused")
    model.save_pretrained(folder, max_shard_size="200KB")
    with loaded("acme/tiny") as online:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with loaded("acme/tiny") as offline:
        assert offline.model.checkpoint.fingerprint == online.model.checkpoint.fingerprint
    assert "is not in the cache" in refusal("acme/other")


@pytest.mark.parametrize(
    ("name", "settings", "advice"),
    [
        ("acme/tnyi", {}, "Check the spelling"),
        ("acme/gated-deltanet", {}, "Check the spelling"),
        ("./no/such/folder", {}, "no such folder"),
        ("acme/locked", {}, "Accept its licence"),
        ("acme/tiny", {"revision": "v9"}, "no revision v9"),
    ],
)
def test_a_model_that_the_hub_does_not_supply_is_explained(hub, name, settings, advice):
    message = refusal(name, **settings)
    assert name in message
    assert advice in message


def drop_a_weight(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["model.layers.1.mlp.up_proj.weight"]
    save_file(tensors, folder / "model.safetensors")


def truncate(folder):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])


def store_as_fp8(folder):
    """As older ModelOpt checkpoints are, with no word of it in config.json."""
    tensors = load_file(folder / "model.safetensors")
    name = "model.layers.1.mlp.up_proj.weight"
    tensors[name] = (tensors[name] * 100).to(torch.float8_e4m3fn)
    save_file(tensors | {f"{name}_scale": torch.tensor(0.01)}, folder / "model.safetensors")


def declare(**scheme):
    return lambda folder: rewrite(folder / "config.json", quantization_config=scheme)


OWN_CODE = {"model_type": "novel", "auto_map": {"AutoConfig": "novel.Config"}}


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (drop_a_weight, "lack 1 of its weights"),
        (truncate, "damaged"),
        (store_as_fp8, "stored as float8_e4m3fn by a method that"),
        (declare(quant_method="modelopt", quant_algo="FP8"), "quantised by modelopt, which"),
        (declare(quant_algo="FP8"), "quantised by an unnamed method"),
        (lambda f: (f / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda f: (f / "config.json").unlink(), "config.json"),
        (lambda f: (f / "config.json").write_text("{"), "JSON"),
        (lambda f: [file.unlink() for file in f.glob("tokenizer*")], "tokenizer"),
        (lambda f: rewrite(f / "config.json", model_type="t5"), "not a causal language model"),
        (lambda f: rewrite(f / "config.json", **OWN_CODE), "--trust-remote-code"),
    ],
)
def test_a_folder_that_is_not_a_whole_model_is_explained(folder, damage, advice):
    damage(folder)
    assert advice in refusal(folder)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"device": "gpu"}, "Use cpu, cuda, cuda:N or mps"),
        ({"device": "cuda:99"}, "no such CUDA device"),
        ({"max_model_len": 5000}, "own 1024"),
        ({"max_model_len": 500, "kv_cache_tokens": 100}, "less than --max-model-len"),
        ({"kv_cache_tokens": 10**12}, "memory has room for"),
        ({"runner": "native"}, "The native runner cannot run"),
    ],
)
def test_settings_that_cannot_be_met_are_explained(llama_folder, settings, advice):
    assert advice in refusal(llama_folder, **settings)


def test_too_little_memory_for_the_weights_is_said_before_loading(llama_folder, monkeypatch):
    monkeypatch.setattr(weights, "free_memory", lambda device: 1000)
    assert "GB free. Use a smaller model" in refusal(llama_folder)


def test_weights_count_as_packed_where_only_the_text_model_says_so(llama_folder, monkeypatch):
    checkpoint = open_checkpoint(EngineSettings(str(llama_folder), dtype="float32"))
    config = Mistral3Config()
    config.text_config.quantization_config = {"quant_method": "fp8"}
    monkeypatch.setattr(weights, "free_memory", lambda device: 1000)
    with pytest.raises(UserError, match=r"needs 8\.0 GB"):
        weights.load_weights(replace(checkpoint, config=config, parameters=8 * 10**9))


def test_memory_that_runs_out_while_loading_is_explained(llama_folder, monkeypatch):
    def exhausted(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", exhausted)
    assert "memory ran out" in refusal(llama_folder)


def test_little_memory_shortens_the_context_unless_one_was_asked_for(llama_folder, monkeypatch):
    token_bytes = 3 * 2 * 2 * 16 * 4  # Layers, keys and values, heads, head size, float32.
    monkeypatch.setattr(loading, "free_memory", lambda *_: 400 * token_bytes)
    with loaded(llama_folder, kv_cache_tokens=None) as engine:
        assert engine.model.context == 200
    assert "400 tokens" in refusal(llama_folder, kv_cache_tokens=None, max_model_len=500)


def test_weights_moved_one_by_one_are_those_that_transformers_would_load(tmp_path):
    folder = tiny.build(tmp_path, tie_word_embeddings=True)
    checkpoint = open_checkpoint(EngineSettings(str(folder), dtype="bfloat16", device="cpu"))
    moved, whole = (
        dict([*model.named_parameters(), *model.named_buffers()])
        for model in (weights.load_piecemeal(checkpoint), weights.load_weights(checkpoint))
    )
    torch.testing.assert_close(moved, whole, rtol=0, atol=0)


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "CGROUP", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert devices.free_memory(torch.device("cpu")) == 700
    (tmp_path / "memory.max").write_text("max\n")
    assert devices.free_memory(torch.device("cpu")) > 10**6


def drop_a_layer(model):
    model.model.layers.pop(1)


def change_only_a_tap(model):
    """The block's output is as before, so no logit shows it."""
    block = model.model.layers[1]
    block.mlp.down_proj.weight.data = block.mlp.down_proj.weight * 2
    inner = block.mlp
    block.register_forward_pre_hook(lambda *_: hooks.append(inner.register_forward_hook(halve)))
    block.register_forward_hook(lambda *_: hooks.pop().remove())
    hooks, halve = [], lambda _, __, output: output / 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (drop_a_layer, "failed with"),
        (lambda model: model.model.norm.weight.data.neg_(), "by 2 in the logits"),
        (change_only_a_tap, "by 1 in model.layers.1.mlp"),
    ],
)
def test_a_fast_path_that_disagrees_with_transformers_is_passed_over_with_a_warning(
    llama_folder, stock_llama, monkeypatch, caplog, fault, cause
):
    monkeypatch.setattr(choosing, "fuse", fault)
    with loaded(llama_folder) as engine:
        assert_as_transformers(run(engine, Request(prompt(5), 3))[0], stock_llama)
    (warning,) = warnings(caplog)
    assert warning.startswith("The slower packed runner is used. The fused runner ")
    assert cause in warning


def test_a_model_whose_own_cache_is_wrong_runs_without_one(llama_folder, stock_llama, monkeypatch):
    monkeypatch.setattr("transformers.DynamicCache.get_seq_length", lambda *_, **__: 0)
    with loaded(llama_folder, device_map="auto") as engine:
        assert engine.model.runner == "uncached"
        assert_as_transformers(run(engine, Request(prompt(5), 3))[0], stock_llama)


def test_the_fastest_runner_is_taken_without_a_warning(llama_folder, caplog):
    with loaded(llama_folder):
        assert not warnings(caplog)


def test_the_fingerprint_follows_the_weights_and_not_their_precision(folder, tmp_path):
    def fingerprint(source):
        return open_checkpoint(EngineSettings(model=str(source))).fingerprint

    original = fingerprint(folder)
    stock(folder, torch.bfloat16).save_pretrained(folder)
    assert fingerprint(folder) == original != fingerprint(tiny.build(tmp_path / "other", seed=1))


def test_sampling_and_stop_tokens_default_to_the_generation_config(folder, llama):
    assert llama.model.default_sampling == Sampling()
    options = {"do_sample": True, "temperature": 0.6, "top_p": 0.9, "top_k": 20}
    rewrite(folder / "generation_config.json", eos_token_id=list(range(384)), **options)
    with loaded(folder) as engine:
        assert engine.model.default_sampling == Sampling(0.6, 0.9, 20)
        assert run(engine, Request(prompt(3), 5))[0].ids == ()


def test_the_engine_imports_without_the_web_stack():
    hidden = "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None)"
    command = [sys.executable, "-c", f"{hidden}; import app.engine.checkpoint"]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
