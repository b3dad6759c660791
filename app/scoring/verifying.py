"""Judges a reply against sources with the verifier, whoever wrote it."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from app.scoring import queries
from app.scoring.claims import Sentence, is_unfinished
from app.scoring.queries import QueryWriter, Worded
from app.scoring.routing import Sources
from app.scoring.verdict import Claim, Detail, Verdict
from app.text.sentences import Segment
from app.text.sources import Message, sources_given
from app.text.tool_calls import ToolCall
from app.verifier.card import Stacking, VerifierCard
from app.verifier.finding import Finding
from app.verifier.inputs import Query
from app.verifier.verifier import Verifier
from probes.card import CLAIMS, GREEDY, digest_of
from probes.context import words_of
from probes.linear import log_odds_of, sigmoid

logger = logging.getLogger(__name__)

LONG_TEXT = 4096  # Characters. Cutting more into sentences would hold up the event loop.
ANSWER_WEIGHT = 0.75  # Of a short answer's log-odds, where they are below those of its sentence.
LONGEST_STUB = 2  # Words. A sentence that is cut off so early has asserted nothing yet.


class VerifierError(Exception):
    """The verifier failed, and the log says why. What it was to judge goes unscored."""


class Grounded:
    """One conversation as the verifier sees it. All its candidates and retries share it."""

    def __init__(
        self,
        verifier: Verifier,
        messages: Sequence[Message],
        sources: Sequence[str] | None,
        writer: str | None = None,
    ) -> None:
        """`writer` is the fingerprint of the model whose probe also scores the reply, if any."""
        self.card = verifier.card
        self.given = sources_given(messages, sources)
        self.stacking = self.card.stacking.get(writer or "")
        self._check, self._messages = verifier.check(messages, sources), messages

    @property
    def system_prompt(self) -> str:
        """The digest by which a certificate knows the system turns."""
        return digest_of("\n\n".join(m["content"] for m in self._messages if m["role"] == "system"))

    async def kind_of_sources(self) -> Sources:
        """Return what a probe must know of the sources before the reply's first sentence."""
        try:
            return "given" if self.given else "found" if await self.has_sources() else "none"
        except VerifierError:
            return "given"  # The reply is then left to the verifier, and gets no number without it.

    async def has_sources(self) -> bool:
        try:
            return await self._check.has_sources()
        except Exception as error:
            logger.exception("The verifier could not read a conversation.")
            raise VerifierError from error

    async def findings(
        self, parts: Sequence[Worded], *, of_call: bool = False
    ) -> list[Finding | None]:
        """Return a finding for each part that has a query."""
        asked = [part.query for part in parts if part.query]
        try:
            found = iter(await self._check.judge(asked, of_call=of_call) if asked else ())
        except Exception as error:
            logger.exception("A reply could not be verified.")
            raise VerifierError from error
        return [next(found) if part.query else None for part in parts]

    async def arguments(self, calls: Sequence[ToolCall]) -> list[Sentence]:
        """Return the values in these calls' arguments. Those that state a fact are claims."""
        parts = [(at, part) for at, call in enumerate(calls) for part in queries.of_call(call)]
        findings = await self.findings([part for _, part in parts], of_call=True)
        return [
            _sentence(calls[at].arguments, part, finding, cut_off=True, call=at)
            for (at, part), finding in zip(parts, findings, strict=True)
        ]

    def threshold(self, max_error_rate: float) -> float | None:
        """The lowest probability of the verifier's own that keeps errors within the rate."""
        digest = self.system_prompt
        held = (each for each in self.card.certificates(GREEDY) if digest in each.system_prompts)
        return min((c.threshold for c in held if c.error_rate <= max_error_rate), default=None)


class Verification:
    """One reply, from its first sentence to its verdict, however it is cut into calls."""

    def __init__(self, grounded: Grounded, *, is_json: bool = False) -> None:
        self.sentences: list[Sentence] = []  # Every segment so far, with its claim if it is one.
        self.stacked = False  # The probe has a part in some claim's probability.
        self._grounded, self._is_json = grounded, is_json
        self._writer, self._start, self._earlier = QueryWriter(is_json=is_json), 0, 0
        self._seen = 0

    @property
    def is_json(self) -> bool:
        return self._writer.is_json

    def skip_to(self, text: str, start: int) -> None:
        """Begin afresh at `start`, since what lies before it turns out to be reasoning."""
        if start != self._start:
            self.sentences += unread(text, self.sentences, start)
            self._writer = QueryWriter(is_json=self._is_json, start=start)
            self._start, self._earlier = start, len(self.sentences)

    async def advance(
        self,
        text: str,
        probed: Sequence[Sentence] = (),
        *,
        finished: bool = False,
        cut_off: bool = False,
    ) -> None:
        """Judge the segments that have ended. `probed` is what the probe made of the same text."""
        is_long, self._seen = len(text) - self._seen > LONG_TEXT, len(text)
        if is_long:
            parts = await asyncio.to_thread(self._writer.advance, text, finished=finished)
        else:
            parts = self._writer.advance(text, finished=finished)
        if not parts:
            return
        rivals = {each.segment.end: each.claim for each in probed}
        answers = {each.segment.end: each.answer for each in probed}
        alone = [_answer_of(part, answers.get(part.segment.end)) for part in parts]
        found = await self._grounded.findings([*parts, *alone])
        findings, of_answers = found[: len(parts)], found[len(parts) :]
        for part, finding, of_answer in zip(parts, findings, of_answers, strict=True):
            if finding and of_answer:
                finding = _as_answer(finding, of_answer, self._grounded.card)
            stacking, rival = self._grounded.stacking, rivals.get(part.segment.end)
            if finding and stacking and rival and rival.basis == "sources":
                finding, self.stacked = _stacked(finding, stacking, rival.probability), True
            self.sentences.append(_sentence(text, part, finding, cut_off=cut_off))

    def verdict(self, *, cut_off: bool = False) -> Verdict:
        sentences = self.sentences[self._earlier :]
        independence = self._grounded.card.independence
        blank = Verdict("no_answer", basis="sources", claims=(), independence=independence)
        if claims := [each.claim for each in sentences if each.claim]:
            return replace(blank, verified=True).resting_on(claims)
        kinds = {each.kind for each in sentences if each.segment.prose}
        if "language" in kinds:
            return replace(blank, status="out_of_scope", reason="language")
        if "unread" in kinds:
            return replace(blank, status="out_of_scope", reason="untrained")
        if "refusal" in kinds:
            return replace(blank, skill=CLAIMS, reason="refusal")
        if not kinds:
            return replace(blank, reason="cut_off" if cut_off else "no_claims")
        return replace(blank, status="out_of_scope", reason="no_claims")


async def verify(
    verifier: Verifier, messages: Sequence[Message], sources: Sequence[str] | None, reply: str
) -> Verdict:
    """Return the verifier's own verdict on a whole reply, under the basis `sources`."""
    verification = Verification(Grounded(verifier, messages, sources))
    await verification.advance(reply, finished=True)
    return verification.verdict()


def unread(text: str, sentences: Sequence[Sentence], end: int) -> list[Sentence]:
    """Return what lies between the last of `sentences` and `end`, as a sentence with no score."""
    start = sentences[-1].segment.end if sentences else 0
    if not (rest := text[start:end]).strip():
        return []
    return [Sentence(Segment(start + len(rest) - len(rest.lstrip()), start + len(rest.rstrip())))]


def _sentence(
    text: str, part: Worded, finding: Finding | None, *, cut_off: bool, call: int | None = None
) -> Sentence:
    segment = part.segment
    unfinished = is_unfinished(text, segment, cut_off)
    if segment.form == "key" and unfinished:
        return Sentence(segment, unfinished=True)
    if finding is None:
        return Sentence(segment, "other")
    is_value = segment.form == "value" and call is None
    kind = "claim" if is_value and finding.kind != "language" else finding.kind
    if segment.form in ("code", "key"):  # It was not trained to score either.
        return Sentence(segment, "unread" if kind in ("claim", "language") else "other")
    if kind != "claim" or (unfinished and _is_stub(part)):
        return Sentence(segment, kind, unfinished=unfinished)
    claim = Claim(
        text[segment.start : segment.end],
        segment.start,
        segment.end,
        finding.probability,
        _details(text, part, finding),
        "sources",
        finding.evidence,
        segment.path,
        call,
    )
    return Sentence(segment, kind, claim, unfinished)


def _is_stub(part: Worded) -> bool:
    """Whether it is the mere opening of a later sentence, which would be read as a bare answer."""
    query = part.query
    if not (query and query.earlier) or part.segment.form != "sentence":
        return False
    return len(query.claim.split()) <= LONGEST_STUB and not any(map(str.isdigit, query.claim))


def _details(text: str, part: Worded, finding: Finding) -> tuple[Detail, ...]:
    if part.lead is None:
        return ()
    by = part.segment.start - part.lead
    return tuple(
        Detail(text[start + by : end + by], start + by, end + by, max(own, finding.probability))
        for start, end, own in finding.details
        if start >= part.lead
    )


def _answer_of(part: Worded, answer: str | None) -> Worded:
    """Return what reads a sentence's short answer alone, if it has one and says more."""
    says_more = answer and part.query and words_of(part.query.claim) != words_of(answer)
    return Worded(part.segment, Query(answer, is_answer=True) if answer and says_more else None)


def _as_answer(finding: Finding, of_answer: Finding, card: VerifierCard) -> Finding:
    """Return the finding, lowered if the sources do not give its answer to the question.

    A sentence can be supported and answer another question than was asked. An answer never raises
    it, or it would vouch for whatever else the sentence says.
    """
    if of_answer.log_odds >= finding.log_odds:
        return finding
    log_odds = finding.log_odds + ANSWER_WEIGHT * (of_answer.log_odds - finding.log_odds)
    lowered = replace(_rescored(finding, card.calibrated(log_odds)), log_odds=log_odds)
    is_overturned = lowered.probability < 0.5 <= finding.probability
    return replace(lowered, evidence=of_answer.evidence) if is_overturned else lowered


def _stacked(finding: Finding, stacking: Stacking, probed: float) -> Finding:
    """Return the finding with the verifier's and the probe's scores combined."""
    log_odds = stacking.verifier * finding.log_odds + stacking.probe * log_odds_of(probed)
    return _rescored(finding, float(sigmoid(log_odds + stacking.intercept)))


def _rescored(finding: Finding, probability: float) -> Finding:
    """Each detail keeps its share of the doubt."""
    scale = (1 - probability) / max(1 - finding.probability, 1e-12)
    details = tuple((start, end, 1 - (1 - own) * scale) for start, end, own in finding.details)
    return replace(finding, probability=probability, details=details)
