"""Turns what was written of a reply into what may be shown of it: its text, claims and tokens."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from app.answering.delivery import Delivery, Judged, Stream, Withheld, deliver
from app.answering.editing import Editor
from app.answering.judging import FOREIGN, Judge, Judgement
from app.answering.message_templates import MessageTemplates
from app.answering.policy import Policy
from app.answering.writing import Extra, FinishReason, Generation, RatedToken, Written
from app.scoring.claims import Sentence
from app.scoring.verdict import Claim, Verdict
from app.text.turn import Turn


@dataclass(frozen=True)
class Rules:
    """How the replies to one request are judged and shown, whoever writes them."""

    policy: Policy
    templates: MessageTemplates = field(default_factory=MessageTemplates)
    unscored: Verdict = FOREIGN  # Where neither a probe nor the verifier has a say.
    is_json: bool = False  # They are made to be JSON, which the client will parse.
    schema: str = ""  # As text. A key that stands in it is the client's, and no statement.
    fits_schema: Callable[[str], bool] | None = None  # For JSON from which values may be dropped.

    def without_note(self) -> "Rules":
        return replace(self, templates=replace(self.templates, note_below=None))


@dataclass(frozen=True)
class Draft:
    """As the reply grows, each field only grows. Claims' offsets are into `content`."""

    reasoning: str = ""
    content: str = ""
    tokens: tuple[RatedToken, ...] = ()
    claims: tuple[Claim, ...] = ()
    extras: tuple[Extra, ...] = ()
    refusal: str = ""  # In place of `content`, where the writer sent it so.


@dataclass(frozen=True)
class Reply:
    text: str  # As the model wrote it.
    turn: Turn
    finish_reason: FinishReason
    verdict: Verdict  # On the turn's content and calls.
    shown: Draft  # Empty if it is withheld.
    shown_verdict: Verdict  # On what is left of it, where claims were dropped or marked.
    dropped: int | None = None  # None: nothing was, and there is no threshold on claims.
    is_json: bool = False
    withheld: Withheld | None = None
    certified: float | None = None  # The threshold for `max_error_rate`, if there is one.


class Composer:
    """Follows one generation on the event loop, so that its writer never waits for the verifier."""

    def __init__(self, generation: Generation, rules: Rules) -> None:
        self._generation, self._rules, self._policy = generation, rules, rules.policy
        self._judge = self._new_judge(rules.policy)
        self._stream = Stream(rules.policy, rules.templates.marker)
        self._draft = Draft()

    async def reply(self, changed: asyncio.Event) -> Reply:
        """Return the finished reply. `changed` is set whenever `so_far` may have grown."""
        generation, grown, loop = self._generation, asyncio.Event(), asyncio.get_running_loop()

        def tell() -> None:
            grown.set()
            changed.set()

        generation.wake = lambda: _call_soon(loop, tell)
        while True:
            grown.clear()
            if generation.error:
                raise generation.error
            if (written := generation.written).finish_reason:
                return await self._finish(written)
            judged = len(self._judge.so_far(written))
            await self._judge.advance(written)
            if len(self._judge.so_far(written)) > judged:
                changed.set()
            await grown.wait()

    def so_far(self) -> Draft:
        written = self._generation.written
        sentences = self._judge.so_far(written)
        if not self._policy.has_threshold:
            return self._drafted(written, sentences, None)
        if not written.finish_reason:  # What comes with the end waits for the verdict.
            edited = self._stream.so_far(written.turn.content, sentences)
            self._draft = self._drafted(written, sentences, edited) if edited else Draft()
        return self._draft

    async def _finish(self, written: Written) -> Reply:
        reply = self._reply(written, await self._judge.finish(written))
        if reply.withheld or not self._policy.scored_twice:
            return reply
        # A request's `skill` and `basis` stand only where the server's own choice has no objection.
        judge = self._new_judge(replace(self._policy, skill=None, basis=None))
        own = self._reply(written, await judge.finish(replace(written, probed=written.unasked)))
        return reply if own.shown.content == own.turn.content and not own.withheld else own

    def _new_judge(self, policy: Policy) -> Judge:
        rules, grounded = self._rules, self._generation.grounded
        earlier = self._generation.earlier_turns
        return Judge(grounded, policy, rules.unscored, is_json=rules.is_json, earlier_turns=earlier)

    def _reply(self, written: Written, judged: Judgement) -> Reply:
        assert written.finish_reason
        left = self._delivery(written, judged) if self._policy.has_threshold else None
        edited, withheld = (left.edited, left.withheld) if left else (None, None)
        dropped = len(edited.dropped) if edited else 0
        counts_drops = dropped or self._policy.min_claim_probability is not None
        shown = self._drafted(written, judged.sentences, edited)
        in_calls = tuple(each.claim for each in judged.arguments if each.claim)
        return Reply(
            written.text,
            written.turn,
            written.finish_reason,
            judged.verdict,
            shown=Draft() if withheld else replace(shown, claims=shown.claims + in_calls),
            shown_verdict=left.verdict if left else judged.verdict,
            dropped=dropped if counts_drops else None,
            is_json=judged.is_json or self._rules.is_json,
            withheld=withheld,
            certified=judged.certified,
        )

    def _delivery(self, written: Written, judged: Judgement) -> Delivery:
        rules, content = self._rules, written.turn.content

        def is_stated(sentence: Sentence) -> bool:
            start, end = sentence.segment.start, sentence.segment.end
            given = sentence.segment.form == "key" and content[start:end] in rules.schema
            return start < len(content) and not given

        reply = Judged(
            content,
            list(filter(is_stated, judged.sentences)),
            judged.verdict,
            judged.certified,
            has_calls=bool(written.turn.calls),
            arguments=judged.arguments,
            is_json=rules.is_json and not written.refuses,
            fits_schema=None if written.finish_reason == "length" else rules.fits_schema,
        )
        return deliver(self._policy, reply, rules.templates.marker)

    def _drafted(
        self, written: Written, sentences: Sequence[Sentence], editor: Editor | None
    ) -> Draft:
        turn, tokens = written.turn, written.tokens
        if editor is None:
            claims = tuple(sentence.claim for sentence in sentences if sentence.claim)
            draft = Draft(turn.reasoning, turn.content, tokens, claims, written.extras)
        else:
            tokens = tokens[:-1] if written.ends_within_token else tokens
            kept = tuple(moved for each in tokens if (moved := _if_kept(each, written, editor)))
            draft = Draft(turn.reasoning, editor.text, kept, tuple(editor.claims))
            if self._policy.withholds_unchecked:
                # Nobody scores reasoning, or the tokens that the model might have written instead.
                draft = replace(draft, reasoning="", tokens=tuple(map(_alone, kept)))
            elif written.finish_reason and editor.text == turn.content:
                draft = replace(draft, extras=written.extras)  # They may repeat what was dropped.
        return replace(draft, content="", refusal=draft.content) if written.refuses else draft


def _call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody waits.
        loop.call_soon_threadsafe(callback)


def _if_kept(token: RatedToken, written: Written, editor: Editor) -> RatedToken | None:
    """The token at its place in the edited text, if all of it but space is there."""
    wrote, first = written.text[token.start : token.end], token.start - written.turn.start
    own = [at for at, char in enumerate(wrote, first) if not char.isspace()] or [first]
    places = [editor.place_of(max(at, 0)) for at in own]
    if places[0] is None or None in places:
        return None
    by = places[0] - own[0]
    return replace(token, start=max(token.start + by, 0), end=token.end + by)


def _alone(token: RatedToken) -> RatedToken:
    return replace(token, top=tuple(each for each in token.top if each[0] == token.spelt))
