"""One reply and its activations to one verdict. Serving and training both score through here."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.scoring.refusal import gives_no_answer
from probes.card import CORRECTNESS, GREEDY
from probes.linear import sigmoid
from probes.probe import Probe
from probes.router import route
from probes.span import INSIDE, Span, token_features
from probes.trace import Trace

logger = logging.getLogger(__name__)

Status = Literal["scored", "no_answer", "out_of_scope", "skipped"]


@dataclass(frozen=True)
class Answer:
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Verdict:
    status: Status
    probability: float | None = None
    skill: str | None = None
    answer: Answer | None = None
    error_types: Mapping[str, float] | None = None


SKIPPED = Verdict("skipped")


class Detector:
    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.taps = probe.taps
        self.skills = tuple(probe.skills)
        self._routers = {name: skill.router for name, skill in probe.skills.items()}

    def judge(
        self,
        trace: Trace,
        *,
        cut_off: bool = False,
        skill: str | None = None,
        decoding: str = GREEDY,
        sampled: bool = False,
    ) -> Verdict:
        """`cut_off`: the limit on its length ended the reply. `skill` bypasses the router."""
        if not trace.text.strip():
            return Verdict("no_answer")
        read = (trace.logprobs, trace.entropies, *trace.activations.values())
        if not all(np.isfinite(values).all() for values in read):
            return _not_a_number()
        name = skill or self.route(trace)
        if name is None:
            return Verdict("out_of_scope")
        span = self.find(trace, name)
        spanless = self.probe.skills[name].span_head and not span
        if spanless or gives_no_answer(trace.text, span, cut_off):
            return Verdict("no_answer", skill=name)
        return self.score(trace, name, span, decoding, sampled)

    def route(self, trace: Trace) -> str | None:
        """Reads the prompt alone."""
        return route(self._routers, trace.prompt)

    def find(self, trace: Trace, skill: str) -> Span | None:
        head = self.probe.skills[skill].span_head
        return head.find(trace) if head else None

    def score(
        self, trace: Trace, name: str, span: Span | None, decoding: str, sampled: bool
    ) -> Verdict:
        probabilities = self.probe.skills[name].probabilities(trace, span, decoding, sampled)
        if not all(map(math.isfinite, probabilities.values())):
            return _not_a_number()
        answer = Answer(trace.text[span.start : span.end], span.start, span.end) if span else None
        probability = probabilities.pop(CORRECTNESS)
        return Verdict("scored", probability, name, answer, probabilities or None)

    def threshold(self, max_error_rate: float, skill: str, decoding: str) -> float | None:
        """The lowest probability that is certified to keep errors within the rate, if any is."""
        fit = self.probe.skills[skill].card.decodings.get(decoding)
        certificates = fit.certificates if fit and not fit.stale else ()
        return min(
            (c.threshold for c in certificates if c.error_rate <= max_error_rate), default=None
        )

    def highlight(self, trace: Trace, skill: str | None, last: int) -> list[float]:
        """For each of the `last` tokens, the probability that it is part of the answer."""
        head = self.probe.skills[skill].span_head if skill else None
        if head is None:
            return [0.0] * last
        tokens = slice(len(trace) - last, len(trace))
        log_odds = head.tagger(token_features(trace, head.taps, tokens))[:, INSIDE]
        return list(map(float, sigmoid(np.nan_to_num(log_odds, nan=-np.inf))))


def _not_a_number() -> Verdict:
    logger.error("A reply's figures are not all numbers, so it goes unscored.")
    return SKIPPED
