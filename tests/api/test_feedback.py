"""The record, feedback, reloading the probe, and the note after a doubtful reply."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import random_probe
import serving
from serving import QUESTION, joined, wait_until


@pytest.fixture(scope="module")
def _recording(folders, tmp_path_factory):
    record = tmp_path_factory.mktemp("record") / "record.jsonl"
    with serving.serve(*folders, record=record, feedback_window=3, note_below=0.999) as server:
        yield server


@pytest.fixture
def recording(_recording):
    """With an empty record, as after its rotation."""
    _recording.service.settings.record.unlink()
    _recording.reload()
    return _recording


def lines(server):
    return [json.loads(line) for line in server.service.settings.record.read_text().splitlines()]


def answer(server, text="Oslo", **body):
    server.script(text)
    return server.chat(**body).json()


def feedback(server, id_, correct, **more):
    return server.http.post("/v1/feedback", json={"id": id_, "correct": correct} | more)


def test_an_exchange_is_recorded_with_the_models_own_text(recording):
    noted = answer(recording, "Dvořák\n")
    withheld = answer(recording, "Paris", correctness={"min_probability": 1})
    recording.script("Canberra")
    streamed = recording.stream()
    first, second, third = lines(recording)
    assert first == {
        "format_version": 1,
        "type": "exchange",
        "id": noted["id"],
        "created": noted["created"],
        "model": recording.name,
        "messages": QUESTION,
        "response": "Dvořák\n",
        "finish_reason": "stop",
        "correctness": noted["choices"][0]["correctness"],
    }
    assert (second["id"], second["response"]) == (withheld["id"], "Paris")
    assert (third["id"], third["response"]) == (streamed[0]["id"], "Canberra")
    assert recording.service.settings.record.stat().st_mode & 0o077 == 0


def test_feedback_joins_the_record_and_counts_once(recording):
    def counts():
        names = ("feedback_total", "feedback_correct_total", "feedback_predicted_total")
        return [recording.metric(name, skill="facts", band=band) for name in names]

    body = answer(recording)
    probability = body["choices"][0]["correctness"]["probability"]
    band = f"{probability // 0.1 / 10:.1f}-{probability // 0.1 / 10 + 0.1:.1f}"
    before = counts()
    for correct in (True, True, False):
        reply = feedback(recording, body["id"], correct).json()
        assert reply == {"id": body["id"], "correct": correct, "recorded": True}
    assert [now - then for now, then in zip(counts(), before, strict=True)] == pytest.approx(
        [1, 1, probability]
    )
    assert lines(recording)[1:] == [
        {"format_version": 1, "type": "feedback", "id": body["id"], "correct": correct}
        for correct in (True, False)
    ]


def test_feedback_finds_one_of_several_choices(recording):
    recording.script("Oslo", "Paris")
    assert feedback(recording, recording.chat(n=2).json()["id"], False, index=1).status_code == 200
    _, second, verdict = lines(recording)
    assert (second["response"], second["id"]) == ("Paris", verdict["id"])


def test_feedback_needs_a_recent_id_and_a_boolean(recording):
    oldest, *_, newest = (answer(recording)["id"] for _ in range(4))
    statuses = [feedback(recording, id_, True).status_code for id_ in (oldest, "x", newest)]
    assert statuses == [404, 404, 200]
    assert feedback(recording, newest, "no").status_code == 400


def test_feedback_works_with_no_record_and_no_score(server):
    before = server.metric("feedback_unscored_total")
    assert feedback(server, answer(server, "")["id"], True).json()["recorded"] is False
    assert server.metric("feedback_unscored_total") == before + 1


def test_recording_starts_on_a_fresh_line_after_a_torn_one(recording):
    path = recording.service.settings.record
    path.write_text('{"format_version": 1, "ty')
    recording.reload()
    ids = [answer(recording)["id"] for _ in range(2)]
    torn, *whole = path.read_text().splitlines()
    assert (torn, [json.loads(line)["id"] for line in whole]) == ('{"format_version": 1, "ty', ids)


def test_a_full_disk_stops_the_recording_and_not_the_serving(recording, monkeypatch, caplog):
    def full(file, data, write=os.write):
        if data.startswith(b'{"format_version"'):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(file, data)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", full)
        assert all("choices" in answer(recording) for _ in range(2))
    assert (recording.metric("recording"), recording.metric("record_errors_total")) == (0, 1)
    assert caplog.text.count("No space left on device") == 1
    recording.reload()
    assert [answer(recording)["id"]] == [line["id"] for line in lines(recording)]


@pytest.mark.parametrize("as_parts", [False, True])
def test_a_doubtful_reply_gets_a_note_that_the_model_never_sees(recording, as_parts):
    choice = answer(recording)["choices"][0]
    content = choice["message"]["content"]
    assert content.startswith("Oslo\n\n")
    assert f"{choice['correctness']['probability']:.0%}" in content
    recording.script("Oslo")
    assert joined(recording.stream()) == content

    sent = [{"type": "text", "text": content}] if as_parts else content + "\n"
    answer(recording, messages=[*QUESTION, {"role": "assistant", "content": sent}, *QUESTION])
    assert "assistant\nOslo<|im_end|>" in recording.chat_prompt
    assert lines(recording)[-1]["messages"][1] == {"role": "assistant", "content": "Oslo"}


def test_an_unscored_reply_gets_no_note(recording):
    assert answer(recording, "...")["choices"][0]["message"]["content"] == "..."


def test_a_reload_changes_the_probe_for_new_requests_only(folders, tmp_path, caplog):
    def probability(body):
        return body["choices"][0]["correctness"]["probability"]

    model, probe = folders[0], tmp_path / "probe"
    with serving.serve(model, probe, no_probe=True) as server, ThreadPoolExecutor() as pool:
        assert answer(server)["choices"][0]["correctness"]["status"] == "skipped"
        random_probe.build(model, probe, bias=-5)
        server.reload()
        server.engine.hold()
        in_flight = pool.submit(answer, server)
        wait_until(lambda: server.engine.held)
        shutil.rmtree(probe)
        random_probe.build(model, probe, bias=5, tap="model.layers.0")
        server.reload()
        server.engine.release()
        assert probability(in_flight.result()) < 0.1
        assert probability(answer(server)) > 0.9

        (probe / "probe.safetensors").write_bytes(b"torn")
        server.reload()
        assert "The probe was not reloaded" in caplog.text
        assert probability(answer(server)) > 0.9
        reloads = [server.metric("probe_reloads_total", result=r) for r in ("loaded", "refused")]
        digest = server.http.get("/v1/models").json()["data"][0]["probe"]["digest"]
        assert reloads == [2, 1]
        assert server.metric("probe_info") == server.metric("probe_info", digest=digest) == 1
