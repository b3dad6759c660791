import shutil

import atlas
import numpy as np

from probes import folder
from training.fitting.certificates import certify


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


def test_a_new_skill_makes_certificates_stale_until_they_are_made_again(
    world, certified, command, tmp_path
):
    def greedy():
        return folder.load(tmp_path).skills["facts"].card.decodings["greedy"]

    shutil.copytree(certified, tmp_path, dirs_exist_ok=True)
    assert greedy().certificates and not greedy().stale
    here = ("--probe", tmp_path, "--out", tmp_path)
    command(*world.train, "--data", f"towns={world.others}", "--limit", 80, *here)
    assert greedy().stale
    few = command("certify", *world.flags, "--data", world.others, "--limit", 20, *here, status=2)
    assert "needs 200 rows" in few.err
    rows = atlas.write(tmp_path / "new.jsonl", atlas.rows(300, seed=1))
    assert "errors under 20%" in command("certify", *world.flags, "--data", rows, *here).out
    assert greedy().certificates and not greedy().stale
