"""Checks the engine on a card, with random weights in the shape of Llama-3.1-8B. No download.

    python -m benchmarks.gpu_check [--precisions auto 8bit 4bit] [--out gpu-check.json]

At each precision it compares log-probabilities, activations and a linear probe's scores with those
of plain transformers at that precision, and times decoding with and without taps. The weights take
16 GB in the temporary folder.
"""

import argparse
import gc
import json
import random
import sys
import tempfile
import time
import traceback
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from app.engine.checkpoint import open_checkpoint
from app.engine.interface import Activations, Checkpoint, Request, Token
from app.engine.local.devices import choose_device
from app.engine.local.engine import LocalEngine
from app.engine.local.loading import load_local_engine
from app.engine.local.runners.taps import capture
from app.engine.local.weights import load_weights
from app.engine.settings import EngineSettings
from app.errors import UserError
from benchmarks.engine import run

Json = dict[str, Any]
Reply = tuple[Request, list[Token]]

LLAMA_8B = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
}
PROMPT_LENGTHS = (9, 10, 150, 1500)  # Two share an attention call, and the last takes two chunks.
REPLY_TOKENS, CLIENTS, ROUNDS = 32, (1, 16), 3
LIMITS = {"activations": 0.05, "logprobs": 0.05, "probe_scores": 0.02}
LOOSER_IN_8_BITS = 2  # Its products round their inputs too, by what else is in the batch.
MOST_STRANDED = 512 << 20


def write_model(folder: Path, shape: Json, device: torch.device) -> None:
    """A file for each weight. Products keep their input's size, so rounding does not snowball."""
    config = AutoConfig.for_model("llama", **shape, eos_token_id=None, dtype="bfloat16")
    config.save_pretrained(folder)
    with torch.device("meta"):
        weights = AutoModelForCausalLM.from_config(config).state_dict()
    chance, files = torch.Generator(device).manual_seed(0), {}
    for name, like in weights.items():
        weight = torch.randn(like.shape, generator=chance, device=device)
        if like.ndim == 1:
            weight = 1 + weight / 10
        elif "embed" not in name:
            weight /= like.shape[1] ** 0.5
        files[name] = f"{name}.safetensors"
        save_file({name: weight.bfloat16().cpu()}, folder / files[name], {"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=bytewise).save_pretrained(folder)


def check(settings: EngineSettings) -> Json:
    """The engine and then transformers, so that the card never holds both."""
    checkpoint = open_checkpoint(settings)
    result, replies = _run_engine(checkpoint)
    gc.collect()
    errors = disagreement(checkpoint, replies)
    slack = LOOSER_IN_8_BITS if settings.quantize == "8bit" else 1
    faults = [name for name, limit in LIMITS.items() if not errors[name] <= slack * limit]
    if result["runner"] != ("packed" if settings.quantize else "fused"):
        faults.append("runner")
    if not settings.quantize and result["stranded_bytes"] > MOST_STRANDED:
        faults.append("stranded_bytes")
    return {"precision": checkpoint.precision, **result, "errors": errors, "faults": faults}


def disagreement(checkpoint: Checkpoint, replies: list[Reply]) -> dict[str, float]:
    """Means over the replies' tokens. That of activations is relative, and at the worst tap."""
    model = load_weights(checkpoint)
    read = [_read(model, request, tokens) for request, tokens in replies]
    logprobs, expected = (np.concatenate(parts) for parts in zip(*read, strict=True))
    tokens = [token for _, own in replies for token in own]
    actual = np.array([token.activations for token in tokens])
    distances = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    scores = _probe_scores(actual, expected) - _probe_scores(expected, expected)
    return {
        "activations": float(distances.mean(0).max()),
        "logprobs": float(np.abs([token.logprob for token in tokens] - logprobs).mean()),
        "probe_scores": float(np.abs(scores).mean()),
    }


def _run_engine(checkpoint: Checkpoint) -> tuple[Json, list[Reply]]:
    start = time.perf_counter()
    with closing(load_local_engine(checkpoint)) as engine:
        result = {
            "runner": engine.model.runner,
            "load_seconds": time.perf_counter() - start,
            "context": engine.limits.context,
            "kv_cache_tokens": engine.limits.kv_cache_tokens,
            "stranded_bytes": torch.cuda.memory_reserved() - torch.cuda.memory_allocated(),
        }
        layers = engine.model.taps.values()
        taps = tuple(paths[at] for paths in layers for at in (len(paths) // 2, -1))
        chance = random.Random(0)
        requests = [_request(chance, length, taps) for length in PROMPT_LENGTHS]
        replies = [
            (request, [token for update in own.updates for token in update.tokens])
            for request, own in zip(requests, run(engine, requests), strict=True)
        ]
        result["tokens_a_second"] = {n: _speed(engine, chance, n, taps) for n in CLIENTS}
    return result, replies


def _request(chance: random.Random, length: int, taps: tuple[str, ...]) -> Request:
    return Request(tuple(chance.choices(range(256), k=length)), REPLY_TOKENS, taps=taps)


def _speed(engine: LocalEngine, chance: random.Random, clients: int, taps: tuple[str, ...]) -> Json:
    """Medians of alternating rounds, on fresh prompts."""
    paces: dict[str, list[float]] = {"with_taps": [], "without": []}
    for _ in range(ROUNDS):
        for name, own in zip(paces, (taps, ()), strict=True):
            runs = run(engine, [_request(chance, 32, own) for _ in range(clients)])
            paces[name].append(clients * REPLY_TOKENS / max(each.times[-1] for each in runs))
    return {name: float(np.median(own)) for name, own in paces.items()}


@torch.inference_mode()
def _read(model: Any, request: Request, tokens: list[Token]) -> tuple[np.ndarray, Activations]:
    """One plain pass -> log-probabilities: [tokens]; activations: [tokens, taps, hidden]."""
    ids = torch.tensor([[*request.prompt, *(token.id for token in tokens)]], device=model.device)
    rows = torch.arange(len(request.prompt), ids.shape[1], device=model.device)
    with capture(model, list(request.taps), rows) as tapped:
        logits = model(ids, logits_to_keep=rows - 1, use_cache=False).logits[0].float()
    logprobs = logits.log_softmax(-1).gather(1, ids[0, rows, None])[:, 0]
    activations = torch.stack([tapped[tap] for tap in request.taps], dim=1).float()
    return logprobs.cpu().numpy(), activations.cpu().numpy()


def _probe_scores(activations: Activations, training: Activations) -> np.ndarray:
    """Of a logistic head with random weights, on standardised features as a trained one is."""
    features = ((activations - training.mean(0)) / training.std(0)).reshape(len(activations), -1)
    head = np.random.default_rng(0).normal(0, features.shape[1] ** -0.5, features.shape[1])
    return np.asarray(1 / (1 + np.exp(-features @ head)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    precisions = ["auto", "8bit", "4bit"]
    parser.add_argument("--precisions", nargs="+", choices=precisions, default=precisions)
    parser.add_argument("--out", type=Path, default="gpu-check.json")
    asked, settings = parser.parse_args(), EngineSettings(device="cuda", drafting=False)
    try:
        device = choose_device(settings)
    except UserError:
        sys.exit("This check needs a CUDA device, and PyTorch sees none.")
    results: dict[str, Json] = {}
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), LLAMA_8B, device)
        for name in asked.precisions:
            quantize = None if name == "auto" else name
            try:
                results[name] = check(replace(settings, model=folder, quantize=quantize))
            except Exception as error:
                traceback.print_exc()
                results[name] = {"faults": [repr(error)]}
            print(name, json.dumps(results[name]), flush=True)
            gc.collect()
    libraries = {name: version(name) for name in ("torch", "transformers", "bitsandbytes")}
    card = torch.cuda.get_device_name(device)
    report = {"version": 1, "card": card, "libraries": libraries, "results": results}
    asked.out.write_text(json.dumps(report, indent=2))
    sys.exit(any(result["faults"] for result in results.values()))


if __name__ == "__main__":
    main()
