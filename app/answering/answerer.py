"""Turns what was asked into a job for the engine, or refuses it. Shared by HTTP and `ask`."""

import asyncio
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from app.answering.checker import Checker, Existing
from app.answering.composing import Rules
from app.answering.generation import EngineWriter, Replan
from app.answering.job import Job
from app.answering.modes import in_other_mode, system_digest, without_thinking
from app.answering.notices import notices
from app.answering.plan import Plan
from app.answering.policy import Policy
from app.engine.interface import Engine, Request, Sampling
from app.errors import RequestError
from app.scoring.detector import Detector
from app.scoring.earlier_turns import EarlierTurns, only_ask
from app.scoring.passages import holds_passages
from app.scoring.routing import ScoringOptions
from app.scoring.transcript import context_of, tapped
from app.scoring.verdict import Claim
from app.text.conversation import Conversation
from app.text.prompt import Prompt, PromptBuilder
from app.text.sources import Message, with_sources
from app.text.turn import Grammar
from probes.context import PromptContext

DEFAULT_MAX_TOKENS = 512

_TOO_LONG = "context_length_exceeded"
_SAMPLE = 50_000  # Characters of the sources, from which their tokens are estimated.


@dataclass(frozen=True)
class Options:
    sampling: Sampling
    policy: Policy = field(default_factory=Policy)
    n: int = 1
    max_tokens: int | None = None  # Within what the context has left.
    stops: tuple[str, ...] = ()
    top_logprobs: int | None = None  # None: no log-probabilities at all.


class _TooLongError(RequestError):
    """The prompt passes the model's context by at least `excess` tokens."""

    def __init__(self, context: int, need: str, excess: int) -> None:
        """Clients match on the message's first words, and on the code."""
        self.cause = (
            f"This model's maximum context length is {context} tokens, and this request needs "
            f"{need}."
        )
        self.excess = excess
        super().__init__(f"{self.cause} Shorten the messages.", "messages", _TOO_LONG)


@dataclass(frozen=True)
class Answerer(Checker):
    engine: Engine
    prompts: PromptBuilder
    detector: Detector | None = None

    def chat(self, conversation: Conversation, options: Options) -> Job:
        options = replace(options, policy=self._under_thresholds(options.policy, options.n))
        with self._blaming_sources(conversation):
            plan = self._chat_plan(conversation, options)
        plan = self._with_history(plan, conversation, options.policy)

        def replan(feedback: Sequence[Message]) -> list[Plan]:
            """The sources stay the first try's: what a retry is told is none."""
            turns = with_sources(plan.prompt.turns, conversation.sources or ())
            longer = self._chat_plan(replace(conversation, messages=[*turns, *feedback]), options)
            longer = replace(
                longer,
                prompt_context=plan.prompt_context,
                grounded=plan.grounded,
                earlier_turns=plan.earlier_turns,
            )
            return self._choices([longer], replace(options, n=1))[0]

        job = self._job([plan], options, self._own_rules(conversation, options.policy), replan)
        job.notices = notices(conversation, plan)
        return job

    def completion(self, prompts: Sequence[str | Sequence[int]], options: Options) -> Job:
        policy = self._under_thresholds(options.policy, options.n)
        if policy.retries:
            message = "correctness.retries needs a conversation. Use chat completions."
            raise RequestError(message, "correctness.retries", "unsupported_parameter")
        options = replace(options, policy=policy)
        plans = [self._plan(self._raw(prompt), options) for prompt in prompts]
        plans = [self._with_verifier(p, Conversation(p.prompt.turns), policy) for p in plans]
        return self._job(plans, options, self._own_rules(Conversation(()), policy).without_note())

    def score(self, conversation: Conversation, reply: Existing, policy: Policy) -> Job:
        """Reads the reply as the model's own turn, unless the verifier has to stand alone."""
        policy.check(self.detector, verifies=self.verifier is not None)
        if self.verifier and reply.foreign:
            return self._verified(conversation, reply, policy)
        try:
            with self._blaming_sources(conversation, reply.text):
                plan = self._reading(conversation, reply, policy)
        except RequestError as error:
            if self.verifier is None or error.code != _TOO_LONG:
                raise
            return self._verified(conversation, reply, policy, unless_sources=error)
        plan, tokenizer = self._with_history(plan, conversation, policy), self.prompts.tokenizer
        writer = EngineWriter(self.engine, tokenizer, [[plan]], policy, calls=reply.calls)
        job = Job(writer, self._own_rules(conversation, policy).without_note(), plan.prompt.turns)
        job.notices = notices(conversation, plan)
        return job

    def _own_rules(self, conversation: Conversation, policy: Policy) -> Rules:
        """Return the rules for a reply of our own model.

        With no probe, a reply of our own that has no sources is not `foreign`.
        """
        return replace(self._rules(conversation, policy), unscored=self._disabled)

    def _with_verifier(self, plan: Plan, conversation: Conversation, policy: Policy) -> Plan:
        fingerprint = self.engine.model.checkpoint.fingerprint
        return replace(plan, grounded=self._grounded(conversation, policy, fingerprint))

    def _with_history(self, plan: Plan, conversation: Conversation, policy: Policy) -> Plan:
        """Return the plan with the conversation as the verifier and the probe each read it."""
        plan = self._with_verifier(plan, conversation, policy)
        if not (plan.detector and plan.scoring_options) or only_ask(plan.prompt.turns):
            return plan
        read = partial(self._claims_of, conversation)
        return replace(plan, earlier_turns=EarlierTurns(plan.prompt.turns, read))

    async def _claims_of(
        self, conversation: Conversation, turns: Sequence[Message], text: str
    ) -> Sequence[Claim]:
        """Return the claims of a text, read as the reply to these turns from memory."""
        asked = Conversation(turns, template_options=conversation.template_options)
        plan = await asyncio.to_thread(self._reading, asked, Existing(text), Policy())
        assert plan.scoring_options
        plan = replace(plan, scoring_options=replace(plan.scoring_options, sources="none"))
        writer = EngineWriter(self.engine, self.prompts.tokenizer, [[plan]], Policy())
        (choice,) = await Job(writer, Rules(Policy()), turns).result()
        return choice.reply.verdict.claims or ()

    def _chat_plan(self, conversation: Conversation, options: Options) -> Plan:
        prompt = self._render(conversation)
        prefill = conversation.prefill and self.prompts.as_content(prompt, conversation.prefill)
        plan = self._plan(prompt, options, self.prompts.verbatim(prefill)[0] if prefill else ())
        return self._with_conditions(plan, conversation)

    def _reading(self, conversation: Conversation, reply: Existing, policy: Policy) -> Plan:
        response = reply.text
        prompt = self._render(conversation, response)
        prefill = conversation.prefill and self.prompts.as_content(prompt, conversation.prefill)
        prefill = prefill or self.prompts.header_for(response)
        tokens, offsets = self.prompts.reply(prefill + response)
        self._require_room(len(prompt.tokens), len(tokens))
        taps = self.detector.taps if self.detector else ()
        request = tapped(Request(prompt.tokens, forced=tokens), taps)
        # Offsets are into `response`, reasoning and all.
        whole = replace(prompt, grammar=replace(prompt.grammar, raw=True, prefill=len(prefill)))
        prompt_context, given = self._prompt_context(prompt), (prefill + response, offsets)
        scoring_options = ScoringOptions(
            policy.skill, policy.basis, foreign=reply.foreign, is_json=prompt.is_json
        )
        scoring_options = self._with_passages(scoring_options, prompt)
        plan = Plan(whole, request, self.detector, scoring_options, prompt_context, given=given)
        return self._with_conditions(plan, conversation)

    @contextmanager
    def _blaming_sources(self, conversation: Conversation, response: str = "") -> Iterator[None]:
        """If the sources make a prompt too long, say in the error how much of them to cut."""
        try:
            yield
        except _TooLongError as error:
            if not (size := sum(map(len, conversation.sources or ()))):
                raise
            bare = self._render(replace(conversation, sources=None), response)
            room = self.engine.model.context - len(bare.tokens)
            room -= len(self.prompts.reply(response)[0]) or 1
            if room <= 0:
                raise
            sample = "\n\n".join(conversation.sources or ())[:_SAMPLE]
            tokens = len(self.prompts.verbatim(sample)[0]) * max(size / len(sample), 1)
            excess = max(math.ceil(tokens) - room, error.excess)
            characters = min(math.ceil(size * excess / tokens), size)
            message = (
                f"{error.cause} The sources make it too long. Cut about {excess:,} tokens "
                f"({characters:,} of their {size:,} characters), and leave room for a reply."
            )
            raise RequestError(message, "sources", _TOO_LONG) from None

    def _with_conditions(self, plan: Plan, conversation: Conversation) -> Plan:
        """The plan, with what the conversation says about where the probe holds."""
        if not (self.detector and plan.scoring_options):
            return plan
        probe = self.detector.probe
        asked = (self.prompts, probe.model.template_options, conversation, plan.prompt)
        if not in_other_mode(*asked):
            return replace(plan, detector=self.detector.under(system_digest(*asked)))
        rereads = any(card.conditions.reread for card in probe.measured.values())
        # A turn that the client began has no reasoning to leave out.
        tokens = without_thinking(*asked) if rereads and not conversation.prefill else None
        return replace(
            plan,
            request=tapped(plan.request, ()) if tokens else plan.request,
            scoring_options=replace(plan.scoring_options, mode="reread" if tokens else "other"),
            other_mode=True,
            plain=tapped(Request(tokens), self.detector.taps) if tokens else None,
        )

    def _with_passages(self, scoring_options: ScoringOptions, prompt: Prompt) -> ScoringOptions:
        """Claim heads tell for themselves whether a prompt holds passages."""
        if self.detector is None or self.detector.probe.claims:
            return replace(scoring_options, listed=tuple(prompt.sources or ()))
        return replace(scoring_options, passages=holds_passages(prompt))

    def _prompt_context(self, prompt: Prompt) -> PromptContext:
        return (
            context_of(prompt) if self.detector and self.detector.reads_context else PromptContext()
        )

    def _render(self, conversation: Conversation, response: str = "") -> Prompt:
        messages = conversation.messages
        said = [response, conversation.prefill, *(message["content"] for message in messages)]
        calls = [message.get("tool_calls") for message in messages]
        tools = conversation.tools if self.prompts.has_tools or conversation.must_call else ()
        rest = [calls, tools, conversation.schema, conversation.template_options]
        self._require_plausible_length(
            [*said, *(conversation.sources or ()), json.dumps(rest, ensure_ascii=False)]
        )
        trained_in = self.detector.probe.model.template_options if self.detector else {}
        mode = {**trained_in, **conversation.template_options}
        return self.prompts.render(replace(conversation, template_options=mode))

    def _raw(self, prompt: str | Sequence[int]) -> Prompt:
        size = self.engine.model.checkpoint.config.get_text_config().vocab_size
        if isinstance(prompt, str):
            self._require_plausible_length([prompt])
            prompt = self.prompts.completion(prompt)
        elif not all(0 <= token < size for token in prompt):
            raise RequestError(f"Token ids must be from 0 to {size - 1}.", "prompt")
        opened = self.prompts.thinking(prompt) == "open"
        turn = {"role": "user", "content": self.prompts.tokenizer.decode(list(prompt))}
        return Prompt(tuple(prompt), Grammar(opened, raw=True), turns=[turn])

    def _plan(self, prompt: Prompt, options: Options, prefill: tuple[int, ...] = ()) -> Plan:
        policy, tokens = options.policy, prompt.tokens + prefill
        detector = self.detector if policy.enabled else None
        self._require_room(len(tokens), 1)
        room = self.engine.model.context - len(tokens)
        length = min(options.max_tokens or DEFAULT_MAX_TOKENS, room)
        top, taps = options.top_logprobs or 0, detector.taps if detector else ()
        request = Request(tokens, length, taps=taps, top_logprobs=top, constraint=prompt.constraint)
        given = self.prompts.tokenizer.decode(list(prefill), skip_special_tokens=False)
        grammar = replace(prompt.grammar, prefill=len(given))
        decoding = policy.decoding(options.sampling)
        scoring_options = ScoringOptions(
            policy.skill, policy.basis, is_json=prompt.is_json, decoding=decoding
        )
        scoring_options = self._with_passages(scoring_options, prompt)
        return Plan(
            replace(prompt, grammar=grammar, stops=(*options.stops, *prompt.stops)),
            request if prefill else tapped(request, taps),
            self.detector and self.detector.under(None),  # Raw text shows no system prompt.
            scoring_options if detector else None,
            self._prompt_context(prompt),
            logprobs=options.top_logprobs is not None,
            prefill=tapped(Request(prompt.tokens, forced=prefill), taps) if prefill else None,
        )

    def _job(
        self, plans: list[Plan], options: Options, rules: Rules, replan: Replan | None = None
    ) -> Job:
        choices, tokenizer = self._choices(plans, options), self.prompts.tokenizer
        writer = EngineWriter(self.engine, tokenizer, choices, options.policy, replan=replan)
        return Job(writer, rules, plans[0].prompt.turns)

    def _choices(self, plans: list[Plan], options: Options) -> list[list[Plan]]:
        choices = [
            [_decoded(plan, sampling) for sampling in candidates]
            for plan in plans
            for candidates in options.policy.samplings(options.sampling, options.n)
        ]
        most = self.engine.model.checkpoint.settings.max_waiting // (2 if plans[0].prefill else 1)
        if sum(map(len, choices)) > most:  # A 429 would invite a retry that can never succeed.
            raise RequestError(f"This server takes {most} replies at once at most.", "n")
        return choices

    def _require_plausible_length(self, texts: Iterable[str]) -> None:
        """Refuses, without tokenising it, text that no tokens could fit in the context."""
        fewest = sum(map(len, texts)) // self.prompts.longest_token
        if fewest > (context := self.engine.model.context):
            raise _TooLongError(context, f"at least {fewest}", fewest - context)

    def _require_room(self, prompt: int, reply: int) -> None:
        if not prompt:
            raise RequestError("The prompt is empty.", "prompt")
        if prompt + reply > (context := self.engine.model.context):
            need = f"{prompt} for the prompt and {reply} for the reply"
            raise _TooLongError(context, need, prompt + reply - context)


def _decoded(plan: Plan, sampling: Sampling) -> Plan:
    scoring_options = plan.scoring_options and replace(
        plan.scoring_options, sampled=sampling.temperature > 0
    )
    return replace(
        plan, request=replace(plan.request, sampling=sampling), scoring_options=scoring_options
    )
