"""Drives an engine, and works out with plain transformers what it should have said."""

import queue
import random
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

from app.engine.checkpoint import open_checkpoint
from app.engine.interface import Request
from app.engine.local.engine import LocalEngine
from app.engine.local.guidance import Guidance
from app.engine.local.loading import load_local_engine
from app.engine.settings import EngineSettings
from app.errors import UserError

PATIENCE = 120  # Seconds, after which a silent engine fails the test.


@dataclass
class Reply:
    """Collects one request's updates."""

    request: Request
    updates: list = field(default_factory=list)
    ended: queue.SimpleQueue = field(default_factory=queue.SimpleQueue)

    def __call__(self, update):
        self.updates.append(update)
        if update.finish:
            self.ended.put(None)

    def wait(self):
        self.ended.get(timeout=PATIENCE)
        return self

    @property
    def last(self):
        return self.updates[-1]

    @property
    def tokens(self):
        return [token for update in self.updates for token in update.tokens]

    @property
    def ids(self):
        return tuple(token.id for token in self.tokens)

    @property
    def figures(self):
        return np.array([(t.logprob, t.logit, t.entropy) for t in self.tokens]).reshape(-1, 3)

    @property
    def activations(self):
        """[captured prompt tokens + reply tokens, taps, hidden]"""
        prompt = [u.prompt_activations for u in self.updates if u.prompt_activations is not None]
        return np.concatenate([*prompt, *(token.activations[None] for token in self.tokens)])


def start(engine, *requests):
    replies = [Reply(request) for request in requests]
    engine.submit((reply.request, reply) for reply in replies)
    return replies


def run(engine, *requests):
    """All at once, so that they share steps."""
    return [reply.wait() for reply in start(engine, *requests)]


def run_singly(engine, *requests):
    return [run(engine, request)[0] for request in requests]


def loaded(source, **settings):
    defaults = {"model": str(source), "dtype": "float32", "device": "cpu", "kv_cache_tokens": 2048}
    return closing(load_local_engine(open_checkpoint(EngineSettings(**defaults | settings))))


def refusal(source, **settings):
    with pytest.raises(UserError) as caught, loaded(source, **settings):
        pass
    assert "\n" not in str(caught.value)
    return str(caught.value)


def fresh(engine, *, runner=None, stop_tokens=(), **limits):
    """Another engine on the same weights, with an empty prefix cache. Use one at a time."""
    limits = replace(engine.limits, **{"max_waiting": 4096, "longest_stall": 0} | limits)
    guidance = Guidance(engine.model.checkpoint.tokenizer, limits.vocabulary, stop_tokens)
    runner = runner or engine.runner
    return closing(LocalEngine(engine.model, runner, guidance, limits, stop_tokens))


class Watched:
    """A runner that records its passes, and calls `before` ahead of each."""

    def __init__(self, runner, before=lambda feeds: None):
        self.model, self.cache, self.passes = runner.model, runner.cache, []
        self._runner, self._before = runner, before

    def run(self, feeds):
        self.passes.append(feeds)
        self._before(feeds)
        return self._runner.run(feeds)


def prompt(length, seed=0):
    return tuple(random.Random(f"{length} {seed}").choices(range(3, tiny.VOCABULARY), k=length))


def every_tap(engine):
    return tuple(path for paths in engine.model.taps.values() for path in paths)


def warnings(caplog):
    own = (record for record in caplog.records if record.name.startswith("app."))
    return [record.getMessage() for record in own if record.levelname == "WARNING"]


def stock(source, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(source, dtype=dtype, attn_implementation="eager")


@torch.inference_mode()
def teacher_forced(model, tokens, taps=()):
    """One plain pass -> logits: [tokens, vocabulary]; activations: [tokens, taps, hidden]."""
    seen = {}

    def keep(module, _, output):
        output = output[0] if isinstance(output, tuple) else output
        seen[module] = output.reshape(len(tokens), -1).float().cpu().clone()

    modules = [model.get_submodule(tap) for tap in taps]
    hooks = [module.register_forward_hook(keep) for module in modules]
    logits = model(torch.tensor([tokens], device=model.device), use_cache=False).logits[0]
    for hook in hooks:
        hook.remove()
    return logits.float().cpu(), np.stack([seen[m] for m in modules], axis=1) if taps else None


def assert_close(actual, expected, tolerance):
    """Relative to the size of the whole vector along the last axis, or to 1 if that is less."""
    assert actual.shape == expected.shape
    scale = np.maximum(np.linalg.norm(expected, axis=-1), 1)
    assert (np.linalg.norm(actual - expected, axis=-1) / scale).max() <= tolerance


def assert_as_transformers(reply, model, tolerance=1e-4):
    request = reply.request
    assert reply.last.error is None
    assert reply.ids
    logits, activations = teacher_forced(model, request.prompt + reply.ids, request.taps)
    logits = logits[len(request.prompt) - 1 : -1]
    logprobs, chosen = logits.log_softmax(-1), (range(len(logits)), list(reply.ids))
    if request.forced is None and not request.sampling.temperature and tolerance <= 1e-4:
        assert reply.ids == tuple(logits.argmax(-1).tolist())
    entropies = -(logprobs.exp() * logprobs).sum(-1)
    expected = np.stack([logprobs[chosen], logits[chosen], entropies], axis=1)
    assert_close(reply.figures, expected, tolerance)
    if request.taps:
        first = max(len(request.prompt) - request.prompt_captures, 0)
        assert_close(reply.activations, activations[first:], tolerance)


def assert_same(replies, others, tolerance=1e-4):
    for reply, other in zip(replies, others, strict=True):
        assert reply.ids
        assert (reply.ids, reply.last.finish) == (other.ids, other.last.finish)
        assert_close(reply.figures, other.figures, tolerance)
        if reply.request.taps:
            assert_close(reply.activations, other.activations, tolerance)
