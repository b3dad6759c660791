"""`train --documents`, on a fake engine that writes questions and answers them from its prompt."""

import re
from dataclasses import replace

import fake_engine
import pytest
from pages import Page

from app.engine import checkpoint
from probes import folder
from training import metrics
from training.collecting import workers

ARTICLE = "The {0} ferry sails for {1} minutes. A {0} ticket costs {2} crowns. Dogs are welcome."


class Reader(fake_engine.FakeEngine):
    def submit(self, requests):
        ((request, _),) = requests
        prompt = self._prompts.tokenizer.decode(request.prompt)
        if written := re.findall(r"Sentence: (.*) \d+ (\w+)\.\nAnswer: .*\nWrite", prompt):
            self.script("{} how many {}?".format(*written[-1]))
        else:
            asked = re.search(r"((?:The|A) \w+ \w+ [a-z ]+) how many", prompt)
            found = asked and re.search(rf"{asked[1]} (\d+)", prompt)
            self.script(f"It is {found[1] if found else 7}.")
        return super().submit(requests)


@pytest.fixture
def train_on(command, monkeypatch, new_home, tmp_path):
    described = fake_engine.checkpoint()
    described = replace(described, settings=replace(described.settings, max_model_len=4096))
    monkeypatch.setattr(checkpoint, "open_checkpoint", lambda _: described)
    monkeypatch.setattr(workers, "load_engine", Reader)
    monkeypatch.setattr(metrics, "RESAMPLES", 50)

    def train(articles, **options):
        (documents := tmp_path / "help").mkdir()
        for number in range(articles):
            name = "bcdfg"[number % 5] + "aeiouyrl"[number // 5] + "ver"
            text = ARTICLE.format(name, 100 + number, 300 + 7 * number)
            (documents / f"{name}.md").write_text(text)
        flags = ["--no-router", "--layers", 1, "--report", "quick", "--material", 0.02]
        flags += ["--out", tmp_path / "probe"]
        return command("train", "--documents", documents, *flags, **options)

    return train


def test_documents_alone_make_a_probe_whose_report_says_that_its_labels_are_generated(
    train_on, tmp_path
):
    trained = train_on(40)
    assert "80 names, dates and numbers" in trained.err
    card = folder.load(tmp_path / "probe").skills["reading"].card
    assert card.basis == "sources"
    assert [each.name for each in card.data] == ["questions on the documents", "invented_articles"]
    assert card.metrics["auc"] > 0.8
    for said in (trained.out, Page(tmp_path / "probe" / "report.html").text):
        assert "Its labels are generated" in said


def test_the_bundled_articles_do_not_hide_that_the_documents_gave_too_few_rows(train_on):
    assert "Too few rows for the skill reading" in train_on(2, status=2).err
