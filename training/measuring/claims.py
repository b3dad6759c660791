"""How well details, claims and whole replies are judged, beside the lowest log-probability."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from app.scoring.verdict import Claim, Detail
from probes.words import overlap
from training import metrics
from training.examples import Scored

LEVELS = ("detail", "claim", "reply")
CLAIM_FIGURES = {
    "labelled": "Marked",
    "accuracy": "Share right",
    "auc": "AUC",
    "auc_low": "  95% interval from",
    "auc_high": "  to",
    "auc_within_writer": "AUC within one source and writer",
    "auc_within_reply": "AUC within one reply",
    "lowest_logprob_auc": "AUC, lowest log-probability",
    "ece": "Calibration error (ECE)",
    "ece_by_chance": "  chance alone gives up to",
    "f1": "F1 of flagging under 0.5",
}


@dataclass(frozen=True)
class Point:
    """One thing that has both a probability and a label."""

    checked: Scored
    part: Claim | Detail | None  # None: the whole reply.
    probability: float
    right: bool
    lowest_logprob: float


@dataclass(frozen=True)
class ClaimSection:
    name: str
    checked: Sequence[Scored]
    method: str = "on held-out rows"

    @property
    def title(self) -> str:
        return f"Claims: {self.name}"

    @cached_property
    def points(self) -> dict[str, list[Point]]:
        points: dict[str, list[Point]] = {level: [] for level in LEVELS}
        for each in self.checked:
            trace, span_labels = each.example.reply.trace(), each.example.span_labels
            for claim in each.claims:
                parts: list[tuple[str, Claim | Detail, bool | None]] = [
                    ("detail", *pair)
                    for pair in zip(claim.details, span_labels.of_details(claim), strict=True)
                ]
                for level, part, right in [*parts, ("claim", claim, span_labels.of(claim))]:
                    if right is not None:
                        lowest = float(trace.logprobs[trace.tokens_of(part.start, part.end)].min())
                        points[level].append(Point(each, part, part.probability, right, lowest))
            if (right := each.right) is not None and (
                chance := each.verdict.all_claims
            ) is not None:
                points["reply"].append(
                    Point(each, None, chance, right, float(trace.logprobs.min()))
                )
        return points

    @cached_property
    def figures(self) -> dict[str, float]:
        """The claims' have the names that a skill's have. The others' open with their level."""
        wrong = [(each, place) for each in self.checked for place in each.example.span_labels.wrong]
        inside = [
            any(overlap(place, (c.start, c.end)) for c in each.claims) for each, place in wrong
        ]
        figures: dict[str, Any] = {
            "rows": len(self.checked),
            "scored_share": np.mean([bool(c.claims) for c in self.checked] or 0),
        }
        if inside:
            figures["wrong_inside_claims"] = np.mean(inside)
        for level, points in self.points.items():
            prefix = "" if level == "claim" else f"{level}_"
            figures |= {prefix + name: value for name, value in _of_level(points, level).items()}
        return {name: round(float(value), 4) for name, value in figures.items()}


def _of_level(points: Sequence[Point], level: str) -> dict[str, float]:
    chances, right = [p.probability for p in points], [p.right for p in points]
    figures = {
        "labelled": len(points),
        **metrics.judged(chances, [p.lowest_logprob for p in points], right),
    }
    if not points:
        return figures
    figures["accuracy"] = float(np.mean(right))
    writers = [
        (p.checked.example.question.source, p.checked.example.question.row.writer) for p in points
    ]
    groupings: dict[str, Sequence[Hashable]] = {"writer": writers} if len(set(writers)) > 1 else {}
    if level == "reply":
        figures["f1"] = metrics.f1_of_wrong(chances, right)
    else:
        groupings["reply"] = [id(point.checked) for point in points]
    for name, groups in groupings.items():
        if (area := metrics.auc_within(chances, right, groups)) is not None:
            figures[f"auc_within_{name}"] = area
    return figures


def claims_by_source(
    checked: Sequence[Scored], method: str = ClaimSection.method
) -> list[ClaimSection]:
    by_source = defaultdict(list)
    for each in checked:
        by_source[each.example.question.source].append(each)
    return [ClaimSection(name, own, method=method) for name, own in by_source.items()]
