"""What a head reads of a span: pooled activations and statistics, by their stored names."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from probes.card import Pooling
from probes.context import PromptContext
from probes.span import Span
from probes.trace import Floats, Trace

_FLOOR = 1e-4  # Under a logarithm: surprisals below it are rounding.
_FIGURES = ("surprisal", "entropy")

SPAN_STATISTICS = tuple(
    f"span_{how}_{what}" for what in _FIGURES for how in ("first", "mean", "max", "sum")
)
REPLY_STATISTICS = tuple(f"reply_{how}_{what}" for what in _FIGURES for how in ("mean", "max"))
STATISTICS = (*SPAN_STATISTICS, *REPLY_STATISTICS)
FORM_STATISTICS = ("span_tokens", "span_place", "span_digits", "span_echo", "span_is_value")
SAMPLING_STATISTICS = ("span_sampled", "span_sampled_surprisal")
PROMPT_STATISTICS = tuple(PromptContext().of_prompt())
SUPPORT_STATISTICS = tuple(PromptContext().of_span("", ""))
DETAIL_STATISTICS = ("details_joint", "details_lowest", "details_count", "details_none")


def pool(trace: Trace, tap: str, pooling: Pooling, span: Span | None) -> Floats:
    """Return one vector, [hidden], for the span. With no span, the whole reply stands for it."""
    rows = trace.rows(tap)
    tokens = rows[1:]
    start, stop, _ = (span.tokens if span else slice(None)).indices(len(tokens))
    pooled: Floats
    match pooling:
        case "prompt_mean":
            pooled = _mean(trace.prompt[tap])
        case "prompt_end":
            pooled = trace.prompt[tap][-1]
        case "span_mean":
            pooled = _mean(tokens[start:stop])
        case "weighted_mean" if span and span.inside is not None:
            pooled = np.average(tokens, axis=0, weights=span.inside + _FLOOR)
        case "weighted_mean":
            pooled = _mean(tokens[start:stop])
        case "reply_mean":
            pooled = _mean(tokens)
        case _:
            pooled = rows[
                {
                    "prompt_last": 0,
                    "before_span": start,
                    "span_first": start + 1,
                    "span_last": stop,
                    "after_span": min(stop + 1, len(tokens)),
                    "reply_second_last": -2,
                    "reply_last": -1,
                }[pooling]
            ]
    return pooled


def _mean(rows: Floats) -> Floats:
    """`rows.mean(axis=0)` spends longer on its checks than on so few rows."""
    mean: Floats = np.add.reduce(rows) / len(rows)
    return mean


def statistics(names: Sequence[str], trace: Trace, span: Span | None) -> Floats:
    whole = span or Span(0, len(trace.text), slice(0, len(trace)))
    values: dict[str, float] = {}
    for name in names:
        if name not in values:
            values |= _FAMILY[name](trace, whole)
    return np.array([values[name] for name in names], np.float32)


def _of_tokens(trace: Trace, span: Span) -> dict[str, float]:
    """Return surprisals and entropies as logarithms, in which the log-odds are nearly linear."""
    of_span, of_reply = [], []
    for figures in ((-trace.logprobs).tolist(), trace.entropies.tolist()):
        own = figures[span.tokens]
        of_span += [own[0], sum(own) / len(own), max(own), sum(own)]
        of_reply += [sum(figures) / len(figures), max(figures)]
    values = (math.log(max(value, 0) + _FLOOR) for value in of_span + of_reply)
    return dict(zip(STATISTICS, values, strict=True))


def _of_form(trace: Trace, span: Span) -> dict[str, float]:
    text = trace.text[span.start : span.end]
    values = (
        math.log(span.tokens.stop - span.tokens.start),
        math.log1p(min(span.tokens.start, 128) / 16),  # No further than training's replies go.
        sum(map(str.isdigit, text)) / len(text),
        trace.context.echo(text),
        float(span.is_value),
    )
    return dict(zip(FORM_STATISTICS, values, strict=True))


def _of_sampling(trace: Trace, span: Span) -> dict[str, float]:
    """An unlikely token is a guess if it was sampled. In text that is given, it is often true."""
    values = (1.0, _of_tokens(trace, span)["span_max_surprisal"]) if span.sampled else (0.0, 0.0)
    return dict(zip(SAMPLING_STATISTICS, values, strict=True))


def _of_support(trace: Trace, span: Span) -> dict[str, float]:
    return trace.context.of_span(span.around or trace.text, trace.text[span.start : span.end])


def _of_details(_: Trace, span: Span) -> dict[str, float]:
    """Return a claim's statistics of its details' probabilities."""
    chances = [min(max(p, 1e-4), 1 - 1e-4) for p in span.details or [0.5]]
    joint, lowest = (math.log(p / (1 - p)) for p in (max(math.prod(chances), 1e-4), min(chances)))
    values = (joint, lowest, math.log1p(len(span.details)), float(not span.details))
    return dict(zip(DETAIL_STATISTICS, values, strict=True))


_FAMILY: dict[str, Callable[[Trace, Span], dict[str, float]]] = {
    **dict.fromkeys(STATISTICS, _of_tokens),
    **dict.fromkeys(FORM_STATISTICS, _of_form),
    **dict.fromkeys(SAMPLING_STATISTICS, _of_sampling),
    **dict.fromkeys(PROMPT_STATISTICS, lambda trace, _: trace.context.of_prompt()),
    **dict.fromkeys(SUPPORT_STATISTICS, _of_support),
    **dict.fromkeys(DETAIL_STATISTICS, _of_details),
}
KNOWN_STATISTICS = frozenset(_FAMILY)
