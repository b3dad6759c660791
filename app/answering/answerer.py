"""Turns what was asked into a job for the engine, or refuses it. Shared by HTTP and `ask`."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from app.answering.composing import Plan
from app.answering.job import Job
from app.answering.policy import Policy
from app.answering.wording import Wording
from app.engine.interface import Engine, Request, Sampling
from app.errors import RequestError
from app.scoring.detector import Detector
from app.scoring.routing import Terms
from app.scoring.transcript import grounds_of, tapped
from app.text.constraints import Validator
from app.text.prompt import Conversation, Prompt, PromptBuilder
from app.text.turn import Grammar
from probes.grounds import Grounds

logger = logging.getLogger(__name__)

DEFAULT_MAX_TOKENS = 512


@dataclass(frozen=True)
class Options:
    sampling: Sampling
    policy: Policy = field(default_factory=Policy)
    n: int = 1
    max_tokens: int | None = None
    stops: tuple[str, ...] = ()
    top_logprobs: int | None = None  # None: no log-probabilities at all.


@dataclass(frozen=True)
class Answerer:
    """Frozen, so a request keeps the probe that it began with while another is loaded."""

    engine: Engine
    prompts: PromptBuilder
    detector: Detector | None
    thresholds: Policy = field(default_factory=Policy)
    wording: Wording = field(default_factory=Wording)

    def chat(self, conversation: Conversation, options: Options) -> Job:
        options = self._under_thresholds(options)
        prompt, schema = self._render(conversation), conversation.schema
        drops = options.policy.min_claim_probability is not None
        validator = Validator(schema) if drops and prompt.is_json and schema else None
        return self._job([prompt], options, self.wording, validator)

    def completion(self, prompts: Sequence[str | Sequence[int]], options: Options) -> Job:
        options = self._under_thresholds(options)
        without_note = replace(self.wording, note_below=None)
        return self._job([self._raw(prompt) for prompt in prompts], options, without_note)

    def score(self, conversation: Conversation, response: str, terms: Terms) -> Job:
        """Reads `response` as the model's own turn. No threshold applies to existing text."""
        policy = Policy(skill=terms.skill, basis=terms.basis)
        policy.check(self.detector)
        prompt = self._render(conversation, response)
        tokens, offsets = self.prompts.reply(response)
        self._require_room(len(prompt.tokens), len(tokens))
        taps = self.detector.taps if self.detector else ()
        request = tapped(Request(prompt.tokens, forced=tokens), taps)
        # Offsets are into `response`, reasoning and all.
        whole = replace(prompt, grammar=replace(prompt.grammar, raw=True))
        grounds, given = self._grounds(prompt), (response, offsets)
        terms = replace(terms, is_json=prompt.is_json)
        plan = Plan(whole, request, self.detector, terms, grounds, given=given)
        return Job(self.engine, self.prompts.tokenizer, [[plan]], policy, Wording())

    def _grounds(self, prompt: Prompt) -> Grounds:
        return grounds_of(prompt) if self.detector and self.detector.reads_grounds else Grounds()

    def _under_thresholds(self, options: Options) -> Options:
        policy = options.policy.under(self.thresholds)
        policy.check(self.detector, options.n)
        return replace(options, policy=policy)

    def _render(self, conversation: Conversation, response: str = "") -> Prompt:
        said = (message["content"] for message in conversation.messages)
        calls = [
            call for message in conversation.messages for call in message.get("tool_calls", ())
        ]
        tools = conversation.tools if self.prompts.has_tools or conversation.must_call else ()
        unsaid = [calls, tools, conversation.schema, conversation.template_options]
        rest = json.dumps(unsaid, ensure_ascii=False)
        self._require_plausible_length([response, *said, *conversation.sources, rest])
        if (usual := self.detector and self.detector.system_prompt) and conversation.messages[0][
            "content"
        ] != usual:
            _warn_once(
                "A request lacks the system prompt that the probe was trained under, "
                "which may shift its scores."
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

    def _job(
        self,
        prompts: list[Prompt],
        options: Options,
        wording: Wording,
        validator: Validator | None = None,
    ) -> Job:
        policy = options.policy
        detector = self.detector if policy.enabled else None
        choices = []
        for prompt in prompts:
            self._require_room(len(prompt.tokens), options.max_tokens or 1)
            room = self.engine.model.context - len(prompt.tokens)
            length = options.max_tokens or min(DEFAULT_MAX_TOKENS, room)
            request = Request(
                prompt.tokens,
                length,
                top_logprobs=options.top_logprobs or 0,
                constraint=prompt.constraint,
            )
            request = tapped(request, detector.taps if detector else ())
            decoding = policy.decoding(options.sampling)
            terms = Terms(policy.skill, policy.basis, is_json=prompt.is_json, decoding=decoding)
            plan = Plan(
                replace(prompt, stops=(*options.stops, *prompt.stops)),
                request,
                self.detector,
                terms if detector else None,
                self._grounds(prompt),
                logprobs=options.top_logprobs is not None,
                claim_floor=policy.min_claim_probability,
                marker=wording.marker if policy.doubtful == "mark" else None,
                validator=validator,
            )
            choices += [
                [_decoded(plan, sampling) for sampling in candidates]
                for candidates in policy.samplings(options.sampling, options.n)
            ]
        queue = self.engine.model.checkpoint.settings.max_waiting
        if sum(map(len, choices)) > queue:  # A 429 would invite a retry that can never succeed.
            raise RequestError(f"This server takes {queue} replies at once at most.", "n")
        return Job(self.engine, self.prompts.tokenizer, choices, policy, wording)

    def _require_plausible_length(self, texts: Iterable[str]) -> None:
        """Refuses, without tokenising it, text that no tokens could fit in the context."""
        fewest = sum(map(len, texts)) // self.prompts.longest_token
        if fewest > self.engine.model.context:
            raise self._too_long(f"at least {fewest}")

    def _require_room(self, prompt: int, reply: int) -> None:
        if not prompt:
            raise RequestError("The prompt is empty.", "prompt")
        if prompt + reply > self.engine.model.context:
            raise self._too_long(f"{prompt} for the prompt and {reply} for the reply")

    def _too_long(self, need: str) -> RequestError:
        """Clients match on the message's first words, and on the code."""
        return RequestError(
            f"This model's maximum context length is {self.engine.model.context} tokens, and this "
            f"request needs {need}. Shorten the messages, or lower max_tokens.",
            "messages",
            "context_length_exceeded",
        )


def _decoded(plan: Plan, sampling: Sampling) -> Plan:
    terms = plan.terms and replace(plan.terms, sampled=sampling.temperature > 0)
    return replace(plan, request=replace(plan.request, sampling=sampling), terms=terms)


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)
