"""Runs the analyses on what training or evaluating has left behind."""

from collections.abc import Sequence

from training.analysis import baselines
from training.analysis.baselines import Comparison, Scores
from training.analysis.p_true import p_true
from training.analysis.paper_recipe import paper_recipe
from training.analysis.transfer import Transfer, transfer
from training.collect import Collector
from training.evaluation import Scored
from training.sample import Sample
from training.settings import Asking
from training.span_head import span_tap
from training.train import Trained

MOST_ASKED = 1000  # Test rows, in training, where baselines cost the model further passes.


def compare_scored(
    collector: Collector, results: Sequence[Scored], asking: Asking, *, ask_model: bool
) -> Comparison:
    """With the baselines that need no training rows. `ask_model` adds p(True)."""
    tested, scores = _untrained(collector, _with_scores(results), asking, ask_model)
    return baselines.compare(scores, tested, ())


def compare_trained(trained: Trained, asking: Asking, *, ask_model: bool) -> Comparison:
    """`ask_model` adds the baselines that run the model again: p(True) and the paper's recipe."""
    fitted, collector = trained.fitted, trained.fitted.collector
    results = _with_scores(trained.tested)[: MOST_ASKED if ask_model else None]
    if not results:
        return Comparison(0, [])
    tested, scores = _untrained(collector, results, asking, ask_model)
    middle = list(trained.layers.values())[len(trained.layers) // 2]
    scores |= baselines.at_fixed_tokens(fitted, tested, middle)
    notes = [f"The probes at one token read {middle}."]
    if ask_model and (mlps := collector.model.layers("mlp")):
        recipe, note = paper_recipe(fitted, tested, [mlps[n] for n in trained.layers], asking)
        scores |= recipe
        notes.append(note)
    return baselines.compare(scores, tested, notes)


def transfer_between(trained: Sequence[Trained]) -> Transfer:
    collector = trained[0].fitted.collector
    tested = [scored_sample(collector, each.tested) for each in trained]
    tap = span_tap(collector.model.layers())  # The one that every skill's rows are collected at.
    return transfer([each.fitted for each in trained], tested, tap)


def _untrained(
    collector: Collector, results: Sequence[Scored], asking: Asking, ask_model: bool
) -> tuple[Sample, Scores]:
    tested = scored_sample(collector, results)
    scores: Scores = {baselines.PROBE: [result.verdict.probability or 0.0 for result in results]}
    scores |= baselines.from_logits(tested)
    return tested, scores | (p_true(tested, asking) if ask_model else {})


def _with_scores(results: Sequence[Scored]) -> list[Scored]:
    return [result for result in results if result.verdict.status == "scored"]


def scored_sample(collector: Collector, results: Sequence[Scored]) -> Sample:
    """The replies that got a score, with their spans."""
    scored = _with_scores(results)
    return Sample(collector, [r.example for r in scored], [r.span for r in scored])
