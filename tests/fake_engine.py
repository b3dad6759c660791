"""An `Engine` with no model: it says what a test scripts, a token a step, on its own thread.

A token's activations depend only on it and its position, and its figures on the token before too.
So a text scores the same whether it is generated or read. Unscripted, it babbles until cut off.
A script must follow its request's constraint, which babble ignores.
"""

import random
import re
import threading
import time
import zlib
from collections import deque
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate

import numpy as np
import tiny
from llguidance import LLMatcher, LLTokenizer
from transformers import PretrainedConfig

from app.engine.interface import (
    Checkpoint,
    EngineStoppedError,
    Listener,
    Load,
    Model,
    OverloadedError,
    Sampling,
    Token,
    Update,
)
from app.engine.settings import EngineSettings
from app.text.detokenizer import spell
from app.text.prompt import PromptBuilder

HIDDEN, LAYERS, CONTEXT = 64, 3, 1024
VOCABULARY = tiny.VOCABULARY  # A real checkpoint's larger ids wrap around.
SUFFIXES = {"residual": "", "mlp": ".mlp", "attention": ".self_attn"}


def checkpoint(chat_template=tiny.CHATML):
    """The tiny tokenizer, and no weights."""
    config = PretrainedConfig(vocab_size=VOCABULARY, hidden_size=HIDDEN, num_hidden_layers=LAYERS)
    tokenizer = tiny.tokenizer(chat_template)
    return Checkpoint(EngineSettings("tiny"), config, tokenizer, None, "fake", 0, "cpu", "float32")


def axis(index, length=100.0):
    """Activations for `dictate` that stand far out of the others, which are about N(0, 1)."""
    return length * np.eye(HIDDEN, dtype=np.float32)[index]


@dataclass(eq=False)
class _Flight:
    listener: Listener
    updates: deque[Update]
    cancelled: bool = False

    def cancel(self):
        self.cancelled = True


class FakeEngine:
    """It keeps to `max_running`, `max_waiting` and `max_model_len`, which overload it."""

    def __init__(self, checkpoint):
        self._settings, self._config = checkpoint.settings, checkpoint.config
        layers = range(self._config.num_hidden_layers)
        taps = {
            kind: tuple(f"model.layers.{layer}{suffix}" for layer in layers)
            for kind, suffix in SUFFIXES.items()
        }
        context = self._settings.max_model_len or CONTEXT
        self.model = Model(checkpoint, "fake", context, Sampling(), taps)
        self.alive = True
        self._prompts = PromptBuilder(checkpoint.tokenizer)
        self._spell = cache(partial(spell, self._prompts.tokenizer))
        pieces = map(self._spell, range(VOCABULARY))
        self._wordy = np.array([bool(re.fullmatch(rb" ?[A-Za-z]+", piece)) for piece in pieces])
        self._running, self._waiting = [], []
        self._changed = threading.Condition()
        self.reset()
        self._thread = threading.Thread(target=self._serve, name="fake engine", daemon=True)
        self._thread.start()

    def reset(self):
        """Forgets all that a test has told it."""
        self.requests = []  # All that it has taken.
        self._script, self._dictated, self._failures = deque(), [], []
        self.release()

    def script(self, *replies):
        """Its next replies, one a request."""
        self._script = deque(replies)

    def dictate(self, text, activations=None, *, tap=None, **figures):
        """Sets what the tokens that write `text` have, wherever it stands in a prompt or a reply.

        `activations` is a number or [HIDDEN], for `tap` or else all. `figures` are `Token`'s.
        """
        self._dictated.append((text.encode(), activations, tap, figures))

    def fail(self, error, when=lambda request: True):
        """Those requests end with `error`, in place of their first token."""
        self._failures.append((error, when))

    def hold(self):
        """Stops before each step. `held` counts those begun, the one now held among them."""
        with self._changed:
            self.held = self._allowed = 0

    def step(self, count=1):
        with self._changed:
            self._allowed += count
            self._changed.notify()

    def release(self):
        with self._changed:
            self.held, self._allowed = 0, np.inf
            self._changed.notify()

    def kill(self):
        with self._changed:
            self.alive = False
            self._changed.notify()

    def close(self):
        self.kill()
        self._thread.join()

    @property
    def load(self):
        running = len(self._running)
        return Load(running, len(self._waiting), running / self._settings.max_running)

    def submit(self, requests):
        requests = list(requests)
        assert all(r.prompt and r.length <= self.model.context for r, _ in requests)
        with self._changed:
            if not self.alive:
                raise EngineStoppedError("The engine has stopped.")
            if len(self._waiting) + len(requests) > self._settings.max_waiting:
                raise OverloadedError("The queue is full.")
            flights = []
            for request, listener in requests:
                flights.append(_Flight(listener, deque(self._updates(request))))
                self.requests.append(request)
            self._waiting += flights
            self._changed.notify()
        return flights

    def _serve(self):
        while self._begin_step():
            for flight in list(self._running):
                update = flight.updates.popleft()
                if update.finish:
                    self._running.remove(flight)
                flight.listener(update)
            time.sleep(0.001)  # Lets the event loop see each token, as it would a real one.
        for flight in self._running + self._waiting:
            flight.listener(Update(finish="error", error=EngineStoppedError("It has stopped.")))

    def _begin_step(self):
        with self._changed:
            while self.alive and not self._schedule():
                self._changed.wait()
            self.held += 1
            self._changed.wait_for(lambda: self.held <= self._allowed or not self.alive)
            return self.alive

    def _schedule(self):
        for flights in (self._running, self._waiting):
            for flight in [each for each in flights if each.cancelled]:
                flights.remove(flight)
                flight.listener(Update(finish="cancelled"))
        while self._waiting and len(self._running) < self._settings.max_running:
            self._running.append(self._waiting.pop(0))
        return self._running

    def _updates(self, request):
        """One for each token, and one that finishes."""
        for error, when in self._failures:
            if when(request):
                return [Update(finish="error", error=error)]
        start, ids = len(request.prompt), (*request.prompt, *self._reply(request))
        first = max(start - request.prompt_captures, 0)
        dictations = self._dictations(ids)
        rows = [
            self._activations(ids[at], at, request.taps, dictations.get(at, ()))
            for at in range(first, min(len(ids), request.length))
        ]
        updates = []
        for at, row in enumerate(rows[start - first :], start):
            token = self._rated(ids[at - 1], ids[at], at, request.top_logprobs)
            for *_, figures in dictations.get(at, ()):
                token = replace(token, **figures)
            updates.append(Update((replace(token, activations=row),)))
        cut_off = request.forced is None and len(ids) >= request.length
        updates.append(Update(finish="length" if cut_off else "stop"))
        if request.taps and first < start:
            updates[0] = replace(updates[0], prompt_activations=np.stack(rows[: start - first]))
        repeated = self.requests and self.requests[-1].prompt == request.prompt
        cached = min(first, start - 1) if repeated else 0
        return [replace(update, cached_tokens=cached) for update in updates]

    def _reply(self, request):
        if request.forced is not None:
            return request.forced
        if self._script:
            ids = self._prompts.reply(self._script.popleft())[0]
            assert not request.constraint or self._follows(request.constraint, ids), "Off grammar."
            return ids
        return self._babble(request)

    def _follows(self, constraint, ids):
        vocabulary = LLTokenizer(self._prompts.tokenizer.to_str(), eos_token=tiny.END)
        matcher = LLMatcher(vocabulary, constraint)
        return matcher.consume_tokens(list(ids)) and matcher.is_accepting()

    def _babble(self, request):
        token, heat = request.prompt[-1], request.sampling.temperature
        chance = np.random.default_rng(random.Random(request.sampling.seed).getrandbits(32))
        for at in range(len(request.prompt), request.length):
            noise = heat * chance.gumbel(size=VOCABULARY)
            yield (token := int(np.argmax(self._logits(token, at) + noise)))

    def _logits(self, before, at):
        return _noise("logits", before, at, VOCABULARY) + 20 * self._wordy

    def _rated(self, before, id_, at, alternatives):
        logits = self._logits(before, at)
        logprobs = logits - np.log(np.exp(logits).sum())
        best = np.argsort(-logprobs)[:alternatives].tolist() if alternatives else ()
        top = tuple((each, float(logprobs[each])) for each in best)
        entropy = -np.exp(logprobs) @ logprobs
        own = id_ % VOCABULARY
        return Token(id_, float(logprobs[own]), float(logits[own]), float(entropy), top)

    def _activations(self, id_, at, taps, dictations):
        if not taps:
            return None
        rows = np.stack([_noise(tap, id_, at, self._config.hidden_size) for tap in taps])
        for _, activations, tap, _ in dictations:
            if activations is not None:
                rows[[tap in (None, each) for each in taps]] = activations
        return rows

    def _dictations(self, ids):
        """By position."""
        found, pieces = {}, list(map(self._spell, ids))
        ends = list(accumulate(map(len, pieces)))
        for dictation in self._dictated:
            for match in re.finditer(re.escape(dictation[0]), b"".join(pieces)):
                first, last = np.searchsorted(ends, [match.start() + 1, match.end()])
                for at in range(first, last + 1):
                    found.setdefault(at, []).append(dictation)
        return found


def _noise(name, token, position, width):
    by_token, by_position = _tables(name, width)
    return by_token[token % VOCABULARY] + by_position[position % CONTEXT]


@cache
def _tables(name, width):
    chance = np.random.default_rng(zlib.crc32(name.encode()))
    sizes = (VOCABULARY, CONTEXT)
    return [chance.normal(0, 0.5**0.5, (size, width)).astype(np.float32) for size in sizes]
