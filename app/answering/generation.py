"""Our own engine as a writer: each reply from the engine's first update to the probe's verdict.

All of that happens in the engine's listener. So a stop string ends a reply within a step, the
activations are dropped as soon as they are judged, and nobody else wakes for a token unless asked.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from tokenizers import Tokenizer

from app.answering.plan import Plan
from app.answering.policy import Policy
from app.answering.probing import Prober
from app.answering.rereading import Rereader
from app.answering.writing import FinishReason, Generation, Meter, RatedToken, Writer, Written
from app.engine.interface import Engine, Handle, Listener, Request, Update
from app.scoring.transcript import Transcript
from app.text.detokenizer import spell
from app.text.sources import Message
from app.text.tool_calls import ToolCall
from app.text.turn import Turn, content_start, split

_OF_SAMPLING = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty")

Replan = Callable[[Sequence[Message]], Sequence[Plan]]  # One choice's candidates, after more turns.


class EngineWriter(Writer):
    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        plans: Sequence[Sequence[Plan]],
        policy: Policy,
        *,
        replan: Replan | None = None,
        calls: Sequence[ToolCall] = (),
    ) -> None:
        """`plans` holds, for each choice, a plan for each of its candidates.

        `calls` go with a reply that is given.
        """
        request = plans[0][0].request
        settings = {name: getattr(request.sampling, name) for name in _OF_SAMPLING}
        settings |= {"choice.count": len(plans), "max_tokens": request.max_tokens}
        super().__init__(None if plans[0][0].given else settings)
        self._engine, self._tokenizer, self._plans = engine, tokenizer, plans
        self._policy, self._replan, self._calls = policy, replan, calls
        self._generations: list[EngineGeneration] = []

    async def start(self, *, live: bool) -> list[list[Generation]]:
        plans = [[await _with_basis(plan) for plan in candidates] for candidates in self._plans]
        return self._submit(plans, live=live)

    async def again(self, feedback: Sequence[Message]) -> list[Generation]:
        assert self._replan
        plans = await asyncio.to_thread(self._replan, feedback)
        return self._submit([[await _with_basis(plan) for plan in plans]], live=False)[0]

    def cancel(self) -> None:
        for generation in self._generations:
            generation.cancel()

    def _submit(self, plans: Sequence[Sequence[Plan]], *, live: bool) -> list[list[Generation]]:
        by_choice = [[self._generation(plan, live) for plan in candidates] for candidates in plans]
        generations = [generation for candidates in by_choice for generation in candidates]
        handles = iter(self._engine.submit(pair for each in generations for pair in each.requests))
        prompts = set()
        for generation in generations:
            generation.handles = [next(handles) for _ in generation.requests]
            generation.meter.shares_prompt = id(generation.plan.request.prompt) in prompts
            prompts.add(id(generation.plan.request.prompt))
            self.meters.append(generation.meter)
        self._generations += generations
        return [list(candidates) for candidates in by_choice]

    def _generation(self, plan: Plan, live: bool) -> "EngineGeneration":
        engine, tokenizer = self._engine, self._tokenizer
        return EngineGeneration(plan, engine, tokenizer, self._policy, self._calls, live=live)


async def _with_basis(plan: Plan) -> Plan:
    """The probe must know the basis before the first sentence, and cannot wait for it then."""
    if not (plan.scoring_options and (grounded := plan.grounded)):
        return plan
    return replace(
        plan,
        scoring_options=replace(plan.scoring_options, sources=await grounded.kind_of_sources()),
    )


class EngineGeneration(Generation):
    """The engine's thread writes the public fields. Other threads may read them at any time."""

    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        tokenizer: Tokenizer,
        policy: Policy,
        calls: Sequence[ToolCall],
        *,
        live: bool,
    ) -> None:
        super().__init__(plan.grounded)
        self.plan, self.earlier_turns = plan, plan.earlier_turns
        self.meter = Meter(len(plan.request.prompt))
        self.handles: Sequence[Handle] = ()
        self._live = live
        whole, self._unwritten = plan.request, 0
        self._early: list[Update] | None = None  # Of the continuation, until the prefill is read.
        if plan.prefill:
            self._early, self._unwritten = [], len(plan.prefill.forced or ())
            whole = replace(
                plan.prefill, forced=None, max_tokens=self._unwritten + whole.max_tokens
            )
        self._rereader: Rereader | None = None
        if plan.plain:
            self._rereader = Rereader(engine, tokenizer, plan, plan.plain, self._hear, live=live)
            whole = replace(whole, taps=plan.plain.taps)
        transcript = Transcript(tokenizer, plan.prompt, whole, plan.given, plan.prompt_context)
        self._reader: _Reader | None = _Reader(plan, transcript, tokenizer, policy, calls)

    @property
    def requests(self) -> list[tuple[Request, Listener]]:
        """An assistant prefill takes a request of its own, as a prompt's tokens are not rated."""
        prefill = [(self.plan.prefill, self._listen_to_prefill)] if self.plan.prefill else []
        return [*prefill, (self.plan.request, self._listen)]

    def cancel(self) -> None:
        handles, self.handles = self.handles, ()  # They point back here, through their listeners.
        for handle in handles:
            handle.cancel()

    def _listen_to_prefill(self, update: Update) -> None:
        if update.finish != "stop":
            self._hear(update)
            return
        early, self._early = self._early or [], None
        for each in (replace(update, finish=None), *early):
            self._hear(each)

    def _listen(self, update: Update) -> None:
        if self._rereader:
            self._rereader.listen(update)
        elif self._early is None:
            self._hear(update)
        else:
            self._early.append(update)

    def _hear(self, update: Update, read: Update | None = None) -> None:
        if self._reader is None:
            self.cancel()
            return
        try:
            self._take(update, read, self._reader)
        except Exception as error:
            self.error = error
        if self.written.finish_reason or self.error:
            self._reader = self._rereader = None
            self.cancel()
        if self._live or self._reader is None:
            self.wake()

    def _take(self, update: Update, read: Update | None, reader: "_Reader") -> None:
        if update.error or update.finish == "cancelled":
            self.error = update.error or InterruptedError("The request was cancelled.")
            return
        if read and read.error:
            reader.give_up()
            read = None
        transcript, meter = reader.transcript, self.meter
        transcript.add(update, read)
        meter.cached, meter.last_token_at = update.cached_tokens, time.monotonic()
        meter.first_token_at = meter.first_token_at or meter.last_token_at
        meter.generated = 0 if self.plan.given else max(len(transcript.tokens) - self._unwritten, 0)
        if transcript.finished:
            turn = (written := reader.finish()).turn
            if turn.reasoning:
                meter.reasoning = sum(start < turn.start for start, _ in transcript.offsets)
            self.written = written
        elif self._live:
            self.written = reader.so_far()


class _Reader:
    """Reads a transcript as a turn, with its tokens and what the probe makes of it."""

    def __init__(
        self,
        plan: Plan,
        transcript: Transcript,
        tokenizer: Tokenizer,
        policy: Policy,
        calls: Sequence[ToolCall],
    ) -> None:
        self.transcript = transcript
        self._plan, self._tokenizer, self._policy, self._calls = plan, tokenizer, policy, calls
        self._rated: list[RatedToken] = []
        self._prober: Prober | None = None
        if plan.detector and plan.scoring_options:
            self._prober = Prober(plan.detector, plan.scoring_options, plan.prompt, transcript)

    def give_up(self) -> None:
        """The probe scores no more of the reply."""
        if self._prober:
            self._prober.failed = True

    def so_far(self) -> Written:
        text = self.transcript.released
        turn = split(text, self._plan.prompt.grammar, finished=False)
        probed = self._prober.so_far(turn) if self._prober else None
        return replace(self._written(text, turn), probed=probed)

    def finish(self) -> Written:
        transcript, prober, rate = self.transcript, self._prober, self._policy.max_error_rate
        turn = split(transcript.text, self._plan.prompt.grammar, finished=True)
        turn = replace(turn, calls=(*turn.calls, *self._calls))
        probed = prober.finish(turn, rate) if prober else None
        twice = prober.unasked() if prober and self._policy.scored_twice else None
        written = self._written(transcript.text, turn)
        reason: FinishReason = "tool_calls" if turn.calls else "stop"
        at_end = bool(written.tokens) and written.tokens[-1] is self._rated[-1]
        return replace(
            written,
            finish_reason="length" if transcript.cut_off else reason,
            interrupted=transcript.interrupted,
            ends_within_token=at_end and transcript.ends_within_token,
            probed=probed,
            unasked=twice.finish(turn, rate) if twice else None,
        )

    def _written(self, text: str, turn: Turn) -> Written:
        start, end = turn.start, turn.start + len(turn.content)
        rated = self._rate() if self._plan.logprobs and turn.content else []
        tokens = tuple(token for token in rated if token.end > start and token.start < end)
        return Written(turn, tokens, text, content_start(text, self._plan.prompt.grammar))

    def _rate(self) -> list[RatedToken]:
        trace, done = self.transcript.trace(), len(self._rated)
        new = len(trace) - done
        chances = self._prober.in_answer(trace, new) if self._prober and new > 0 else [None] * new
        rows = zip(self.transcript.tokens[done:], trace.offsets[done:], chances, strict=False)
        for token, (start, end), chance in rows:
            top = tuple((spell(self._tokenizer, other), logprob) for other, logprob in token.top)
            spelt, end = spell(self._tokenizer, token.id), max(end, start + 1)
            self._rated.append(RatedToken(spelt, start, end, token.logprob, top, chance))
        return self._rated
