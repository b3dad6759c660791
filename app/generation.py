"""One reply, from the engine's first update to its verdict.

All of it happens in the engine's listener. So a stop string ends a reply within a step, the
activations are dropped as soon as they are judged, and nobody else wakes for a token unless asked.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from tokenizers import Tokenizer

from app.detector import SKIPPED, Detector, Verdict
from app.engine.request import Activations, Request, Token, Update
from app.engine.sequence import Sequence
from app.prompt import Offsets
from app.reply import ReplyText
from app.tracing import TraceBuilder
from app.turn import Grammar, Turn, content_start, split

logger = logging.getLogger(__name__)

FinishReason = Literal["stop", "length", "tool_calls"]


@dataclass(frozen=True)
class Plan:
    """One request to the engine, and how to read what comes of it."""

    request: Request
    grammar: Grammar
    detector: Detector | None
    decoding: str
    skill: str | None = None
    stops: tuple[str, ...] = ()
    logprobs: bool = False
    given: tuple[str, Offsets] | None = None  # The text of forced tokens, and their places in it.


@dataclass(frozen=True)
class RatedToken:
    id: int
    start: int  # In the reply's text, like `end`.
    end: int
    logprob: float
    top: tuple[tuple[int, float], ...]
    answer_probability: float | None


@dataclass(frozen=True)
class Reply:
    text: str  # As the model wrote it.
    turn: Turn
    finish_reason: FinishReason
    verdict: Verdict  # Its offsets are into the turn's content.


class Generation:
    """The engine's thread writes the public fields. Other threads may read them at any time."""

    def __init__(
        self, plan: Plan, tokenizer: Tokenizer, wake: Callable[[], None], *, live: bool
    ) -> None:
        """`wake` is called at the end and, if `live`, whenever `released` grows."""
        self.plan = plan
        self.released = ""  # The text that no stop string can take back.
        self.rated: list[RatedToken] = []
        self.reply: Reply | None = None
        self.error: BaseException | None = None
        self.generated = self.cached = 0
        self.first_token_at = self.last_token_at = 0.0
        self.sequence: Sequence | None = None
        self._wake, self._live = wake, live
        self._text = ReplyText(
            tokenizer, plan.stops, plan.request.prompt if plan.grammar.raw else ()
        )
        self._trace: TraceBuilder | None = TraceBuilder(plan.request.taps)
        self._highlight: Callable[[Activations], float] | None = None

    def cancel(self) -> None:
        sequence, self.sequence = self.sequence, None  # It points back here, through its listener.
        if sequence:
            sequence.cancel()

    def listen(self, update: Update) -> None:
        if self._trace is None:
            self.cancel()
            return
        before = len(self.released)
        try:
            self._take(update, self._trace)
        except Exception as error:
            self.error = error
        if self.reply or self.error:
            self._trace = self._highlight = None
            self.cancel()
            self._wake()
        elif self._live and len(self.released) > before:
            self._wake()

    def _take(self, update: Update, trace: TraceBuilder) -> None:
        plan, text = self.plan, self._text
        if update.error or update.finish == "cancelled":
            self.error = update.error or InterruptedError("The request was cancelled.")
            return
        trace.add(update)
        self.cached, self.last_token_at = update.cached_tokens, time.monotonic()
        self.first_token_at = self.first_token_at or self.last_token_at
        if plan.logprobs and plan.detector and update.prompt_activations is not None:
            self._highlight = plan.detector.highlighter(update.prompt_activations, plan.skill)
        for token in () if plan.given else update.tokens:
            self._write(token)
            if text.stopped:
                break
        if update.finish or text.stopped:
            self.reply = self._finish(trace, update.finish == "length" and not text.stopped)

    def _write(self, token: Token) -> None:
        start = len(self._text.text)
        piece = self._text.add(token.id)
        self.generated += 1
        if self.plan.logprobs:
            in_answer = None
            if self._highlight and token.activations is not None:
                in_answer = self._highlight(token.activations)
            end = max(len(self._text.text), start + 1)
            self.rated.append(RatedToken(token.id, start, end, token.logprob, token.top, in_answer))
        self.released += piece  # Last, so that whoever reads this text finds its tokens rated.

    def _finish(self, trace: TraceBuilder, cut_off: bool) -> Reply:
        text, offsets = self.plan.given or (self._text.text, self._text.offsets)
        turn = split(text, self.plan.grammar, finished=True)
        if turn.calls:
            return Reply(text, turn, "length" if cut_off else "tool_calls", SKIPPED)
        try:
            verdict = self._judge(trace, text, offsets, turn, cut_off)
        except Exception:
            logger.exception("A reply could not be scored.")
            verdict = SKIPPED
        return Reply(text, turn, "length" if cut_off else "stop", verdict)

    def _judge(
        self, trace: TraceBuilder, text: str, offsets: Offsets, turn: Turn, cut_off: bool
    ) -> Verdict:
        plan = self.plan
        if plan.detector is None:
            return SKIPPED
        start = content_start(text, plan.grammar.opened)
        if start is None:
            return Verdict("no_answer")
        whole = trace.build(text, offsets)
        verdict = plan.detector.judge(
            whole.within(start, len(text)) if start else whole,
            cut_off=cut_off,
            skill=plan.skill,
            decoding=plan.decoding,
            sampled=plan.request.sampling.temperature > 0,
        )
        if (answer := verdict.answer) and (shift := start - turn.start):
            moved = replace(answer, start=answer.start + shift, end=answer.end + shift)
            return replace(verdict, answer=moved)
        return verdict
