"""The verifier: judges whether sources support a claim, whoever wrote it."""

import asyncio
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from app.text.sources import Message
from app.verifier.card import VerifierCard
from app.verifier.finding import Evidence, Finding, details_of
from app.verifier.grounding import Grounding, grounding_of, require_within_limit
from app.verifier.inputs import CALL, Context, Input, Query, without_markup
from app.verifier.library import Library
from app.verifier.outputs import FAULT, KINDS, STANCES, Logits
from app.verifier.segment import Segment
from app.verifier.tokens import Tokens
from probes.linear import sigmoid

# Log-odds. Below it, no statement is shown beside a claim that is not decided.
LEAST_EVIDENCE = -2.0

_PART = re.compile(r".{1,600}(?:\s|$)|.{1,600}", re.DOTALL)  # A longer claim is read in parts.


class Reader(Protocol):
    runs_on: str  # Its device and precision.

    async def read(self, segments: Sequence[Segment]) -> list[Logits]: ...

    def close(self) -> None: ...


class Verifier:
    def __init__(self, card: VerifierCard, tokens: Tokens, encoder: Reader) -> None:
        self.card, self.tokens, self.encoder = card, tokens, encoder

    def check(self, messages: Sequence[Message], sources: Sequence[str] | None = None) -> "Check":
        """Begin on one conversation. Nothing is read yet, but its size is checked."""
        require_within_limit(messages, sources or ())
        return Check(self, messages, sources)

    def close(self) -> None:
        self.encoder.close()


class Check:
    """One conversation. Its sources are read once, for all its claims, candidates and retries."""

    def __init__(
        self, verifier: Verifier, messages: Sequence[Message], sources: Sequence[str] | None
    ) -> None:
        self._verifier, self._messages, self._sources = verifier, messages, sources
        self._grounding: Grounding | None = None
        self._contexts: dict[bool, Context] = {}  # By whether they are for a tool call.
        self._lock = asyncio.Lock()

    async def has_sources(self) -> bool:
        """Whether there are `sources`, even none, a tool's result, or a passage in some turn."""
        if self._sources is not None or any(each["role"] == "tool" for each in self._messages):
            return True
        return (await self._grounded()).has_passages

    async def judge(self, queries: Sequence[Query], *, of_call: bool = False) -> list[Finding]:
        """`of_call`: they are a tool call's arguments, which the user's own words support too."""
        grounding = await self._grounded()
        parts = [
            [_part(query, m) for m in _PART.finditer(query.claim)] or [query] for query in queries
        ]
        async with self._lock:
            context = await asyncio.to_thread(self._context, grounding, of_call)
            readings = await asyncio.to_thread(
                lambda: {part: context.readings(part) for own in parts for part in own}
            )
        segments = [each.segment for own in readings.values() for each in own]
        logits = dict(zip(segments, await self._verifier.encoder.read(segments), strict=True))

        def finding(part: Query) -> Finding:
            found = [
                self._finding(part, each, logits[each.segment], context.library, grounding)
                for each in readings[part]
            ]
            return _weakest(found)

        return await asyncio.to_thread(lambda: [_whole(own, [*map(finding, own)]) for own in parts])

    async def context(self) -> Context:
        """Return what writes the encoder's input for a claim, for training on the same tokens."""
        return self._context(await self._grounded(), of_call=False)

    async def _grounded(self) -> Grounding:
        async with self._lock:
            tokens, read = self._verifier.tokens, self._verifier.encoder.read
            self._grounding = self._grounding or await grounding_of(
                self._messages, self._sources or (), tokens, read
            )
            return self._grounding

    def _context(self, grounding: Grounding, of_call: bool) -> Context:
        if of_call not in self._contexts:
            passages = [*grounding.passages, *(grounding.said if of_call else ())]
            library = Library(self._verifier.tokens, [each.statements for each in passages])
            user = CALL if of_call else grounding.situation
            self._contexts[of_call] = Context(self._verifier.tokens, library, user)
        return self._contexts[of_call]

    def _finding(
        self, query: Query, read: Input, logits: Logits, library: Library, grounding: Grounding
    ) -> Finding:
        if not math.isfinite(logits.support):
            raise FloatingPointError("The verifier's figures are not all numbers.")
        probability = self._verifier.card.calibrated(logits.support)
        kind = KINDS[int(logits.kind.argmax())]
        # What asserts nothing needs no support. So a sentence that lacks support asserts something.
        kind = "claim" if kind != "language" and probability < 0.5 else kind
        details = []
        for start, end in details_of(without_markup(query.claim)):
            own = [
                at
                for at, (a, b) in enumerate(read.claim_offsets, read.claim_start)
                if a < end and start < b
            ]
            at_fault = float(sigmoid(logits.tags[own, FAULT].max())) if own else 1.0
            details.append((start, end, 1 - (1 - probability) * at_fault))
        evidence = _evidence(read, logits, probability, library, grounding)
        return Finding(kind, probability, logits.support, tuple(details), evidence)


def _evidence(
    read: Input, logits: Logits, probability: float, library: Library, grounding: Grounding
) -> Evidence | None:
    stance = "supports" if probability >= 0.5 else STANCES[1 + int(logits.stance[1:].argmax())]
    ranked = ((logits.of_statement(*span), index) for index, span in read.statements.items())
    log_odds, index = max(ranked, default=(-math.inf, None))
    if index is None or (stance == "related" and log_odds < LEAST_EVIDENCE):
        return None
    passage = [*grounding.passages, *grounding.said][library.passage_of[index]]
    return passage.quoted(library.statements[index], stance)


def _part(query: Query, match: re.Match[str]) -> Query:
    before = query.claim[max(match.start() - 300, 0) : match.start()]
    return replace(query, claim=match[0], earlier=before or query.earlier)


def _whole(parts: Sequence[Query], findings: Sequence[Finding]) -> Finding:
    """A claim is as likely as its least likely part."""
    details, at = [], 0
    for part, finding in zip(parts, findings, strict=True):
        details += [(at + start, at + end, own) for start, end, own in finding.details]
        at += len(part.claim)
    return replace(_weakest(findings), details=tuple(details))


def _weakest(findings: Sequence[Finding]) -> Finding:
    """Return the least likely. It asserts something if any of them does."""
    kinds = {each.kind for each in findings}
    kind = next(each for each in ("language", *KINDS) if each in kinds)
    return replace(min(findings, key=lambda each: each.probability), kind=kind)
