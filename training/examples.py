"""Graded replies with their traces: what collecting makes, and fitting and measuring start from."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from app.answering.modes import system_prompt_of
from app.engine.interface import Sampling
from app.scoring.detector import Detector
from app.scoring.routing import ScoringOptions
from app.scoring.verdict import Claim, Verdict
from app.text.prompt import Offsets, Prompt
from probes.card import CLAIMS, GREEDY, Basis, Pooling, digest_of
from probes.claims import PromptClass
from probes.features import pool
from probes.probe import Probe
from probes.span import Span
from probes.trace import Floats, Trace
from probes.words import Place
from training import splits
from training.claim_data.example import ORIGIN, Marks, of_answer
from training.claim_data.span_labels import SpanLabels
from training.row import Row

LONGEST_ANSWER = 40  # Characters. A longer mark is of a sentence.

Labels = NDArray[np.bool_]


def key_of(*parts: object) -> bytes:
    """Stored replies are found by this, so what goes into it is part of the format."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()[:16]


@dataclass(frozen=True)
class GenerationRequest:
    """One reply to collect."""

    prompt: Prompt
    max_tokens: int = 0
    response: str | None = None  # Given, it is teacher-forced and nothing is generated.
    sampling: Sampling = field(default_factory=Sampling)

    @property
    def key(self) -> bytes:
        changed = {k: v for k, v in asdict(self.sampling).items() if v != getattr(Sampling(), k)}
        constraint = [self.prompt.constraint] if self.prompt.constraint else []
        return key_of(self.prompt.tokens, self.max_tokens, changed, self.prompt.stops, *constraint)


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
        """Return the trace of the content, without the reasoning."""
        return self.read(taps).after(self.start)


@dataclass(frozen=True)
class Question:
    row: Row
    source: str
    group: int  # The same for rows that ask the same.
    generation: GenerationRequest
    digest: int = 0  # Of the row as it was given, by which a probe knows that it has seen it.
    varied: bool = False  # Asked in another way than the row has it.
    prompt_class: PromptClass = "knowledge"
    short: bool | None = True  # It has one answer. None: that may be.
    is_json: bool = False  # The reply is made to follow a schema.

    @property
    def is_written(self) -> bool:
        """Whether its reply is synthetic, and not one that the model generated."""
        return self.row.origin == ORIGIN and self.row.response is not None


@dataclass(frozen=True)
class Example:
    """A labelled reply. A skill learns from `correct`, and the claim heads from `marks`."""

    question: Question
    reply: Collected
    correct: bool  # The verdict on its answer or, for a marked reply, that no mark is wrong.
    gold_span: Place | None = None  # Where a right reply gives its answer. Never a feature.
    marks: Marks = ()  # On spans of its content.
    exact: bool = False  # The narrower of its marks are all of its details, no more and no less.
    unsure: bool = False  # Rules gave the label, and are unsure of it. It is never fitted on.

    @property
    def has_verdicts(self) -> bool:
        return any(mark.verdict in ("right", "wrong") for mark in self.marks)

    @cached_property
    def span_labels(self) -> SpanLabels:
        basis: Basis = "sources" if self.question.prompt_class == "sources" else "knowledge"
        return SpanLabels(self.reply.content, self.marks, basis)

    @property
    def shown_span(self) -> Place | None:
        """Where the reply gives its answer, right or wrong, if that is known. Never a feature."""
        row = self.question.row
        if self.gold_span or not (row.answers or row.unanswerable):
            return self.gold_span
        marks = row.marks[1:] or of_answer(row, self.reply.content, self.correct)
        places = ((mark.start, mark.end) for mark in marks if mark.verdict in ("right", "wrong"))
        return next((place for place in places if place[1] - place[0] <= LONGEST_ANSWER), None)

    @property
    def sampled(self) -> bool:
        return self.question.generation.sampling.temperature > 0

    def scoring_options(
        self, skill: str | None, decoding: str = GREEDY, basis: Basis | None = None
    ) -> ScoringOptions:
        foreign, is_json = self.question.row.writer is not None, self.question.is_json
        return ScoringOptions(skill, basis, foreign, is_json, decoding, self.sampled)


@dataclass(frozen=True)
class Target:
    """What a head is asked about: a span of a reply, or with none the whole of it."""

    reply: Collected
    group: int  # Of its question, which decides its fold.
    span: Span | None = None
    until: int | None = None  # The head sees the reply as it was at this length.


def traces_of(
    targets: Sequence[Target], taps: Sequence[str] = ()
) -> Iterator[tuple[Target, Trace]]:
    """Yield each target with its trace. Neighbours that share a reply share one reading of it."""
    for _, of_reply in groupby(targets, lambda target: id(target.reply)):
        own = list(of_reply)
        whole = own[0].reply.trace(taps)
        for until, of_sentence in groupby(own, lambda target: target.until):
            so_far = whole if until is None else whole.until(until)
            yield from ((target, so_far) for target in of_sentence)


def pooled(targets: Sequence[Target], tap: str, poolings: Sequence[Pooling]) -> Floats:
    """Return [poolings, targets, hidden size]. One tap at a time is all that memory ever holds."""
    hidden = targets[0].reply.trace([tap]).rows(tap).shape[1]
    rows = np.empty((len(poolings), len(targets), hidden), np.float32)
    for at, (target, trace) in enumerate(traces_of(targets, [tap])):
        rows[:, at] = [pool(trace, tap, pooling, target.span) for pooling in poolings]
    return rows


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
        """Return each reply's trace, without activations."""
        return [example.reply.trace() for example in self.examples]

    @property
    def targets(self) -> list[Target]:
        pairs = zip(self.examples, self.spans, strict=True)
        return [Target(example.reply, example.question.group, span) for example, span in pairs]

    def pooled(self, tap: str, poolings: Sequence[Pooling]) -> Floats:
        return pooled(self.targets, tap, poolings)


@dataclass(frozen=True)
class Resampled:
    greedy: Example
    samples: Sequence[Example]


@dataclass(frozen=True)
class Scored:
    """An example, with the verdict that serving gives it."""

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

    @property
    def claims(self) -> Sequence[Claim]:
        return self.verdict.claims or ()

    @property
    def right(self) -> bool | None:
        """Whether the marks show that nothing in the reply is wrong. None: they leave it open."""
        return self.example.span_labels.reply(self.claims)


# Gives the verdict in the detector's place, where a verifier has a say too.
Served = Callable[[Question, Collected, ScoringOptions], Verdict]


def score(
    detector: Detector,
    examples: Sequence[Example],
    skill: str | None = None,
    decoding: str = GREEDY,
    served: Served | None = None,
    basis: Basis | None = None,
) -> list[Scored]:
    """Return each example's verdict, from the code that serves. `skill` and `basis` force those."""
    results = []
    for example in examples:
        trace = example.reply.trace(detector.taps)
        scoring_options = example.scoring_options(skill, decoding, basis)
        if served:
            verdict = served(example.question, example.reply, scoring_options)
        else:
            verdict = detector.judge(trace, scoring_options, cut_off=example.reply.cut_off)
        span = lowest = None
        if verdict.status == "scored":
            if answer := verdict.answer:
                span = Span(answer.start, answer.end, trace.tokens_of(answer.start, answer.end))
            lowest = float(trace.logprobs[span.tokens if span else slice(None)].min())
        results.append(Scored(example, verdict, span, lowest))
    return results


@dataclass(frozen=True)
class Outcome:
    """A probability that a reply was given, and whether it was right."""

    group: int
    probability: float
    right: bool
    system_prompt: str = ""  # Its digest.


def outcomes(
    probe: Probe, results: Sequence[Scored], checked: Sequence[Scored] = ()
) -> defaultdict[str, list[Outcome]]:
    """Return each head's outcomes, by its name in `probe.measured`.

    `results` are of graded answers, and `checked` of marked replies. A short answer's verdict says
    nothing of other claims.
    """
    own = [(r.verdict, r.example.question, r.example.correct) for r in results]
    rested = [
        (c.verdict, c.example.question, c.right) for c in checked if c.verdict.skill == CLAIMS
    ]
    found: defaultdict[str, list[Outcome]] = defaultdict(list)
    for verdict, question, right in [
        *(o for o in own if o[0].skill != CLAIMS or not o[1].row.answers),
        *rested,
    ]:
        if verdict.probability is not None and right is not None:
            system_prompt = digest_of(system_prompt_of(question.generation.prompt))
            found[probe.name_of(verdict.skill, verdict.basis)].append(
                Outcome(question.group, verdict.probability, right, system_prompt)
            )
    return found
