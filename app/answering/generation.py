"""One reply, from the engine's first update to its verdict.

All of it happens in the engine's listener. So a stop string ends a reply within a step, the
activations are dropped as soon as they are judged, and nobody else wakes for a token unless asked.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tokenizers import Tokenizer

from app.engine.interface import Handle, Request, Update
from app.scoring.detector import SKIPPED, Detector, Verdict
from app.scoring.transcript import Given, Transcript, scored_start
from app.text.prompt import Prompt
from app.text.turn import Turn, split
from probes.trace import Trace

logger = logging.getLogger(__name__)

FinishReason = Literal["stop", "length", "tool_calls"]


@dataclass(frozen=True)
class Plan:
    """One request to the engine, and how to read what comes of it."""

    prompt: Prompt
    request: Request
    detector: Detector | None
    decoding: str
    skill: str | None = None
    logprobs: bool = False
    given: Given | None = None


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
        self.handle: Handle | None = None
        self._wake, self._live = wake, live
        self._transcript: Transcript | None = Transcript(
            tokenizer, plan.prompt, plan.request, plan.given
        )

    def cancel(self) -> None:
        handle, self.handle = self.handle, None  # It points back here, through its listener.
        if handle:
            handle.cancel()

    def listen(self, update: Update) -> None:
        if self._transcript is None:
            self.cancel()
            return
        before = len(self.released)
        try:
            self._take(update, self._transcript)
        except Exception as error:
            self.error = error
        if self.reply or self.error:
            self._transcript = None
            self.cancel()
            self._wake()
        elif self._live and len(self.released) > before:
            self._wake()

    def _take(self, update: Update, transcript: Transcript) -> None:
        if update.error or update.finish == "cancelled":
            self.error = update.error or InterruptedError("The request was cancelled.")
            return
        transcript.add(update)
        self.cached, self.last_token_at = update.cached_tokens, time.monotonic()
        self.first_token_at = self.first_token_at or self.last_token_at
        self.generated = 0 if self.plan.given else len(transcript.tokens)
        if self.plan.logprobs:
            self._rate(transcript)
        self.released = transcript.released  # Last, so that its reader finds its tokens rated.
        if transcript.finished:
            self.reply = self._finish(transcript)

    def _rate(self, transcript: Transcript) -> None:
        trace, detector, done = transcript.trace(), self.plan.detector, len(self.rated)
        if (new := len(trace) - done) <= 0:
            return
        in_answer: Sequence[float | None] = [None] * new
        if detector:
            in_answer = detector.highlight(trace, self.plan.skill or detector.route(trace), new)
        for token, (start, end), chance in zip(
            transcript.tokens[done:], trace.offsets[done:], in_answer, strict=False
        ):
            end = max(end, start + 1)
            self.rated.append(RatedToken(token.id, start, end, token.logprob, token.top, chance))

    def _finish(self, transcript: Transcript) -> Reply:
        text, cut_off = transcript.text, transcript.cut_off
        turn = split(text, self.plan.prompt.grammar, finished=True)
        if turn.calls:
            return Reply(text, turn, "length" if cut_off else "tool_calls", SKIPPED)
        try:
            verdict = self._judge(transcript.trace(), turn, cut_off)
        except Exception:
            logger.exception("A reply could not be scored.")
            verdict = SKIPPED
        return Reply(text, turn, "length" if cut_off else "stop", verdict)

    def _judge(self, whole: Trace, turn: Turn, cut_off: bool) -> Verdict:
        plan = self.plan
        if plan.detector is None:
            return SKIPPED
        start = scored_start(whole.text, plan.prompt)
        verdict = plan.detector.judge(
            whole.after(start),
            cut_off=cut_off,
            skill=plan.skill,
            decoding=plan.decoding,
            sampled=plan.request.sampling.temperature > 0,
        )
        if (answer := verdict.answer) and (shift := start - turn.start):
            moved = replace(answer, start=answer.start + shift, end=answer.end + shift)
            return replace(verdict, answer=moved)
        return verdict
