"""Training, generation and /v1/score are three roads to one score, and none reads a gold answer."""

from dataclasses import replace

import atlas
import numpy as np
import pytest
import serving

from app.scoring.detector import Detector
from probes import folder
from probes.features import features
from training.collecting.gathering import gather
from training.collecting.questions import pose
from training.data.sources import load
from training.examples import score
from training.fitting.span_head import fit_span_heads
from training.grading.settings import JudgeSettings
from training.settings import Asking
from training.splits import folds


def examples_of(collector, source, taps):
    return gather(collector, pose(collector, [source], Asking()), taps, JudgeSettings())


def test_the_served_score_is_the_one_that_training_computed(world, collector):
    detector = Detector(folder.load(world.probe))
    examples = examples_of(collector, load(str(world.others), limit=12), detector.taps)
    with serving.serve(world.model, world.probe) as server:
        for result in score(detector, examples):
            messages = [{"role": "user", "content": result.example.question.row.question}]
            choice = server.choice(messages=messages, max_tokens=64)
            reply = choice["message"]["content"]
            scored = server.http.post("/v1/score", json={"messages": messages, "response": reply})
            assert reply == result.example.reply.content
            for served in (choice["correctness"], scored.json()["correctness"]):
                assert served["answer"] == vars(result.verdict.answer)
                assert served["probability"] == pytest.approx(result.verdict.probability, abs=1e-4)


def test_another_gold_answer_changes_no_span_and_no_feature(world, collector):
    detector = Detector(folder.load(world.probe))
    recipe, source = detector.probe.skills["facts"].card.recipe, load(str(world.others), limit=30)
    changed = replace(source, rows=[replace(row, answers=("capital",)) for row in source.rows])
    first, second = (
        score(detector, examples_of(collector, each, detector.taps)) for each in (source, changed)
    )
    assert [r.example.correct for r in first] != [r.example.correct for r in second]
    for pair in zip(first, second, strict=True):
        traces = [result.example.reply.trace(detector.taps) for result in pair]
        assert pair[0].verdict == pair[1].verdict
        np.testing.assert_array_equal(
            *(features(recipe, trace, r.span) for trace, r in zip(traces, pair, strict=True))
        )


def test_in_training_a_rows_span_comes_from_a_head_that_never_saw_its_gold_answer(world, collector):
    taps = ("model.layers.1",)
    examples = examples_of(collector, load(str(world.questions)), taps)
    fold = folds([example.question.group for example in examples])
    misled = [
        replace(example, gold_span=(0, 3)) if own == 0 and example.gold_span else example
        for example, own in zip(examples, fold, strict=True)
    ]
    found = [fit_span_heads(each, fold, taps).find(each, fold) for each in (examples, misled)]
    for example, own, one, other in zip(examples, fold, *found, strict=True):
        if own == 0:
            assert example.reply.content[one.start : one.end] in atlas.CITIES
            assert (one.start, one.end) == (other.start, other.end)
            np.testing.assert_allclose(one.inside, other.inside, atol=1e-3)
