"""A stand-in for the verifier that needs no encoder, and goes by what a test can see at a glance.

A claim is supported (0.95) if every number and capitalised word in it stands in the sources, and
else gets 0.05. Those words are its details. `kinds` says what asserts nothing.
"""

import asyncio
import re
import threading
from types import SimpleNamespace

from app.verifier.card import EncoderCard, VerifierCard
from app.verifier.finding import Evidence, Finding
from app.verifier.grounding import require_within_limit
from probes.linear import log_odds_of

SUPPORTED, UNSUPPORTED = 0.95, 0.05
PASTED = "Passage:"  # A turn that holds this holds a passage.
KINDS = {"Hello": "other", "?": "other", "query:": "other", "No idea": "refusal", "Das": "language"}

_FACT = re.compile(r"\d+|(?<=.)\b[A-Z][a-z]+")


class ScriptedVerifier:
    def __init__(self, **card):
        self.card = VerifierCard(encoder=EncoderCard(name="scripted"), **card)
        self.encoder = SimpleNamespace(runs_on="nothing")
        self.gate = threading.Event()  # While it is clear, `judge` waits.
        self.reset()

    def reset(self):
        self.batches, self.waiting, self.failure = [], 0, None
        self.answers_nothing = False  # Then no short answer, read alone, is supported.
        self.gate.set()

    @property
    def queries(self):
        return [query for batch in self.batches for query in batch]

    def check(self, messages, sources=None):
        require_within_limit(messages, sources or ())
        return _Check(self, messages, sources)

    def close(self):
        self.gate.set()


class _Check:
    def __init__(self, verifier, messages, sources):
        self._verifier, self._sources = verifier, sources
        texts = [m["content"] for m in messages if m["role"] != "assistant"]
        results = [m["content"] for m in messages if m["role"] == "tool"]
        self._in_turns, self._said = results + [t for t in texts if PASTED in t], texts

    async def has_sources(self):
        return self._sources is not None or bool(self._in_turns)

    async def judge(self, queries, *, of_call=False):
        verifier = self._verifier
        verifier.batches.append(list(queries))
        verifier.waiting += 1
        try:
            while not verifier.gate.is_set():
                await asyncio.sleep(0.002)
        finally:
            verifier.waiting -= 1
        if verifier.failure:
            raise verifier.failure
        return [self._finding(query, of_call) for query in queries]

    def _finding(self, query, of_call):
        claim = query.claim
        known = " ".join([*(self._sources or ()), *(self._said if of_call else self._in_turns)])
        details = [
            (*fact.span(), SUPPORTED if fact[0] in known else UNSUPPORTED)
            for fact in _FACT.finditer(claim)
        ]
        probability = min((own for _, _, own in details), default=SUPPORTED)
        if query.is_answer and self._verifier.answers_nothing:
            probability = UNSUPPORTED
        kind = next((kind for mark, kind in KINDS.items() if mark in claim), "claim")
        evidence = self._evidence(claim, "supports" if probability > 0.5 else "contradicts")
        log_odds = float(log_odds_of(probability))
        return Finding(kind, probability, log_odds, tuple(details), evidence)

    def _evidence(self, claim, stance):
        found = [
            Evidence(sentence[0], stance, index, *sentence.span())
            for index, source in enumerate(self._sources or ())
            for sentence in re.finditer(r"\S[^.]*\.?", source)
        ]
        words = set(claim.split())
        return max(found, key=lambda each: len(words & set(each.text.split())), default=None)
