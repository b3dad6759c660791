"""Scores examples through the detector that serving uses, and sums the result up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.detector import Detector, Verdict
from app.refusal import opens_by_declining
from probes.card import GREEDY
from probes.span import Span
from training import metrics
from training.collect import Collector
from training.examples import Example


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
    collector: Collector,
    detector: Detector,
    examples: Sequence[Example],
    skill: str | None = None,
    decoding: str = GREEDY,
) -> list[Scored]:
    results = []
    for example in examples:
        trace = collector.trace(example.reply, detector.taps)
        verdict = detector.judge(
            trace,
            cut_off=example.reply.cut_off,
            skill=skill,
            decoding=decoding,
            sampled=example.sampled,
        )
        span = lowest = None
        if verdict.skill and verdict.status == "scored":
            head = detector.probe.skills[verdict.skill].span_head
            span = head.find(trace) if head else None
            lowest = float(trace.logprobs[span.tokens if span else slice(None)].min())
        results.append(Scored(example, verdict, span, lowest))
    return results


def summarise(results: Sequence[Scored]) -> dict[str, float]:
    """The figures that a probe's card keeps. One that these rows cannot give is left out."""
    statuses = Counter(result.verdict.status for result in results)
    scored = [result for result in results if result.verdict.probability is not None]
    answering = [r for r in results if not opens_by_declining(r.example.reply.content)]
    figures = {
        "rows": len(results),
        "accuracy": _mean([result.example.correct for result in results]),
        **{f"{status}_share": count / len(results) for status, count in statuses.items()},
        "scored_share": len(scored) / len(results) if results else None,
        "scored_share_of_non_refusals": _mean([r.verdict.status == "scored" for r in answering]),
        **_span_figures(results),
    }
    if scored:
        correct = [result.example.correct for result in scored]
        probabilities = np.array([result.verdict.probability for result in scored])
        figures["ece"] = metrics.ece(probabilities, correct)
        figures["ece_by_chance"] = metrics.ece_of_perfect_calibration(probabilities)
        baseline = np.array([result.lowest_logprob for result in scored])
        for name, scores in (("auc", probabilities), ("lowest_logprob_auc", baseline)):
            if interval := metrics.auc_interval(scores, correct):
                figures[name] = metrics.auc(scores, correct)
                figures[f"{name}_low"], figures[f"{name}_high"] = interval
    return {name: round(value, 4) for name, value in figures.items() if value is not None}


def _span_figures(results: Sequence[Scored]) -> dict[str, float | None]:
    """Over right replies whose answer the grader can point to. No span counts as a miss."""
    overlaps, f1s = [], []
    for result in results:
        if gold := result.example.gold_span:
            found, text = result.verdict.answer, result.example.reply.content[slice(*gold)]
            overlaps.append(found is not None and found.start < gold[1] and gold[0] < found.end)
            f1s.append(metrics.token_f1(found.text, text) if found else 0.0)
    if not any(result.verdict.answer for result in results):
        return {}
    return {"span_overlap": _mean(overlaps), "span_f1": _mean(f1s)}


def _mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None
