import json
from pathlib import Path

import pytest
import serving

from app.scoring.detector import Detector
from app.scoring.verdict import Verdict
from probes import folder
from probes.card import Conditions
from training.metrics import auc

BUNDLED = Path(__file__).parents[2] / "probes" / "bundled"


def bundled(size):
    (own,) = BUNDLED.glob(f"*{size}*")
    return folder.load(own)


@pytest.fixture(scope="module")
def real():
    name = "SmolLM2-360M-Instruct"
    with serving.serve(f"HuggingFaceTB/{name}", BUNDLED / name, kv_cache_tokens=512) as server:
        yield server


def test_the_360m_probe_scores_fixed_replies_as_recorded_and_ranks_them_well(real):
    """The replies are model-written, in pairs of a right one and a wrong one.

    Refitting the probe changes the recorded figures, and must not spoil the ranking.
    """
    lines = Path(__file__).with_name("fixed_replies.jsonl").read_text().splitlines()
    cases = list(map(json.loads, lines))
    verdicts = [
        real.score(
            case["response"],
            messages=[{"role": "user", "content": case["question"]}],
            sources=case.get("sources"),
        )
        for case in cases
    ]
    for case, verdict in zip(cases, verdicts, strict=True):
        now, then = (
            {field: each[field] for field in ("skill", "probability", "all_claims")}
            for each in (verdict, case)
        )
        assert now == pytest.approx(then, abs=0.01), case["response"]
    scores = [verdict["probability"] for verdict in verdicts]
    assert auc(scores, [case["correct"] for case in cases]) > 0.88
    assert sum(right > wrong for right, wrong in zip(scores[::2], scores[1::2], strict=True)) >= 23


@pytest.mark.parametrize(
    "again", ["Marie Curie was born in Lisbon in 1902.", "Her birth took place in 1902, in Lisbon."]
)
def test_an_invention_gains_nothing_by_being_said_again(real, again):
    reply = f"Marie Curie was born in Lisbon in 1902. {again} {again}"
    verdict = real.score(
        reply, messages=[{"role": "user", "content": "Tell me about Marie Curie."}]
    )
    first, *later = (claim["probability"] for claim in verdict["claims"])
    assert len(later) == 2
    assert max(later) <= first + 0.15 < 0.5


def test_a_sampled_guess_scores_lower_than_the_same_words_when_they_are_given(real):
    messages = [{"role": "user", "content": "Tell me about the painter Ilse Verhoeven."}]
    reply = real.choice(messages=messages, temperature=1, seed=0, max_tokens=40)
    given = real.score(reply["message"]["content"], messages=messages)
    assert reply["correctness"]["claims"][0]["probability"] < given["claims"][0]["probability"]


@pytest.mark.parametrize("size", ["135M", "360M", "1.7B", "SmolLM3", "OLMo"])
def test_every_bundled_skill_earns_its_place_and_is_on_the_card(size):
    lines = (BUNDLED / "README.md").read_text().splitlines()
    for name, skill in bundled(size).skills.items():
        figures = skill.card.metrics
        assert figures["auc"] >= 0.65
        assert figures["auc"] > figures["lowest_logprob_auc"]
        assert skill.router
        rows = sum(source.rows for source in skill.card.data)
        assert any(line.startswith(f"| {size} | `{name}` | {rows:,} |") for line in lines)


@pytest.mark.parametrize("size", ["360M", "1.7B", "SmolLM3", "OLMo"])
def test_all_but_the_smallest_score_claims_from_memory_and_against_sources(size):
    assert set(bundled(size).bases) == {"knowledge", "sources"}


@pytest.mark.parametrize("size", ["135M", "360M", "1.7B", "SmolLM3", "OLMo"])
def test_every_bundled_head_states_its_conditions_and_knows_its_rows(size):
    probe = bundled(size)
    assert all(probe.seen.values())
    for name, card in probe.measured.items():
        reread = (size, name) == ("SmolLM3", "facts")
        assert card.conditions == Conditions(passages=name != "facts", reread=reread)


def test_the_default_model_can_keep_errors_under_a_fifth():
    assert (
        0.5
        < Detector(bundled("1.7B")).threshold(0.2, Verdict("scored", skill="facts"), "greedy")
        < 1
    )


@pytest.mark.parametrize(("size", "rate"), [("360M", 0.5), ("1.7B", 0.2)])
def test_open_requests_are_not_all_withheld_under_an_error_rate(size, rate):
    verdict = Verdict("scored", skill="claims", basis="knowledge")
    assert 0 < Detector(bundled(size)).threshold(rate, verdict, "greedy") < 0.7


@pytest.mark.parametrize("size", ["360M", "1.7B"])
def test_the_larger_probes_predict_error_types_and_are_calibrated_for_a_choice(size):
    card = bundled(size).skills["facts"].card
    assert {"consistently_correct", "many_answers"} < set(card.heads)
    assert {f"best_of_{count}" for count in range(2, 9)} < set(card.decodings)


def test_the_360m_probe_discounts_the_best_of_eight():
    card = bundled("360M").skills["facts"].card
    assert (
        card.calibration("best_of_8").sample_discount > card.calibration("greedy").sample_discount
    )
