import json
import re

import numpy as np
import pytest
from pages import Page

from training.measuring.baselines import TOKENS

FREE = [
    f"{figure}, {summary} over the {scope}"
    for scope in ("reply", "span")
    for figure in ("Logit", "Probability")
    for summary in ("mean", "min", "max")
]
ASKED = ["p(True)", "p(True)-exact"]
TRAINED = [*(f"Probe at one token: {name}" for name in TOKENS.values()), "The paper's recipe"]


def few(world):
    return (*world.flags, "--layers", "0,1", "--vary", 0, "--limit", 120, "--data", world.questions)


def analyze(command, world, name, *more):
    return command("analyze", name, *few(world), *more).out


def test_the_report_holds_every_analysis_and_needs_no_other_file(world, command, tmp_path):
    command("train", *few(world), "--no-router", "--out", tmp_path)
    page = Page(tmp_path / "report.html")
    parts = ["ROC", "Reliability", "Accuracy against coverage", "Heat map", "Transfer between"]
    assert [part for part in (*parts, *FREE, *ASKED, *TRAINED) if part not in page.text] == []
    assert "mark" in page.tags
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"\bnan\b", (tmp_path / "report.html").read_text())


def test_baselines_are_all_measured_on_the_same_rows(world, command, tmp_path):
    command(*world.train, *few(world), "--out", tmp_path)
    comparison = json.loads(analyze(command, world, "baselines", "--json"))["facts"]
    results = {result.pop("method"): result for result in comparison["results"]}
    card = json.loads((tmp_path / "probe.json").read_text())["skills"]["facts"]["metrics"]
    assert list(results) == ["Misgiving's probe", "Majority", *FREE, *ASKED, *TRAINED]
    assert all(r["low"] <= r["auc"] <= r["high"] for r in results.values())
    assert comparison["rows"] == card["rows"]
    assert results["Majority"]["auc"] == 0.5
    assert results["Misgiving's probe"]["auc"] == pytest.approx(card["auc"], abs=0.01)
    lowest = results["Probability, min over the span"]["auc"]
    assert lowest == pytest.approx(card["lowest_logprob_auc"], abs=0.01)


@pytest.mark.parametrize("tap", ["residual", "mlp", "attention"])
def test_the_heat_map_has_a_cell_for_each_layer_and_token(world, command, tap):
    heat = json.loads(analyze(command, world, "heatmap", "--tap", tap, "--json"))["facts"]
    assert (heat["tap"], np.shape(heat["auc"])) == (tap, (3, 7))
    assert np.max(heat["auc"]) > 0.8


def test_transfer_is_from_each_source_to_each(world, command):
    matrix = json.loads(analyze(command, world, "transfer", world.others, "--json"))
    assert matrix["trained_on"] == matrix["tested_on"] == ["others.jsonl", "questions.jsonl"]
    assert np.min(matrix["auc"]) > 0.7


def test_each_analysis_prints_a_table(world, command):
    for name, heading in (("heatmap", "before the answer"), ("transfer", "lowest logit")):
        assert heading in analyze(command, world, name, "--vary", 0.3, "--layers", 1)
