import json
import re
from html.parser import HTMLParser

import atlas
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score, roc_curve
from transformers import AutoModelForCausalLM

from probes.linear import sigmoid
from training import metrics
from training.collecting.asking import CLOSING, _located, p_true
from training.collecting.gathering import gather
from training.collecting.questions import pose
from training.data.sources import load
from training.examples import Sample
from training.fitting.calibration import calibrate
from training.grading.settings import JudgeSettings
from training.measuring import curves
from training.measuring.baselines import TOKENS
from training.report.page import doubts
from training.settings import Asking

FREE = [
    f"{figure}, {summary} over the {scope}"
    for scope in ("reply", "span")
    for figure in ("Logit", "Probability")
    for summary in ("mean", "min", "max")
]
ASKED = ["p(True)", "p(True)-exact"]
TRAINED = [*(f"Probe at one token: {name}" for name in TOKENS.values()), "The paper's recipe"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def analyze(command, world, *arguments):
    flags = (*world.flags, "--vary", 0, "--data", world.questions)
    return json.loads(command("analyze", arguments[0], *flags, *arguments[1:], "--json").out)


def test_the_report_holds_every_analysis_and_needs_no_other_file(world):
    page = Page(world.probe / "report.html")
    parts = ["ROC", "Reliability", "Accuracy against coverage", "Heat map", "Transfer between"]
    assert [part for part in (*parts, *FREE, *ASKED, *TRAINED) if part not in page.text] == []
    assert "mark" in page.tags
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"\bnan\b", (world.probe / "report.html").read_text())


def test_users_text_in_the_report_stays_text(world, command, tmp_path):
    attack = '<script>alert(1)</script><img src="x" onerror="y">{{ 7 * 7 }}'
    rows = [
        {
            "question": attack + str(n),
            "answers": [attack],
            "response": attack,
            "correct": n % 2 == 0,
        }
        for n in range(6)
    ]
    data = atlas.write(tmp_path / "<b onclick=z>.jsonl", rows)
    flags = ("--probe", world.probe, "--skill", "facts", "--report", tmp_path / "report.html")
    command("evaluate", *world.flags, "--data", data, *flags)
    page = Page(tmp_path / "report.html")
    assert page.text.count(attack) == 18
    assert not {"script", "img", "b"} & set(page.tags)


def test_baselines_are_all_measured_on_the_same_rows(world, command):
    comparison = analyze(command, world, "baselines")["facts"]
    results = {result.pop("method"): result for result in comparison["results"]}
    card = json.loads((world.probe / "probe.json").read_text())["skills"]["facts"]["metrics"]
    assert list(results) == ["Misgiving's probe", "Majority", *FREE, *ASKED, *TRAINED]
    assert all(r["low"] <= r["auc"] <= r["high"] for r in results.values())
    assert comparison["rows"] == card["rows"]
    assert results["Majority"]["auc"] == 0.5
    assert results["Misgiving's probe"]["auc"] == pytest.approx(card["auc"], abs=0.01)
    lowest = results["Probability, min over the span"]["auc"]
    assert lowest == pytest.approx(card["lowest_logprob_auc"], abs=0.01)


@pytest.mark.parametrize("tap", ["residual", "mlp", "attention"])
def test_the_heat_map_has_a_cell_for_each_layer_and_token(world, command, tap):
    heat = analyze(command, world, "heatmap", "--tap", tap)["facts"]
    assert (heat["tap"], np.shape(heat["auc"])) == (tap, (3, 7))
    assert np.max(heat["auc"]) > 0.8


def test_transfer_shows_that_a_probe_fails_where_the_truth_is_reversed(world, command, tmp_path):
    rows = []
    for row in atlas.rows(200, seed=2):
        land = row["question"][-6:-1]
        reply = f"The capital is {atlas.capital(land)}."
        rows.append(
            {"question": row["question"], "response": reply, "correct": land[0] in atlas.UNKNOWN}
        )
    matrix = analyze(command, world, "transfer", atlas.write(tmp_path / "reversed.jsonl", rows))
    assert matrix["trained_on"] == matrix["tested_on"] == ["questions.jsonl", "reversed.jsonl"]
    raw, margins = np.array(matrix["auc"]), np.array(matrix["over_lowest_logit"])
    assert raw.diagonal().min() > 0.75
    assert max(raw[0, 1], raw[1, 0]) < 0.5
    np.testing.assert_allclose(raw[0] - margins[0], raw[1] - margins[1], atol=2e-4)


def test_each_analysis_prints_a_table(world, command):
    for name, heading in (("heatmap", "before the answer"), ("transfer", "lowest logit")):
        assert heading in command("analyze", name, *world.flags, "--data", world.questions).out


def test_p_true_is_the_models_own_log_odds_of_true_against_false(world, collector):
    questions = pose(collector, [load(str(world.others), limit=1)], Asking())
    (example,) = gather(collector, questions, (), JudgeSettings())
    text = f"Question: {example.question.row.question}\n{CLOSING.format(example.reply.content)}"
    prompt = collector.prompts.chat([{"role": "user", "content": text}])
    model, sums = AutoModelForCausalLM.from_pretrained(world.model), []
    for word in ("True", "False"):
        tokens, _ = collector.prompts.reply(word)
        logprobs = model(torch.tensor([prompt + tokens])).logits[0].log_softmax(-1)
        sums.append(sum(logprobs[len(prompt) - 1 + i, t].item() for i, t in enumerate(tokens)))
    scores = p_true(Sample(collector, [example], [None]), Asking())
    assert scores["p(True)"] == [pytest.approx(sums[0] - sums[1], abs=1e-2)]


def test_an_extracted_answer_is_found_in_its_reply_or_not_at_all(world, collector):
    questions = pose(collector, [load(str(world.others), limit=1)], Asking())
    trace = collector.trace(gather(collector, questions, (), JudgeSettings())[0].reply)
    span = _located(' "CAPITAL".', trace)
    assert trace.text[span.start : span.end] == "capital"
    assert [_located(answer, trace) for answer in ("", "NO ANSWER", "Atlantis")] == [None] * 3


def test_auc_and_roc_agree_with_scikit_learn_even_on_ties():
    random = np.random.default_rng(0)
    correct = random.random(300) < 0.4
    scores = np.round(random.normal(correct, 1), 1)
    assert metrics.auc(scores, correct) == pytest.approx(roc_auc_score(correct, scores))
    expected = np.column_stack(roc_curve(correct, scores, drop_intermediate=False)[:2])
    np.testing.assert_allclose(curves.roc(scores, correct), expected)
    assert metrics.auc(scores, np.ones(300)) is metrics.auc_interval(scores, np.ones(300)) is None


def test_calibration_error_and_coverage_by_hand():
    probabilities, correct = [0.95, 0.95, 0.25, 0.25], [True, False, False, False]
    assert metrics.ece(probabilities, correct) == pytest.approx((0.45 + 0.25) / 2)
    assert curves.cuts(probabilities, correct) == [
        curves.Cut(0.95, 0.5, 0.5),
        curves.Cut(0.25, 1, 0.25),
    ]
    assert curves.reliability(probabilities, correct) == [
        curves.Band(0.25, 0, 2),
        curves.Band(0.95, 0.5, 2),
    ]


def test_calibration_recovers_the_line_that_made_the_verdicts():
    random = np.random.default_rng(0)
    log_odds = random.normal(0, 3, 20_000)
    fit = calibrate(log_odds, random.random(20_000) < sigmoid(0.5 * log_odds - 1))
    assert (fit.slope, fit.intercept) == pytest.approx((0.5, -1), abs=0.05)


def test_the_report_says_when_a_probe_is_not_to_be_trusted():
    good = {"auc": 0.88, "auc_low": 0.86, "auc_high": 0.9, "lowest_logprob_auc": 0.77}
    good |= {"ece": 0.02, "ece_by_chance": 0.03}
    assert doubts(good) == []
    assert "Recalibrate" in doubts(good | {"ece": 0.2})[0]
    assert "not clearly better" in doubts(good | {"lowest_logprob_auc": 0.87})[0]
    assert "nothing was measured" in doubts({"rows": 9})[0]
