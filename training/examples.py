"""Graded replies with their traces: what collecting makes, and fitting and measuring start from."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
from numpy.typing import NDArray

from app.engine.interface import Sampling
from app.scoring.detector import Detector, Verdict
from app.text.prompt import Offsets, Prompt
from probes.card import GREEDY, Pooling
from probes.features import pool, statistics
from probes.span import Span
from probes.trace import Floats, Trace
from training import splits
from training.row import Row

Labels = NDArray[np.bool_]


def key_of(*parts: object) -> bytes:
    """Stored replies are found by this, so what goes into it is part of the format."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()[:16]


@dataclass(frozen=True)
class Order:
    """One reply to collect."""

    prompt: Prompt
    max_tokens: int = 0
    response: str | None = None  # Given, it is teacher-forced and nothing is generated.
    sampling: Sampling = field(default_factory=Sampling)

    @property
    def key(self) -> bytes:
        changed = {k: v for k, v in asdict(self.sampling).items() if v != getattr(Sampling(), k)}
        return key_of(self.prompt.tokens, self.max_tokens, changed, self.prompt.stops)


@dataclass(frozen=True)
class Collected:
    """A reply, small enough to keep for every row. Its activations stay on disk until read."""

    text: str
    offsets: Offsets
    cut_off: bool
    start: int  # Where the reasoning ends, and what is graded and scored begins.
    read: Callable[[Sequence[str]], Trace] = field(compare=False, repr=False)

    @property
    def content(self) -> str:
        return self.text[self.start :]

    def trace(self, taps: Sequence[str] = ()) -> Trace:
        """Of the content."""
        return self.read(taps).after(self.start)


@dataclass(frozen=True)
class Question:
    row: Row
    source: str
    group: int  # The same for rows that ask the same.
    order: Order
    varied: bool = False  # Asked in another way than the row has it.


@dataclass(frozen=True)
class Example:
    question: Question
    reply: Collected
    correct: bool
    gold_span: tuple[int, int] | None  # Where a right reply gives its answer. Never a feature.

    @property
    def sampled(self) -> bool:
        return self.question.order.sampling.temperature > 0


@dataclass(frozen=True)
class Sample:
    """Replies that give an answer, each with the span that a head found: what heads fit on."""

    examples: Sequence[Example]
    spans: Sequence[Span | None]

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def correct(self) -> Labels:
        return np.array([example.correct for example in self.examples], bool)

    @property
    def folds(self) -> splits.Folds:
        return splits.folds([example.question.group for example in self.examples])

    def take(self, indices: Sequence[int]) -> "Sample":
        examples, spans = [self.examples[i] for i in indices], [self.spans[i] for i in indices]
        return Sample(examples, spans)

    def first(self, rows: int) -> "Sample":
        return self.take(range(min(rows, len(self))))

    def traces(self) -> list[Trace]:
        """Without activations."""
        return [example.reply.trace() for example in self.examples]

    def pooled(self, tap: str, poolings: Sequence[Pooling]) -> Floats:
        """[poolings, replies, hidden]. One tap at a time is all that memory ever holds."""
        hidden = self.examples[0].reply.trace([tap]).rows(tap).shape[1]
        pooled = np.empty((len(poolings), len(self), hidden), np.float32)
        for index, (example, span) in enumerate(zip(self.examples, self.spans, strict=True)):
            rows = example.reply.trace([tap]).rows(tap)
            pooled[:, index] = [pool(rows, pooling, span) for pooling in poolings]
        return pooled

    def statistics(self, names: Sequence[str]) -> Floats:
        pairs = zip(self.traces(), self.spans, strict=True)
        return np.stack([statistics(names, trace, span) for trace, span in pairs])


@dataclass(frozen=True)
class Resampled:
    greedy: Example
    samples: Sequence[Example]


@dataclass(frozen=True)
class Scored:
    example: Example
    verdict: Verdict
    span: Span | None
    lowest_logprob: float | None  # In the span or, with none, in the reply. None unless scored.

    @property
    def answer(self) -> str | None:
        """The span or, for a skill that finds none, the reply. None unless scored."""
        if self.verdict.status != "scored":
            return None
        return self.verdict.answer.text if self.verdict.answer else self.example.reply.content


def score(
    detector: Detector,
    examples: Sequence[Example],
    skill: str | None = None,
    decoding: str = GREEDY,
) -> list[Scored]:
    results = []
    for example in examples:
        trace = example.reply.trace(detector.taps)
        verdict = detector.judge(
            trace,
            cut_off=example.reply.cut_off,
            skill=skill,
            decoding=decoding,
            sampled=example.sampled,
        )
        span = lowest = None
        if verdict.skill and verdict.status == "scored":
            span = detector.find(trace, verdict.skill)
            lowest = float(trace.logprobs[span.tokens if span else slice(None)].min())
        results.append(Scored(example, verdict, span, lowest))
    return results
