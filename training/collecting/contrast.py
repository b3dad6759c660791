"""Reads the prompts that a router learns from. That needs no reply, only prefill."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from random import Random

from app.text.prompt import Conversation, Message, PromptError
from training.collecting.collector import Collector
from training.collecting.dressing import dressed
from training.collecting.questions import conversation
from training.examples import Collected, Example, Order
from training.settings import Asking

PLAIN_PROMPTS = 1000  # Of the skill's own, which are collected already.
DRESSED_SHARE = 0.2  # Of those, which are read again as a chat application might send them.
FEWEST_DRESSED = 40


Grouped = list[tuple[int, Collected]]


def router_prompts(
    collector: Collector, skill: str, examples: Sequence[Example], tap: str, asking: Asking
) -> tuple[Grouped, Grouped]:
    """The skill's own prompts and those of other kinds, each with its group."""
    random = Random(0)
    own = examples[:PLAIN_PROMPTS]
    varied = [
        (e.question.group, dressed(conversation(e.question.row), random))
        for e in own[: max(FEWEST_DRESSED, round(DRESSED_SHARE * len(own)))]
    ]
    contrast = []
    for group, text in enumerate(_contrast(skill)):
        messages: list[Message] = [{"role": "user", "content": text}]
        contrast.append((group, dressed(messages, random) if group % 2 else messages))
    inside = [(e.question.group, e.reply) for e in own] + _read(collector, varied, tap, asking)
    return inside, _read(collector, _in_place_of(contrast, own, asking, random), tap, asking)


def _contrast(skill: str) -> list[str]:
    kinds = tomllib.loads(
        (files("training.collecting") / "contrast.toml").read_text(encoding="utf-8")
    )
    return [text for kind, texts in kinds.items() if kind != skill for text in texts]


def _in_place_of(
    contrast: list[tuple[int, list[Message]]],
    own: Sequence[Example],
    asking: Asking,
    random: Random,
) -> list[tuple[int, list[Message]]]:
    """Under the system prompts of the skill's own rows, lest those alone tell the two apart."""
    placed = []
    for group, messages in contrast:
        first = conversation(random.choice(own).question.row, asking.system_prompt)[0]
        if first["role"] in ("system", "developer") and messages[0]["role"] != "system":
            messages = [first, *messages]
        placed.append((group, messages))
    return placed


def _read(
    collector: Collector, prompts: list[tuple[int, list[Message]]], tap: str, asking: Asking
) -> Grouped:
    """Leaves out a prompt that the template or the context cannot take."""
    orders = []
    for group, messages in prompts:
        try:
            prompt = collector.prompts.render(Conversation(messages, (), asking.template_options))
        except PromptError:
            continue
        if len(prompt.tokens) <= collector.model.context:
            orders.append((group, Order(prompt, response="")))
    replies = collector.collect([order for _, order in orders], [tap], "Prompts for the router")
    return [(group, reply) for (group, _), reply in zip(orders, replies, strict=True)]
