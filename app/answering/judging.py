"""Decides who judges a reply, the probe or the verifier, and gives one verdict on all of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.answering.assistant_prefill import sentence_after_prefill, verdict_after_prefill
from app.answering.policy import Policy
from app.answering.probing import without_heads
from app.answering.writing import Probed, Written
from app.scoring.claims import Sentence
from app.scoring.earlier_turns import EarlierTurns, UnreadTurnError
from app.scoring.verdict import HARMLESS, Claim, Verdict
from app.scoring.verifying import Grounded, Verification, VerifierError, unread
from probes.card import CLAIMS

FOREIGN = Verdict("out_of_scope", reason="foreign", basis="knowledge", claims=())
FAILED = Verdict("skipped", reason="error", claims=())


@dataclass(frozen=True)
class Judgement:
    """On a finished reply. `sentences` are all the segments of its content, scored or not."""

    sentences: Sequence[Sentence]
    verdict: Verdict
    certified: float | None = None  # The threshold for `max_error_rate`, if there is one.
    is_json: bool = False
    arguments: Sequence[Sentence] = ()  # The values in its calls, where a verifier read them.


class Judge:
    """Follows one reply on the event loop."""

    def __init__(
        self,
        grounded: Grounded | None,
        policy: Policy,
        unscored: Verdict,
        *,
        is_json: bool,
        earlier_turns: EarlierTurns | None = None,
    ) -> None:
        """`unscored` is the verdict where neither a probe nor the verifier has a say."""
        self._grounded, self._policy, self._unscored = grounded, policy, unscored
        self._is_json, self._earlier_turns = is_json, earlier_turns
        self._verification: Verification | None = None  # Once the basis is known to be `sources`.
        self._placed: list[Sentence] = []  # Final sentences, at their places in the content.
        self._failed = False

    def so_far(self, written: Written) -> Sequence[Sentence]:
        """Return the sentences that are final. Offsets are into the content."""
        probed = self._by_probe(written)
        return probed.sentences if probed and not self._earlier_turns else self._placed

    async def advance(self, written: Written) -> None:
        if self._failed:
            return
        grounded = self._grounded
        try:
            if grounded and not self._verification and await self._on_sources(grounded, written):
                self._verification = Verification(grounded, is_json=self._is_json)
            if self._verification:
                await _verify(self._verification, written)
                self._place(self._verification, written)
            elif self._earlier_turns and (probed := self._by_probe(written)):
                for each in probed.sentences[len(self._placed) :]:
                    claim = each.claim and await self._earlier_turns.capped(each.claim)
                    self._placed.append(replace(each, claim=claim))
        except (VerifierError, UnreadTurnError):
            self._failed = True

    async def finish(self, written: Written) -> Judgement:
        await self.advance(written)
        try:
            if not self._failed:
                return await self._with_calls(await self._of_content(written), written)
        except VerifierError:
            pass
        content, placed = written.turn.content, self.so_far(written)
        return Judgement([*placed, *unread(content, placed, len(content))], FAILED)

    def _by_probe(self, written: Written) -> Probed | None:
        """Return what the probe has made of the reply, unless the verifier is to judge it."""
        probed = written.probed
        defers = self._verification or (self._grounded and probed and probed.defers)
        return None if defers else probed

    async def _on_sources(self, grounded: Grounded, written: Written) -> bool:
        if written.probed:
            return written.probed.defers
        if self._policy.basis:
            return self._policy.basis == "sources"
        return bool(written.text or written.finish_reason) and await grounded.has_sources()

    async def _of_content(self, written: Written) -> Judgement:
        if self._verification:
            return self._verified(self._verification, written)
        if (probed := written.probed) and probed.verdict:
            verdict = probed.verdict
            if self._earlier_turns and verdict.claims:
                claims = [await self._earlier_turns.capped(each) for each in verdict.claims]
                verdict = verdict.with_claims(claims)
            return Judgement(self.so_far(written), verdict, probed.certified, probed.is_json)
        verdict = self._unscored.of_call() if written.turn.calls else self._unscored
        if not self._policy.withholds_unchecked:
            return Judgement((), verdict)
        if self._grounded is None:
            return Judgement(without_heads(written.turn.content, 0, is_json=self._is_json), verdict)
        # With no sources there is no number, but the verifier still knows what asserts nothing.
        verification = Verification(self._grounded, is_json=self._is_json)
        await _verify(verification, written)
        sorted_ = verification.verdict()
        if sorted_.reason in HARMLESS and not written.turn.calls:
            verdict = replace(sorted_, basis=verdict.basis)
        self._place(verification, written)
        return Judgement([replace(each, claim=None) for each in self._placed], verdict)

    def _verified(self, verification: Verification, written: Written) -> Judgement:
        origin = _origin(written)
        verdict = verification.verdict(cut_off=written.interrupted).moved(-origin)
        if origin:
            verdict = verdict_after_prefill(verdict)
        if short := _short_answer(written.probed, verdict.claims or ()):
            verdict = replace(
                verdict, skill=short.skill, answer=short.answer, error_types=short.error_types
            )
        elif written.turn.calls and not verdict.claims:
            verdict = verdict.of_call()
        certified = None if verification.stacked else self._certified()
        return Judgement(self._placed, verdict, certified, verification.is_json)

    async def _with_calls(self, judged: Judgement, written: Written) -> Judgement:
        """The arguments of a call are judged whatever the basis, since the user's words count."""
        if not (self._grounded and written.turn.calls):
            return judged
        arguments = await self._grounded.arguments(written.turn.calls)
        judged, verdict = replace(judged, arguments=arguments), judged.verdict
        if not (claims := [each.claim for each in arguments if each.claim]):
            return judged
        if verdict.claims:  # The content's, under their own basis and their own certificate.
            verdict = verdict.resting_on([*verdict.claims, *claims])
            return replace(judged, verdict=verdict)
        independence = self._grounded.card.independence
        verdict = replace(verdict, basis="sources", independence=independence, verified=True)
        return replace(judged, verdict=verdict.resting_on(claims), certified=self._certified())

    def _certified(self) -> float | None:
        rate = self._policy.max_error_rate
        return self._grounded.threshold(rate) if self._grounded and rate is not None else None

    def _place(self, verification: Verification, written: Written) -> None:
        new, origin = verification.sentences[len(self._placed) :], _origin(written)
        self._placed += [sentence_after_prefill(each.moved(-origin)) for each in new]


async def _verify(verification: Verification, written: Written) -> None:
    """The verifier reads the content, after any assistant prefill that the client gave it."""
    turn, origin, finished = written.turn, _origin(written), written.finish_reason is not None
    if not (finished or turn.content) or (written.scored_from is None and not finished):
        return
    text = written.text[turn.start - origin : turn.start] + turn.content
    start = len(text) if written.scored_from is None else written.scored_from - turn.start + origin
    verification.skip_to(text, min(start, len(text)))
    probed = written.probed.sentences if written.probed else ()
    if origin:
        probed = tuple(each.moved(origin) for each in probed)
    await verification.advance(text, probed, finished=finished, cut_off=written.interrupted)


def _origin(written: Written) -> int:
    """Return the content's place in the text that is verified: the length of the prefill."""
    start = written.scored_from
    return 0 if start is None else max(written.turn.start - start, 0)


def _short_answer(probed: Probed | None, claims: Sequence[Claim]) -> Verdict | None:
    """Return the probe's verdict, if a skill has found a short answer in one of these claims."""
    verdict = probed.verdict if probed else None
    if not (verdict and verdict.status == "scored" and verdict.skill != CLAIMS):
        return None
    answer = verdict.answer
    holds = any(not answer or each.start <= answer.start < each.end for each in claims)
    return verdict if holds else None
