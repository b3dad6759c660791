import json
import re

import atlas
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
