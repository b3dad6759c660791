import atlas
from pages import Page

from training.report.page import doubts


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


def test_the_report_says_when_a_probe_is_not_to_be_trusted():
    good = {"auc": 0.88, "auc_low": 0.86, "auc_high": 0.9, "lowest_logprob_auc": 0.77}
    good |= {"ece": 0.02, "ece_by_chance": 0.03}
    assert doubts(good) == []
    assert "Recalibrate" in doubts(good | {"ece": 0.2})[0]
    assert "not clearly better" in doubts(good | {"lowest_logprob_auc": 0.87})[0]
    assert "nothing was measured" in doubts({"rows": 9})[0]
