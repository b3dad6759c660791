"""Estimates how long collecting will take, from a few seconds of the model's own pace."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from operator import eq
from random import Random

from probes.trace import PROMPT_CAPTURES
from training.collecting.collector import Collector
from training.data.sources import SHORT_REPLY_TOKENS
from training.examples import Order

SHORT_REPLY_SHARE = 0.4  # Of its limit, that a short answer takes. A long reply takes most of it.
LONG_REPLY_SHARE = 0.85
WRITING_COST = 1.5  # Of a token, beside reading one.
TRIAL_PROMPTS = 24


def seconds_a_token(collector: Collector, orders: Sequence[Order]) -> float:
    """From reading the ends of a few prompts, which the cache cannot have."""
    trial = [
        Order(replace(order.prompt, tokens=order.prompt.tokens[-32:]), response="")
        for order in Random(0).sample(orders, min(TRIAL_PROMPTS, len(orders)))
    ]
    return collector.pace(trial) / _read(trial)


def tokens(orders: Sequence[Order]) -> float:
    """The work in them, in tokens read."""
    replies = (
        order.max_tokens
        if order.response is not None
        else WRITING_COST
        * order.max_tokens
        * (SHORT_REPLY_SHARE if order.max_tokens <= SHORT_REPLY_TOKENS else LONG_REPLY_SHARE)
        for order in orders
    )
    return _read(orders) + sum(replies)


def _read(orders: Sequence[Order]) -> int:
    """Prompts' tokens, with a shared prefix counted once. Those that a probe reads never are."""
    prompts = sorted(order.prompt.tokens for order in orders)
    shared = (sum(takewhile(bool, map(eq, *pair))) for pair in pairwise([(), *prompts]))
    return sum(
        max(len(prompt) - known, PROMPT_CAPTURES)
        for prompt, known in zip(prompts, shared, strict=True)
    )
