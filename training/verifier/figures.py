"""How well a verifier judges a team's replies, beside the share of words that the sources have."""

import re
from collections.abc import Sequence

import numpy as np

from app.text.sources import Message
from training import metrics
from training.verifier.replies import Judged

MOST_VAGUE = 0.2  # Of the wrong replies. Past it, the marked claims are mostly the right ones.
LEVELS = {"claims": "", "replies": "reply_"}  # With the prefix of their figures' names.
NAMES = {
    "labelled": "Marked",
    "accuracy": "Share right",
    "auc": "AUC",
    "auc_low": "  95% interval from",
    "auc_high": "  to",
    "overlap_auc": "AUC, word overlap",
    "caught": "Wrong ones under 0.5",
    "flagged": "Right ones under 0.5",
    "brier": "Brier score",
    "ece": "Calibration error (ECE)",
    "ece_by_chance": "  chance alone gives up to",
}

Figures = dict[str, float]
_Point = tuple[float, float, bool]  # A probability, the overlap of words, and the label.


def figures_of(judged: Sequence[Judged]) -> Figures:
    claims: list[_Point] = []
    replies: list[_Point] = []
    for each in judged:
        known = _words_of(each.reply.messages, each.reply.sources)
        own = [(claim.probability, _overlap(claim.text, known)) for claim in each.claims]
        claims += [
            (*p, right) for p, right in zip(own, each.labels, strict=True) if right is not None
        ]
        if each.verdict.probability is not None and each.right is not None:
            replies.append((each.verdict.probability, min(share for _, share in own), each.right))
    if sum(e.is_vague for e in judged) > MOST_VAGUE * sum(e.right is False for e in judged):
        claims = []
    figures: Figures = {
        "rows": len(judged),
        "scored_share": float(np.mean([bool(each.claims) for each in judged])),
        "wrong_unscored": sum(each.right is False and not each.claims for each in judged),
        **_of_level(claims),
        **{f"reply_{name}": value for name, value in _of_level(replies).items()},
    }
    return {name: round(float(value), 4) for name, value in figures.items()}


def worse(before: Figures, after: Figures, *, ranking: bool) -> list[str]:
    """Return the figures that got worse, in words. A calibration alone keeps the claims' order."""
    signs = {"brier": 1} | ({"auc": -1} if ranking else {})
    found = [
        f"the {NAMES[name]} of {level} goes from {before[key]:.4f} to {after[key]:.4f}"
        for level, prefix in LEVELS.items()
        for name, sign in signs.items()
        if (key := prefix + name) in before and key in after
        if sign * after[key] > sign * before[key]
    ]
    if (more := after["wrong_unscored"] - before["wrong_unscored"]) > 0:
        found.append(f"{more:.0f} more wrong replies get no score")
    return found


def rows_of(*every: Figures) -> list[tuple[str, ...]]:
    """Return a table's rows, with a column for each level of each set of figures."""

    def cell(name: str, value: float | None) -> str:
        return "-" if value is None else f"{value:,.0f}" if name == "labelled" else f"{value:.3f}"

    return [
        (
            title,
            *(cell(name, own.get(prefix + name)) for prefix in LEVELS.values() for own in every),
        )
        for name, title in NAMES.items()
    ]


def _of_level(points: Sequence[_Point]) -> Figures:
    if not points:
        return {}
    chances, overlaps, right = map(np.array, zip(*points, strict=True))
    figures = {
        "labelled": len(points),
        "accuracy": right.mean(),
        "brier": np.mean((chances - right) ** 2),
        "ece": metrics.ece(chances, right),
        "ece_by_chance": metrics.ece_of_perfect_calibration(chances),
    }
    if interval := metrics.auc_interval(chances, right):
        figures |= {
            "auc": metrics.auc(chances, right),
            "auc_low": interval[0],
            "auc_high": interval[1],
            "overlap_auc": metrics.auc(overlaps, right),
            "caught": np.mean(chances[~right] < 0.5),
            "flagged": np.mean(chances[right] < 0.5),
        }
    return figures


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _words_of(messages: Sequence[Message], sources: Sequence[str] | None) -> set[str]:
    turns = (each["content"] for each in messages if each["role"] != "assistant")
    return _words(" ".join([*(sources or ()), *turns]))


def _overlap(claim: str, known: set[str]) -> float:
    words = _words(claim)
    return len(words & known) / max(len(words), 1)
