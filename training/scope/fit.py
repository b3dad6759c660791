"""Fits a router on the activations at the end of prompts. It needs no reply, only prefill."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from random import Random

import numpy as np

from app.prompt import Message, PromptError
from probes.linear import Linear
from probes.router import Router
from probes.trace import PROMPT_CAPTURES, Floats
from training import splits
from training.collect import Collector, Job, Reply
from training.conditions.dressing import dressed
from training.conversation import conversation
from training.examples import Example
from training.logistic import cross_fit
from training.settings import Asking

PLAIN_PROMPTS = 1000  # Of the skill's own, which are collected already.
DRESSED_SHARE = 0.2  # Of those, which are read again as a chat application might send them.
FEWEST_DRESSED = 40
KEPT_SHARE = 0.995  # Of the skill's own prompts, at least, by cross-validation.
C = 0.01


def fit_router(
    collector: Collector, skill: str, examples: Sequence[Example], tap: str, asking: Asking
) -> tuple[Router, float]:
    """Also returns the share of contrasting prompts that it turns away, by cross-validation."""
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
    outside = _read(collector, _in_place_of(contrast, own, asking, random), tap, asking)
    inputs = np.stack([_reading(collector, reply, tap) for _, reply in inside + outside])
    labels = np.arange(len(inputs)) < len(inside)
    fitted = cross_fit(inputs, labels, splits.folds([group for group, _ in inside + outside]), C)

    threshold = threshold_for(fitted.held_out[labels])
    scope = Linear(fitted.mean.weight, fitted.mean.bias - threshold)
    deviation = inputs[labels].std(axis=0)
    deviation = np.maximum(deviation, 0.01 * deviation.mean() + 1e-9)
    router = Router(tap, PROMPT_CAPTURES, scope, inputs[labels].mean(axis=0), deviation)
    return router, float(np.mean(fitted.held_out[~labels] < threshold))


def threshold_for(own: Floats) -> float:
    """From the held-out log-odds of a skill's own prompts.

    Where even the least typical stand clear of zero, half of that gap is shut too: what falls in it
    only resembles the skill's prompts, and its head has never seen the like.
    """
    least = float(np.quantile(own, 1 - KEPT_SHARE, method="lower"))
    return min(least, least / 2)


def _contrast(skill: str) -> list[str]:
    kinds = tomllib.loads((files("training.scope") / "contrast.toml").read_text(encoding="utf-8"))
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
) -> list[tuple[int, Reply]]:
    """Leaves out a prompt that the template or the context cannot take."""
    jobs = []
    for group, messages in prompts:
        try:
            prompt = collector.prompts.chat(messages, None, asking.template_options)
        except PromptError:
            continue
        if len(prompt) <= collector.model.context:
            jobs.append((group, Job(prompt, response="")))
    replies = collector.collect([job for _, job in jobs], [tap], "Prompts for the router")
    return [(group, reply) for (group, _), reply in zip(jobs, replies, strict=True)]


def _reading(collector: Collector, reply: Reply, tap: str) -> Floats:
    return Router.read(collector.trace(reply, [tap]).prompt[tap], PROMPT_CAPTURES)
