"""Turns a reply's transcript into what may be shown of it: its turn, claims and tokens."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from app.answering.editing import Editor
from app.answering.opening import sentence_after_opening, verdict_after_opening
from app.engine.interface import Request
from app.scoring.claims import Sentence
from app.scoring.detector import Detector, Scoring
from app.scoring.routing import Terms
from app.scoring.transcript import Given, Transcript, scored_start
from app.scoring.verdict import Claim, Verdict
from app.text.constraints import Validator
from app.text.prompt import Prompt
from app.text.turn import Turn, split
from probes.card import CLAIMS
from probes.grounds import Grounds
from probes.trace import Trace

logger = logging.getLogger(__name__)

FinishReason = Literal["stop", "length", "tool_calls"]


@dataclass(frozen=True)
class Plan:
    """One request to the engine, and how to read what comes of it."""

    prompt: Prompt
    request: Request
    detector: Detector | None  # The server's, even where the request has turned scoring off.
    terms: Terms | None  # None: the reply is not scored.
    grounds: Grounds = field(default_factory=Grounds)
    logprobs: bool = False
    given: Given | None = None
    claim_floor: float | None = None
    marker: str | None = None  # For claims below the floor. None: they are dropped.
    validator: Validator | None = None  # For JSON from which values may be dropped.
    opening: Request | None = None  # Reads the turn's first words, which end `request`'s prompt.
    other_mode: bool = False  # Of thinking, than the probe was trained in.
    plain: Request | None = None  # Then the probe reads the content after this prompt instead.


@dataclass(frozen=True)
class RatedToken:
    id: int
    start: int  # In the reply's text, like `end`.
    end: int
    logprob: float
    top: tuple[tuple[int, float], ...]
    answer_probability: float | None


@dataclass(frozen=True)
class Draft:
    """As the reply grows, each field only grows. Claims' offsets are into `content`."""

    reasoning: str = ""
    content: str = ""
    tokens: tuple[RatedToken, ...] = ()
    claims: tuple[Claim, ...] = ()


@dataclass(frozen=True)
class Reply:
    text: str  # As the model wrote it.
    turn: Turn
    finish_reason: FinishReason
    verdict: Verdict  # On the turn's content.
    shown: Draft
    shown_verdict: Verdict  # On what is left of it, where claims were dropped or marked.
    dropped: int | None = None  # None: there was no threshold on claims.
    is_json: bool = False
    reasoning_tokens: int = 0
    breaks_schema: bool = False  # A dropped value has left a null where there may be none.


class Composer:
    def __init__(self, plan: Plan, transcript: Transcript) -> None:
        self.transcript = transcript
        self._plan = plan
        self._rated: list[RatedToken] = []
        self._sentences: list[Sentence] = []  # At their places in the content.
        self._start = 0  # Of what is scored, in the reply's text.
        self._earlier = 0  # Sentences that turned out to lie before it.
        self._scoring = self._new_scoring()
        self._failed = False
        self._editor = None if plan.claim_floor is None else Editor(plan.claim_floor, plan.marker)

    def so_far(self) -> Draft:
        turn = split(self.transcript.released, self._plan.prompt.grammar, finished=False)
        if self._scoring and not self._failed:
            try:
                self._advance(turn)
            except Exception:
                self._fail()
        # Until a claim is kept, the whole reply may yet be withheld.
        return Draft() if self._editor and not self._editor.claims else self._draft(turn)

    def finish(self) -> Reply:
        text, editor = self.transcript.text, self._editor
        turn = split(text, self._plan.prompt.grammar, finished=True)
        try:
            verdict = self._verdict(turn)
        except Exception:
            self._fail()
            verdict = self._unscored("error")
        if editor:
            editor.finish(turn.content)
        finish: FinishReason = (
            "length" if self.transcript.cut_off else "tool_calls" if turn.calls else "stop"
        )
        before_content = sum(start < turn.start for start, _ in self.transcript.offsets)
        return Reply(
            text,
            turn,
            finish,
            verdict,
            shown=self._draft(turn),
            shown_verdict=_edited(verdict, editor) if editor else verdict,
            dropped=editor.dropped if editor else None,
            is_json=bool(self._scoring and self._scoring.is_json),
            reasoning_tokens=before_content if turn.reasoning else 0,
            breaks_schema=finish == "stop" and self._breaks_schema(),
        )

    def give_up(self) -> None:
        """The rest of the reply goes unscored."""
        self._failed = True

    def _breaks_schema(self) -> bool:
        editor, validator = self._editor, self._plan.validator
        return bool(editor and editor.dropped and validator and not validator.accepts(editor.text))

    def _new_scoring(self) -> Scoring | None:
        plan = self._plan
        return Scoring(plan.detector, plan.terms) if plan.detector and plan.terms else None

    def _advance(self, turn: Turn) -> None:
        scoring, end = self._scoring_from(self.transcript.released), turn.start + len(turn.content)
        if scoring and (segments := scoring.segments(self.transcript.released[self._start : end])):
            scoring.score(self.transcript.trace().after(self._start), segments)
            if not scoring.waits:
                self._place(turn, scoring)

    def _verdict(self, turn: Turn) -> Verdict:
        scoring = self._scoring_from(self.transcript.text, finished=True)
        if scoring is None or self._failed:
            return self._unscored("tool_call" if turn.calls else "error" if scoring else "disabled")
        trace = self.transcript.trace()
        if turn.calls:
            trace = trace.until(max(turn.start + len(turn.content), self._start))
        verdict = scoring.finish(trace.after(self._start), self.transcript.interrupted)
        self._place(turn, scoring)
        verdict = verdict.moved(self._start - turn.start)
        if self._start < turn.start:
            verdict = verdict_after_opening(verdict)
        if turn.calls:
            return replace(
                self._unscored("tool_call"),
                claims=verdict.claims,
                basis=verdict.basis,
                independence=verdict.independence,
            )
        return verdict

    def _scoring_from(self, text: str, *, finished: bool = False) -> Scoring | None:
        """Begins afresh where what came before turns out to have been reasoning."""
        start = scored_start(text, self._plan.prompt)
        if start == len(text) and not finished:
            return None
        if start != self._start:
            self._start, self._earlier = start, len(self._sentences)
            self._scoring = self._new_scoring()
        return self._scoring

    def _place(self, turn: Turn, scoring: Scoring) -> None:
        new = scoring.sentences[len(self._sentences) - self._earlier :]
        self._sentences += [sentence_after_opening(s.moved(self._start - turn.start)) for s in new]
        if self._editor:
            self._editor.take(turn.content, self._sentences)

    def _fail(self) -> None:
        logger.exception("A reply could not be scored.")
        self._failed = True

    def _unscored(self, reason: Literal["tool_call", "error", "disabled"]) -> Verdict:
        detector = self._plan.detector
        return detector.unscored(reason) if detector else Verdict("skipped", reason=reason)

    def _draft(self, turn: Turn) -> Draft:
        start, end = turn.start, turn.start + len(turn.content)
        rated = self._rate() if self._plan.logprobs and turn.content else ()
        tokens = tuple(token for token in rated if token.end > start and token.start < end)
        if (editor := self._editor) is None:
            claims = tuple(sentence.claim for sentence in self._sentences if sentence.claim)
            return Draft(turn.reasoning, turn.content, tokens, claims)
        kept = []
        for token in tokens:  # One goes with its first character that is not space.
            wrote = self.transcript.text[token.start : token.end]
            at = token.start - start + (len(wrote) - len(wrote.lstrip()) if wrote.strip() else 0)
            if (place := editor.place_of(max(at, 0))) is not None:
                by = place - at
                kept.append(replace(token, start=max(token.start + by, 0), end=token.end + by))
        return Draft(turn.reasoning, editor.text, tuple(kept), tuple(editor.claims))

    def _rate(self) -> list[RatedToken]:
        trace, done = self.transcript.trace(), len(self._rated)
        rows = zip(
            self.transcript.tokens[done:],
            trace.offsets[done:],
            self._in_answer(trace, len(trace) - done),
            strict=False,
        )
        for token, (start, end), chance in rows:
            end = max(end, start + 1)
            self._rated.append(RatedToken(token.id, start, end, token.logprob, token.top, chance))
        return self._rated

    def _in_answer(self, trace: Trace, last: int) -> Sequence[float | None]:
        if self._scoring and last > 0 and not self._failed:
            return self._scoring.highlight(trace, last)
        return [None] * last


def _edited(verdict: Verdict, editor: Editor) -> Verdict:
    """A short answer stands while it is there. Else the remaining claims speak for the reply."""
    left = replace(verdict, claims=tuple(editor.claims))
    if verdict.status != "scored":
        return left
    answer = verdict.answer and editor.kept(verdict.answer)
    if editor.claims and (verdict.skill == CLAIMS or (verdict.answer and not answer)):
        return left.resting_on(editor.claims)
    return replace(left, answer=answer)
