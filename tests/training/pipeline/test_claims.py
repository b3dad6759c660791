"""Claim heads from the command line, on the fake engine with planted activations."""

import json
import random
from dataclasses import replace

import atlas
import fake_engine
import planted
import pytest
from pages import Page

from app.engine import checkpoint
from probes import folder
from probes.card import Certificate, Conditions, Decoding
from training import metrics
from training.collecting import scoring, workers
from training.measuring.claims import ClaimSection
from training.pipeline import claims, tasks

WRONG, RIGHT = ("1983", "Bergen"), ("1912", "Korsvik")


@pytest.fixture
def faked(monkeypatch, new_home):
    """Every command gets a fake engine, in whose activations wrong details show."""
    described, engines = fake_engine.checkpoint(), []

    def load(*_):
        engines.append(fake_engine.FakeEngine(described))
        for text in (*WRONG, *RIGHT):
            engines[-1].dictate(
                text, fake_engine.axis(0, 10) + fake_engine.axis(1, 6) * (text in WRONG)
            )
        return engines[-1]

    monkeypatch.setattr(checkpoint, "open_checkpoint", lambda _: described)
    for module in (workers, scoring):
        monkeypatch.setattr(module, "load_engine", load)
    monkeypatch.setattr(metrics, "RESAMPLES", 50)
    return engines


def marked(path, count, first=0, **columns):
    rows = []
    for number in range(first, first + count):
        chance = random.Random(number)
        year, place = (chance.choice(pair) for pair in zip(WRONG, RIGHT, strict=True))
        response = f"It opened in {year}. It was built at {place}."
        spans = [text for text in (year, place) if text in WRONG]
        rows.append(
            {"question": f"Tell me about ferry {number}.", "response": response, "spans": spans}
            | columns
        )
    return atlas.write(path, rows)


def test_marked_replies_make_claim_heads_that_are_measured_certified_and_used(
    faked, command, tmp_path
):
    probe, unseen = tmp_path / "probe", marked(tmp_path / "unseen.jsonl", 230, 1000)
    flags = ("--material", 0.02, "--layers", 1, "--out", probe)
    trained = command("train", "--data", marked(tmp_path / "marked.jsonl", 150), *flags)
    assert "Claims: knowledge, by cross-validation" in trained.out
    assert "min_claim_probability" in Page(probe / "report.html").text
    assert "sources" not in folder.load(probe).bases  # Nothing that it read there told.

    figures = json.loads(command("evaluate", "--probe", probe, "--data", unseen, "--json").out)
    figures = figures["claims"]["unseen.jsonl"]
    assert (
        min(figures[name] for name in ("auc", "detail_auc", "reply_auc", "wrong_inside_claims"))
        > 0.9
    )
    assert figures["detail_lowest_logprob_auc"] < figures["detail_auc"]

    assert (
        "claims/knowledge"
        in command("certify", "--probe", probe, "--data", unseen, "--out", probe).out
    )
    assert folder.load(probe).measured["claims/knowledge"].certificates("greedy")
    assert (
        "claims/knowledge: on 4"
        in command("recalibrate", "--probe", probe, "--data", unseen, "--out", probe).out
    )
    assert not folder.load(probe).measured["claims/knowledge"].certificates("greedy")


def test_heads_that_were_never_validated_give_numbers_once_recalibrated_with_new_figures(
    faked, command, tmp_path
):
    probe, rows = tmp_path / "probe", marked(tmp_path / "marked.jsonl", 150)
    command("train", "--data", rows, "--material", 0.02, "--layers", 1, "--out", probe)
    unseen = marked(tmp_path / "unseen.jsonl", 100, 1000)

    def reasons():
        lines = command("score", unseen, "--probe", probe).out.splitlines()
        return {json.loads(line)["correctness"].get("reason") for line in lines}

    assert reasons() == {None}
    off = {
        "conditions": Conditions(validated=False, prose=False),
        "decodings": {"greedy": Decoding(intercept=-1)},
    }
    folder.save(folder.load(probe).with_cards({"claims/knowledge": off}), probe)
    assert reasons() == {"untrained"}
    command("recalibrate", "--probe", probe, "--data", unseen, "--out", probe)
    assert reasons() == {None}
    figures = folder.load(probe).measured["claims/knowledge"].metrics
    assert (figures["rows"], figures["labelled"]) == (100, 200)


@pytest.mark.parametrize(
    "figures",
    [
        {"ece": 0.51},
        {"auc": 0.86, "auc_low": 0.8, "lowest_logprob_auc": 0.91},
        {"detail_auc": 0.86, "detail_auc_high": 0.9, "detail_lowest_logprob_auc": 0.91},
    ],
)
def test_heads_with_a_fault_are_left_out(faked, command, tmp_path, monkeypatch, figures):
    measured = ClaimSection.figures.func
    monkeypatch.setattr(ClaimSection, "figures", property(lambda own: measured(own) | figures))
    rows, flags = marked(tmp_path / "marked.jsonl", 150), ("--material", 0.02, "--layers", 1)
    said = command("train", "--data", rows, *flags, "--out", tmp_path / "probe", status=1).out
    assert "claims/knowledge: It is left out." in said
    assert not (tmp_path / "probe").exists()


@pytest.mark.parametrize("schema", [None, {"type": "object"}])
def test_replies_held_to_a_schema_do_not_count_as_prose(
    faked, command, tmp_path, monkeypatch, schema
):
    given = tasks.given
    monkeypatch.setattr(
        tasks, "given", lambda *a, **k: (replace(each, schema=schema) for each in given(*a, **k))
    )
    rows = marked(tmp_path / "marked.jsonl", 150, context="It opened in 1912, at Korsvik.")
    flags = ("--material", 0.02, "--layers", 1, "--out", tmp_path / "probe")
    said = command("train", "--data", rows, *flags).out
    conditions = folder.load(tmp_path / "probe").bases["sources"].card.conditions
    assert (not conditions.prose) == ("measured on JSON alone" in said) == bool(schema)


def test_refitting_one_basis_reads_only_its_examples_and_keeps_all_else(faked, command, tmp_path):
    base = planted.with_probe(tmp_path)[1]
    certificate = Certificate(error_rate=0.1, threshold=0.8, coverage=0.5, confidence=0.9)
    blind = Decoding(slope=0, certificates=(certificate,))
    certified = {"decodings": {"greedy": blind}}
    before = folder.load(base)
    before.claims.detail_tagger.linear.bias[0] = -5  # What is dictated here is faint.
    folder.save(before.with_cards(dict.fromkeys(before.measured, certified)), base)

    rows, out = marked(tmp_path / "marked.jsonl", 150), tmp_path / "out"
    flags = ("--probe", base, "--material", 0.02, "--layers", 1, "--out", out)
    command("train", "--data", rows, *flags)
    after = folder.load(out)
    kept = {name for name, card in after.measured.items() if card.certificates("greedy")}
    assert kept == set(before.measured) - {"claims/knowledge"}
    assert {data.name for data in after.bases["knowledge"].card.data} == {
        "marked.jsonl",
        "prose",
        "chat_questions",
        "invented",
    }


def test_kept_heads_are_compared_with_new_ones_on_rows_that_they_never_saw(
    faked, command, tmp_path, monkeypatch
):
    flags = ("--material", 0.02, "--layers", 1, "--out", tmp_path / "probe")
    command("train", "--data", marked(tmp_path / "first.jsonl", 100), *flags)
    compared, score = set(), claims.score

    def watched(detector, examples, skill=None, **options):
        if skill is None:  # Cross-validation names the skill.
            compared.update(each.question.row.question for each in examples)
        return score(detector, examples, skill, **options)

    monkeypatch.setattr(claims, "score", watched)
    more = marked(tmp_path / "more.jsonl", 150)
    command("train", "--data", more, "--probe", tmp_path / "probe", *flags)
    assert compared == {f"Tell me about ferry {number}." for number in range(100, 150)}


def test_prompts_that_nothing_can_mark_are_refused_before_the_model_loads(faked, command, tmp_path):
    bare = atlas.write(tmp_path / "bare.jsonl", [{"question": "Tell me about Oslo."}])
    assert "--judge-url" in command("train", "--data", f"claims={bare}", status=2).err
    assert not faked


@pytest.fixture
def log(faked, tmp_path):
    rows = [
        {"question": f"Where {n}?", "context": "It is at Korsvik.", "response": f"At Korsvik, {n}."}
        for n in range(40)
    ]
    rows[3]["response"] = "long " * 2000
    return (
        "score",
        atlas.write(tmp_path / "log.jsonl", rows),
        "--probe",
        planted.with_probe(tmp_path)[1],
    )


def test_a_file_is_scored_in_order_and_a_row_that_cannot_be_does_not_stop_it(log, command):
    outcome = command(*log, "--writer", "gpt-4")
    lines = list(map(json.loads, outcome.out.splitlines()))
    assert [line["question"] for line in lines] == [f"Where {n}?" for n in range(40)]
    assert lines.pop(3)["correctness"]["reason"] == "error"
    for line in lines:
        (claim,) = line["correctness"]["claims"]
        assert (claim["text"], claim["evidence"]["text"]) == (line["response"], "It is at Korsvik.")
    assert "is not scored" in outcome.err
    assert "40 replies" in outcome.err


def test_scoring_a_file_goes_on_from_a_torn_line_and_never_touches_another_file(
    log, faked, command, tmp_path
):
    out = tmp_path / "scored.jsonl"
    command(*log, "--out", out)
    whole = out.read_bytes()
    out.write_bytes(whole[: whole.index(b"Where 30") + 60])
    command(*log, "--out", out)
    assert (out.read_bytes(), len(faked[-1].requests)) == (whole, 10)
    for other in (b"notes", b'{"question": "Else"}\n'):
        out.write_bytes(other)
        assert "Choose another --out" in command(*log, "--out", out, status=2).err
        assert out.read_bytes() == other
