"""One reply and its activations to one verdict. Serving and training both score through here."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.refusal import gives_no_answer
from probes.card import CORRECTNESS, GREEDY
from probes.linear import sigmoid
from probes.probe import Probe
from probes.router import route
from probes.span import INSIDE
from probes.trace import Floats, Trace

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
        name = skill or route(self._routers, trace.prompt)
        if name is None:
            return Verdict("out_of_scope")
        chosen = self.probe.skills[name]
        span = chosen.span_head.find(trace) if chosen.span_head else None
        if (chosen.span_head and not span) or gives_no_answer(trace.text, span, cut_off):
            return Verdict("no_answer", skill=name)
        probabilities = chosen.probabilities(trace, span, decoding, sampled)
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

    def highlighter(self, prompt: Floats, skill: str | None = None) -> Callable[[Floats], float]:
        """prompt: [its last tokens, taps, hidden] -> a function to call with each token's
        activations, [taps, hidden], in turn, for the probability that it is part of the answer."""
        by_tap = dict(zip(self.taps, prompt.swapaxes(0, 1), strict=True))
        name = skill or route(self._routers, by_tap)
        head = self.probe.skills[name].span_head if name else None
        if head is None:
            return lambda _: 0.0
        taps = [self.taps.index(tap) for tap in head.taps]
        before = prompt[-1, taps]

        def highlight(activations: Floats) -> float:
            nonlocal before
            pair, before = np.concatenate([before, activations[taps]], axis=None), activations[taps]
            return float(sigmoid(np.nan_to_num(head.tagger(pair)[INSIDE], nan=-np.inf)))

        return highlight


def _not_a_number() -> Verdict:
    logger.error("A reply's figures are not all numbers, so it goes unscored.")
    return SKIPPED
