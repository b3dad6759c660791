"""What training states of where a probe holds, and which rows it lets count."""

import json
import random
from dataclasses import replace

import atlas
import pytest

from probes import folder
from probes.card import Conditions
from training.collecting import gathering
from training.pipeline import skill


def test_a_new_skill_states_where_it_was_measured(world):
    card = folder.load(world.probe).skills["facts"].card
    assert card.conditions == Conditions(validated=True, passages=False, reread=False)


def test_a_skill_that_may_be_chance_gives_no_number_wherever_it_is_saved(world, command, tmp_path):
    chance = random.Random(1)
    rows = [
        {"response": f"The capital is {row.pop('answers')[0]}.", "correct": chance.random() < 0.5}
        | row
        for row in atlas.rows(200)
    ]
    log, probe = atlas.write(tmp_path / "log.jsonl", rows), tmp_path / "probe"
    trained = command(*world.train, "--data", log, "--span-from", world.probe, "--out", probe)
    assert trained.out.startswith("Do not serve")
    asked = command("ask", rows[0]["question"], *world.flags, "--probe", probe, "--json")
    assert json.loads(asked.out)["correctness"]["reason"] == "untrained"


@pytest.mark.parametrize("name", ["train", "recalibrate", "resample", "certify"])
@pytest.mark.parametrize(
    ("model", "flags", "cause"),
    [
        ({"precision": "4bit"}, (), "trained at 4bit"),
        ({"template_hash": "other"}, (), "another chat template"),
        ({}, ("--chat-template-kwargs", '{"enable_thinking": true}'), "--chat-template-kwargs"),
    ],
)
def test_a_probe_is_not_changed_under_conditions_that_it_does_not_hold_in(
    world, command, tmp_path, name, model, flags, cause
):
    probe = folder.load(world.probe)
    folder.save(replace(probe, model=probe.model.model_copy(update=model)), tmp_path)
    flags += ("--probe", tmp_path, "--out", tmp_path, "--data", world.others)
    assert cause in command(name, *world.flags, *flags, status=2).err


def test_evaluate_leaves_out_and_counts_the_rows_that_were_fitted_on(world, command):
    seen = len(folder.load(world.probe).skills["facts"].seen)
    flags = ("--probe", world.probe, "--data", world.questions, "--json")
    figures = json.loads(command("evaluate", *world.flags, *flags).out)
    assert (figures["left_out"], figures["rows"]) == (seen, 400 - seen)


def test_a_probe_that_does_not_know_its_rows_is_not_evaluated_on_its_own_file(
    world, command, tmp_path
):
    probe = folder.load(world.probe)
    folder.save(probe.with_skills({"facts": replace(probe.skills["facts"], seen=None)}), tmp_path)
    flags = ("--probe", tmp_path, "--data", world.questions)
    assert "400 rows are left out" in command("evaluate", *world.flags, *flags, status=2).err


def test_replies_that_the_grader_is_unsure_of_are_counted_and_not_fitted_on(
    world, command, tmp_path, monkeypatch
):
    doubted = {row["question"] for row in atlas.rows(400)[::4]}
    monkeypatch.setattr(gathering, "is_unsure", lambda row, _: row.question in doubted)
    fitted, fit = set(), skill.fit_skill

    def watched(sample, *rest):
        fitted.update(example.question.row.question for example in sample.examples)
        return fit(sample, *rest)

    monkeypatch.setattr(skill, "fit_skill", watched)
    flags = ("--data", world.questions, "--test-data", world.others, "--out", tmp_path)
    assert "The grader is unsure of 100 of 400 replies" in command(*world.train, *flags).err
    assert len(fitted) == 300
    assert not fitted & doubted
