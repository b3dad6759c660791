"""Scores a reply one sentence at a time: whether it is a claim, its details, and how likely it is.

A short answer is one of those details, which its skill scores in place of the claim heads.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.scoring.refusal import LEAST_CONFIDENCE, gives_no_answer, only_declines
from app.scoring.repetition import Mentions
from app.scoring.routing import ScoringOptions
from app.scoring.verdict import Claim, Detail
from app.text.sentences import Segment
from app.verifier.finding import Evidence
from probes.card import CORRECTNESS, Basis
from probes.claims import ClaimHeads, joint
from probes.probe import Skill
from probes.span import Span
from probes.trace import Trace
from probes.words import overlap

CLEAR_ANSWER = 0.3  # The answer tagger's confidence at which a claim counts as having answered.
# A hedge looks like a refusal, which passes a threshold. So a sentence with a detail is a claim:
HEDGED_ANSWER = 0.5  # if none has answered, and the tagger is this sure that the detail does,
HEDGED_CLAIM = 0.2  # or if it looks most like a refusal, but is this likely to be a claim.
# No head has learnt to score code or a key of JSON. They go unchecked if this likely to be a claim:
STATING_CODE = 0.1  # Where it has a detail. Code resembles no claim that the head has met.
STATING_KEY = 0.9  # A label such as "Date of birth" resembles one.

_ENDED = re.compile(r"""[.!?。！？|]["'”’)\]*_]*$""")


@dataclass(frozen=True)
class Sentence:
    """A segment of the reply, with what a scorer has made of it."""

    segment: Segment
    kind: str = "unread"  # Or claim, language, refusal or other. The last two assert nothing.
    claim: Claim | None = None
    unfinished: bool = False  # The reply ends within it, where a score can be far too high.
    answer: str = ""  # The short answer that a skill has found in it.

    @property
    def is_unchecked(self) -> bool:
        """Whether it may assert something, and has no score that a threshold can rest on."""
        if self.claim:
            return self.unfinished
        return self.segment.prose and self.kind not in ("refusal", "other")

    def moved(self, by: int) -> "Sentence":
        segment = replace(self.segment, start=self.segment.start + by, end=self.segment.end + by)
        return replace(self, segment=segment, claim=self.claim and self.claim.moved(by))

    @property
    def is_finite(self) -> bool:
        claim = self.claim
        return not claim or math.isfinite(
            sum((d.probability for d in claim.details), claim.probability)
        )


@dataclass(frozen=True)
class ScoredAnswer:
    """What a skill says of a reply's short answer."""

    span: Span | None  # None: the skill reads whole replies.
    probability: float
    error_types: dict[str, float]


def claim_span(trace: Trace, segment: Segment) -> tuple[Trace, Span]:
    """Return the reply as it was when the segment ended, and the segment's span in it."""
    text = trace.text[segment.start : segment.end]
    is_value = segment.path is not None
    tokens = trace.tokens_of(segment.start, segment.end)
    around = f"{segment.path} {text}" if is_value else text
    # A string's closing quote, or what follows a number, is where the model looks back on it.
    so_far = trace.until(min(segment.end + is_value, len(trace.text)))
    return so_far, Span(segment.start, segment.end, tokens, around=around, is_value=is_value)


def breaks_off(text: str, segment: Segment) -> bool:
    """Whether a reply that was cut off was cut within this segment."""
    return segment.end >= len(text.rstrip(" ")) and not _ENDED.search(text.rstrip())


def is_unfinished(text: str, segment: Segment, cut_off: bool) -> bool:
    """Whether the reply ends within this segment."""
    if segment.form in ("key", "value"):  # Only a bare document may end with its text.
        return segment.end >= len(text) and (cut_off or segment.path != "")
    return cut_off and breaks_off(text, segment)


class ClaimScorer:
    """Follows one reply. `heads` and `skill` are those that may give it a number.

    The claim heads score each sentence as it ends. The skill was fitted on whole replies, so it
    finds and scores the short answer at the end, and that number becomes the answer's detail.
    """

    def __init__(
        self,
        heads: ClaimHeads | None,
        skill: Skill | None,
        basis: Basis,
        options: ScoringOptions,
        *,
        for_verifier: bool = False,
    ) -> None:
        """`for_verifier`: it stacks its score with each claim's as the sentence ends.

        No claim can then wait, so the first clear answer is scored on the reply so far.
        """
        self.answer: ScoredAnswer | None = None
        self.declined = False  # What was taken for the answer is part of a refusal.
        self._heads, self._skill, self._basis, self._options = heads, skill, basis, options
        self._tagger = skill.answer_tagger if skill else None
        self._has_answered = False
        self._mentions = Mentions()
        # The claim heads cannot judge working, such as a sum's. There the answer is the one claim.
        self._is_worked = bool(skill and skill.card.basis is None)
        self._basis_heads = heads.bases.get(basis) if heads and not self._is_worked else None
        self.independence = self._basis_heads.card.independence if self._basis_heads else 1.0
        # Whether `finish` may change a sentence, by putting the answer among its details.
        self.waits = self._is_worked or bool(self._tagger and not for_verifier)

    def read(self, trace: Trace, segment: Segment, cut_off: bool) -> Sentence:
        """Return a segment that has ended. It is final unless the scorer `waits`."""
        unfinished = is_unfinished(trace.text, segment, cut_off)
        so_far, span = claim_span(trace, segment)
        kind = self._kind(so_far, span, segment, unfinished)
        sentence = Sentence(segment, kind, unfinished=unfinished)
        if kind != "claim" or self._is_worked:
            return sentence
        if claim := self._scored(so_far, span, sentence):
            sentence = replace(sentence, claim=self._mentions.capped(claim))
            if claim.path is None:  # Equal values under two keys of JSON are two facts.
                self._mentions.add(claim)
        first = self._first_answer(so_far, span, CLEAR_ANSWER)
        self._has_answered |= first is not None
        if self._skill and first and not self.waits:
            return self._with_answer(so_far, sentence, self._answer(self._skill, so_far, first))
        return sentence

    def finish(self, trace: Trace, sentences: list[Sentence], cut_off: bool) -> list[Sentence]:
        """Find and score the short answer, if there is a skill, and return the final sentences."""
        skill, tagger = self._skill, self._tagger
        places = [(s.segment.start, s.segment.end) for s in sentences if self._may_answer(s)]
        if not (skill and places):
            return sentences
        span = tagger.find_answer(trace, places) if tagger else None
        if tagger and (span is None or (cut_off and span.confidence < LEAST_CONFIDENCE)):
            return sentences
        self.declined = self._heads is None and gives_no_answer(trace.text, span)
        if self.declined:
            return sentences
        self.answer = self._answer(skill, trace, span)
        if not self.waits:
            return sentences
        return [self._with_answer(trace, each, self.answer) for each in sentences]

    def _may_answer(self, sentence: Sentence) -> bool:
        if self._heads is None:
            return True  # The patterns for refusals are applied to the answer once it is found.
        return sentence.kind != "refusal" if self._is_worked else sentence.kind == "claim"

    def _kind(self, so_far: Trace, span: Span, segment: Segment, unfinished: bool) -> str:
        """Return the segment's `Sentence.kind`. With no classifier, only a refusal can be told."""
        if (heads := self._heads) is None:
            declines = segment.form == "sentence" and only_declines(span.around)
            return "refusal" if declines else "unread"
        if segment.form == "value":
            return "claim"
        if segment.form == "heading" and _names_subject(span.around, so_far.context.question):
            return "other"
        classes = heads.sentence_classifier.classify(so_far, span)
        kind, as_claim = max(classes, key=classes.__getitem__), classes.get("claim", 0)
        if segment.form == "key":
            return "unread" if unfinished or as_claim >= STATING_KEY else "other"
        if kind in ("refusal", "other") and (
            found := heads.detail_tagger.find_details(so_far, span)
        ):
            answer = self._first_answer(so_far, span, HEDGED_ANSWER)
            if (
                (answer and any(overlap(each.place, answer.place) for each in found))
                or (kind == "refusal" and as_claim >= HEDGED_CLAIM)
                or (segment.form == "code" and as_claim >= STATING_CODE)
            ):
                kind = "claim"
        if segment.form == "code":
            return "unread" if kind in ("claim", "language") else "other"
        return kind

    def _scored(self, so_far: Trace, span: Span, sentence: Sentence) -> Claim | None:
        """Return the claim as the claim heads score it, or None if they cannot."""
        heads, decoding = self._basis_heads, self._options.decoding
        if not (self._heads and heads):
            return None
        span = replace(span, sampled=self._options.sampled)
        found = self._heads.detail_tagger.find_details(so_far, span)
        if sentence.unfinished and not found:
            return None
        own = [heads.of_detail(so_far, each, decoding) for each in found]
        is_one_detail = span.is_value and found == [span]
        probability = own[0] if is_one_detail else heads.of_claim(so_far, span, own, decoding)
        details = [_detail(so_far, *pair) for pair in zip(found, own, strict=True)]
        return self._claim(so_far, sentence.segment, probability, details)

    def _first_answer(self, so_far: Trace, sentence: Span, confidence: float) -> Span | None:
        """Return the answer that this sentence gives so clearly, unless an earlier one gave any."""
        tagger = None if self._has_answered else self._tagger
        span = tagger.find_answer(so_far, [sentence.place]) if tagger else None
        return span if span and span.confidence >= confidence else None

    def _answer(self, skill: Skill, trace: Trace, span: Span | None) -> ScoredAnswer:
        by_head = skill.probabilities(trace, span, self._options.decoding, self._options.sampled)
        return ScoredAnswer(span, by_head.pop(CORRECTNESS), by_head)

    def _with_answer(self, trace: Trace, sentence: Sentence, answer: ScoredAnswer) -> Sentence:
        """Return the sentence with the answer among its details, if that is where it lies."""
        segment, span = sentence.segment, answer.span
        if not (span and segment.start <= span.start < segment.end):
            return sentence
        others = sentence.claim.details if sentence.claim else ()
        details = [each for each in others if not overlap((each.start, each.end), span.place)]
        details.append(_detail(trace, span, answer.probability))
        probability = joint([each.probability for each in details], self.independence)
        claim = self._claim(trace, segment, probability, details)
        return replace(sentence, claim=claim, answer=trace.text[span.start : span.end])

    def _claim(
        self, trace: Trace, segment: Segment, probability: float, details: Sequence[Detail]
    ) -> Claim:
        text = trace.text[segment.start : segment.end]
        keyed = f"{segment.path or ''} {text}"
        closest = trace.context.evidence(keyed) if self._basis == "sources" else None
        return Claim(
            text,
            segment.start,
            segment.end,
            probability,
            tuple(sorted(details, key=lambda detail: detail.start)),
            self._basis,
            _located(closest, self._options.listed) if closest else None,
            segment.path,
        )


def _located(sentence: str, sources: Sequence[str]) -> Evidence:
    """Return the sentence as evidence. It was found by its words, which cannot tell its stance."""
    for index, source in enumerate(sources):
        if (start := source.find(sentence)) >= 0:
            return Evidence(sentence, "related", index, start, start + len(sentence))
    return Evidence(sentence, "related")


def _names_subject(heading: str, question: str) -> bool:
    """Whether a heading is only a name from the question, which the head takes for a claim."""
    return heading.istitle() and f" {heading}" in question


def _detail(trace: Trace, span: Span, probability: float) -> Detail:
    return Detail(trace.text[span.start : span.end], span.start, span.end, probability)
