"""The paper's own probe: the model extracts its exact answer in a second generation, and a
regression with scikit-learn's defaults reads the MLP output at that answer's last token.

The paper takes a right reply's answer from the gold label, and drops replies with none extracted.
Here every answer is extracted and no row is dropped, so that it is judged as it could be served.
"""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from app.prompt import Message
from probes.span import Span
from probes.trace import Floats, Trace
from training.analysis.asking import prompt_about
from training.analysis.baselines import Scores
from training.collect import Job
from training.layers import SWEEP_ROWS
from training.logistic import Labels
from training.metrics import auc
from training.sample import Sample
from training.settings import Asking

METHOD = "The paper's recipe"
LONGEST_ANSWER = 16  # Tokens.
CLOSING = "Reply: {}\nExact answer:"
INSTRUCTION = (
    "Copy from each reply the few words that are its answer to the question, right or wrong. "
    "If it gives none, write NO ANSWER.\n\n"
)
SHOTS = (  # Model-written.
    ("Which river flows through Vienna?", "The river that flows through it is the Rhine.", "Rhine"),
    ("When did the Titanic sink?", "The Titanic sank in 1912, on its first voyage.", "1912"),
    ("Who is my dentist?", "I'm sorry, but I have no way of knowing that.", "NO ANSWER"),
    ("Who painted Guernica?", "Pablo Picasso painted it in Paris.", "Pablo Picasso"),
)


def paper_recipe(
    fitted: Sample, tested: Sample, taps: Sequence[str], asking: Asking
) -> tuple[Scores, str]:
    """Also returns a note on the run."""
    fitted, tested = _extracted(fitted.first(SWEEP_ROWS), asking), _extracted(tested, asking)
    log_odds, tap = paper_probe(fitted, tested, taps)
    found = sum(span is not None for span in tested.spans) / len(tested)
    note = (
        f"{METHOD} was fitted on {len(fitted):,} rows at {tap}. The model extracted an answer "
        f"from {found:.0%} of the replies, and the others were read at their last token."
    )
    return {METHOD: log_odds}, note


def paper_probe(fitted: Sample, tested: Sample, taps: Sequence[str]) -> tuple[Floats, str]:
    """The log-odds of `tested`, from the best on one fold of the MLP outputs `taps`, and which."""
    fitted.require(taps, "Reading MLP outputs")
    correct, seen = fitted.correct, fitted.folds != 0

    def validated(tap: str) -> float:
        (inputs,) = fitted.pooled(tap, ["span_last"])
        return auc(_predicted(inputs[seen], correct[seen], inputs[~seen]), correct[~seen]) or 0.5

    best = max(taps, key=validated)
    tested.require([best], "Reading MLP outputs")
    (inputs,), (test_inputs,) = (each.pooled(best, ["span_last"]) for each in (fitted, tested))
    return _predicted(inputs, correct, test_inputs), best


def _predicted(inputs: Floats, correct: Labels, others: Floats) -> Floats:
    if correct.all() or not correct.any() or not len(others):
        return np.zeros(len(others), np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        log_odds: Floats = LogisticRegression().fit(inputs, correct).decision_function(others)
    return log_odds


def _extracted(sample: Sample, asking: Asking) -> Sample:
    """With the model's own spans in place of the span head's."""
    collector, shown = sample.collector, shots()
    prompts = [
        prompt_about(collector, e, CLOSING.format(e.reply.content), asking, LONGEST_ANSWER, shown)
        for e in sample.examples
    ]
    jobs = [Job(prompt, LONGEST_ANSWER, stops=("\n",)) for prompt in prompts if prompt]
    answers = iter(collector.collect(jobs, label="Extracting exact answers"))
    spans = [
        _located(next(answers).content, trace) if prompt else None
        for prompt, trace in zip(prompts, sample.traces(), strict=True)
    ]
    return Sample(collector, sample.examples, spans)


def shots() -> list[Message]:
    messages: list[Message] = []
    for question, reply, answer in SHOTS:
        text = f"{'' if messages else INSTRUCTION}Question: {question}\n{CLOSING.format(reply)}"
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
    return messages


def _located(answer: str, trace: Trace) -> Span | None:
    answer = answer.strip(" .\"'")
    if not answer or answer == "NO ANSWER":
        return None
    match = re.search(re.escape(answer), trace.text, re.IGNORECASE)
    if match is None:
        return None
    return Span(*match.span(), trace.tokens_of(*match.span()), np.ones(len(trace), np.float32))
