import json

import atlas
import numpy as np
import pytest
import serving

from probes import folder
from probes.card import Decoding, Recipe, SkillCard
from probes.linear import sigmoid
from training.fitting.calibration import calibrate, calibrate_choice
from training.fitting.samples import classify, clusters
from training.metrics import ece
from training.updating.certificates import certify


def asked(land):
    return [{"role": "user", "content": atlas.question(land)}]


@pytest.mark.parametrize(
    ("right", "wrong", "refusals", "expected"),
    [
        (0, [3], 27, {"A"}),
        (30, [], 0, {"B1"}),
        (24, [3, 3], 0, {"B2"}),
        (0, [20, 10], 0, {"C1"}),
        (2, [28], 0, {"C2"}),
        (14, [11, 5], 0, {"D"}),
        (15, [15], 0, {"B2", "C2", "D"}),
        (0, [3] * 10, 0, set()),
        (0, [2] * 15, 0, {"E1"}),
        (2, [2] * 10, 8, {"E2"}),
    ],
)
def test_the_papers_error_types(right, wrong, refusals, expected):
    assert classify(30, right, wrong, refusals) == expected


def test_the_counts_scale_with_the_number_of_samples():
    assert classify(10, 2, [3, 3, 2], 0) == {"D", "E2"}
    assert classify(10, 1, [3, 3], 3) == set()


def test_answers_that_say_the_same_fall_together():
    answers = [
        "Pablo Picasso",
        "picasso",
        None,
        "The Dvořák",
        "dvorak",
        "1.5",
        "15",
        "Pablo Neruda",
    ]
    assert clusters(answers) == [0, 0, None, 1, 1, 2, 3, 4]


def test_a_certificate_holds_at_its_stated_confidence():
    """Scores are uniform and right with their own probability, so t keeps (1 - t) / 2 wrong."""
    random, rates = np.random.default_rng(0), []
    for _ in range(400):
        scores = random.random(2000)
        found = certify(scores, random.random(2000) < scores, placing=random.random(500))
        rates += [(1 - each.threshold) / 2 for each in found if each.error_rate == 0.2]
    assert len(rates) > 390
    assert np.mean(np.array(rates) > 0.2) <= 0.1
    assert np.mean(rates) > 0.16  # It wastes little.


def test_scores_that_know_nothing_certify_nothing():
    random = np.random.default_rng(0)
    assert certify(random.random(2000), random.random(2000) < 0.4, random.random(500)) == []


def test_an_uncalibrated_number_of_candidates_borrows_the_nearest_below():
    fits = {name: Decoding(rows=n) for n, name in enumerate(("greedy", "best_of_2", "best_of_4"))}
    card = SkillCard(recipe=Recipe(readings=()), decodings=fits)
    asked = ("sampled", "best_of_3", "best_of_4", "best_of_32")
    assert [card.calibration(name).rows for name in asked] == [0, 1, 2, 2]


def candidates(sample_noise, questions=4000):
    """Eight for each question. The head reads the greedy reply's log-odds true."""
    random = np.random.default_rng(0)
    truth = random.normal(-1, 1.5, (questions, 8))
    correct = random.random(truth.shape) < sigmoid(truth)
    return truth + random.normal(0, sample_noise, truth.shape) * (np.arange(8) > 0), correct


def test_samples_are_discounted_only_as_far_as_their_best_score_flatters():
    log_odds, correct = candidates(2)
    fit = calibrate_choice(log_odds, correct)
    assert calibrate_choice(*candidates(0)).sample_discount < 0.3 < 1 < fit.sample_discount
    discounted = log_odds - fit.sample_discount * (np.arange(8) > 0)
    plain, chosen = (correct[range(len(correct)), x.argmax(1)] for x in (log_odds, discounted))
    assert chosen.mean() > plain.mean() + 0.01
    assert ece(sigmoid(fit.slope * discounted.max(1) + fit.intercept), chosen) < 0.03


def test_unscored_candidates_play_no_part_in_the_calibration():
    log_odds, correct = candidates(2, questions=300)
    log_odds[:, 1:] = log_odds[:100] = -np.inf
    assert calibrate_choice(log_odds, correct) == calibrate(log_odds[100:, 0], correct[100:, 0])


def test_resampling_gives_error_types_candidates_and_certificates(world, command, tmp_path):
    data, probe = atlas.write(tmp_path / "rows.jsonl", atlas.rows(800)[::-1]), tmp_path / "probe"
    flags = ("--error-types", "--resamples", 10, "--resampled", 150, "--certify", 300)
    trained = command(*world.train, "--data", data, *flags, "--out", probe)
    assert "The error type refuses is left out" in trained.err
    assert "Certified: errors under 20%" in trained.out
    report = (probe / "report.html").read_text()
    assert all(part in report for part in ("Error types", "a right sample", "rates certified"))
    card = folder.load(probe).skills["facts"].card
    assert set(card.decodings) == {"greedy", "sampled", *(f"best_of_{k}" for k in range(2, 12))}
    assert card.metrics["consistently_correct_auc"] > 0.9

    with serving.serve(world.model, probe, max_error_rate=0.1) as server:
        known, guessed = (
            server.choice(messages=asked(x))["correctness"] for x in ("B1234", "Z1234")
        )
    assert known["error_types"]["consistently_correct"] > 0.5 > known["error_types"]["many_answers"]
    assert guessed["error_types"]["consistently_correct"] < 0.5
    threshold = next(
        c.threshold for c in card.decodings["greedy"].certificates if c.error_rate == 0.1
    )
    assert known["probability"] > threshold
    assert guessed.get("abstained", False) == (guessed["probability"] < threshold)

    flags = ("--probe", probe, "--data", world.others, "--limit", 60, "--candidates", 8)
    choosing = json.loads(command("evaluate", *world.flags, *flags, "--json").out)["choosing"]
    accuracy = choosing["accuracy"]["all"]
    assert accuracy["any is right"] > max(accuracy["probe"], accuracy["majority vote"])
    assert set(choosing["accuracy"]["B1"].values()) == {1}
    printed = command("evaluate", *world.flags, *flags, "--report", tmp_path / "e.html").out
    assert "majority vote" in printed
    assert "majority vote" in (tmp_path / "e.html").read_text()


def test_a_trained_probe_is_resampled_and_scores_one_reply_as_before(world, command, tmp_path):
    def facts():
        return folder.load(tmp_path).skills["facts"]

    here = ("--probe", tmp_path, "--out", tmp_path)
    command(*world.train, "--data", world.questions, "--certify", 150, "--out", tmp_path)
    before, resample = facts(), ("resample", *world.flags, "--data", world.others, *here)
    assert "needs 100 questions" in command(*resample, "--limit", 99, status=2).err
    assert facts().card == before.card

    assert "AUC, consistently_correct" in command(*resample, "--resamples", 10).out
    after = facts()
    assert np.array_equal(after.heads.weight[:1], before.heads.weight)
    assert after.card.decodings["greedy"] == before.card.decodings["greedy"]
    assert "best_of_11" in after.card.decodings
    with serving.serve(world.model, tmp_path) as server:
        known, guessed = (
            server.choice(messages=asked(x))["correctness"] for x in ("B1234", "Z1234")
        )
    assert known["error_types"]["consistently_correct"] > 0.5
    assert guessed["error_types"]["consistently_correct"] < 0.5

    command(*resample, "--resamples", 2, "--limit", 110)
    assert set(facts().card.heads) >= set(after.card.heads)
    assert "best_of_11" not in facts().card.decodings
    assert sum("samples each" in note for note in facts().card.notes) == 1


def test_a_new_skill_makes_certificates_stale_until_they_are_made_again(world, command, tmp_path):
    def greedy():
        return folder.load(tmp_path).skills["facts"].card.decodings["greedy"]

    command(*world.train, "--data", world.questions, "--certify", 150, "--out", tmp_path)
    assert greedy().certificates and not greedy().stale
    here = ("--probe", tmp_path, "--out", tmp_path)
    command(*world.train, "--data", f"towns={world.others}", *here)
    assert greedy().stale
    few = command("certify", *world.flags, "--data", world.others, "--limit", 20, *here, status=2)
    assert "needs 200 rows" in few.err
    rows = atlas.write(tmp_path / "new.jsonl", atlas.rows(300, seed=3))
    assert "errors under 20%" in command("certify", *world.flags, "--data", rows, *here).out
    assert greedy().certificates and not greedy().stale


def test_bare_questions_make_a_probe_of_consistency(world, command, tmp_path):
    bare = [{"question": row["question"]} for row in atlas.rows(150)]
    flags = ("--span-from", world.probe, "--resamples", 10, "--certify", 50, "--out", tmp_path)
    trained = command(*world.train, "--data", atlas.write(tmp_path / "bare.jsonl", bare), *flags)
    card = folder.load(tmp_path).skills["facts"].card
    assert (card.target, card.decodings["greedy"].certificates) == ("consistency", ())
    assert "not whether it is right" in trained.err
    assert "consistency, not truth" in (tmp_path / "report.html").read_text()
    judged = command(
        "evaluate", *world.flags, "--probe", tmp_path, "--data", world.others, "--json"
    )
    assert json.loads(judged.out)["auc"] > 0.8
