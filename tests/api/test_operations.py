"""The API key, CORS, the log and the metrics."""

import json
import logging
from unittest.mock import patch

import httpx
import pytest
import serving
from prometheus_client.parser import text_string_to_metric_families
from serving import QUESTION, wait_until

from app.api import application

ORIGIN = {"Origin": "https://chat.example"}


@pytest.fixture(scope="module")
def guarded(folders, tmp_path_factory):
    pages = tmp_path_factory.mktemp("playground")
    (pages / "index.html").write_text("<title>Playground</title>")
    with (
        patch.object(application, "PLAYGROUND", pages),
        serving.serve(*folders, api_key="sesame", cors_origin=[ORIGIN["Origin"]]) as server,
    ):
        yield server


@pytest.fixture
def stranger(guarded):
    with httpx.Client(base_url=guarded.url, **serving.LOOPBACK) as client:
        yield client


@pytest.mark.parametrize(
    "header", [None, b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer \xe9"]
)
def test_everything_under_v1_needs_the_key(guarded, stranger, header):
    headers = {"Authorization": header} if header else {}
    paths = [path for path in guarded.app.openapi()["paths"] if path.startswith("/v1")]
    assert len(paths) == 8
    for path in [*paths, "/v1/responses/compact", "/%761/models"]:
        for method in ("GET", "POST"):
            response = stranger.request(method, path, headers=headers)
            assert (response.status_code, response.json()["error"]["code"]) == (
                401,
                "invalid_api_key",
            )


def test_the_key_opens_the_api_and_the_rest_needs_none(guarded, stranger):
    assert guarded.chat(max_tokens=1).status_code == 200
    for path in ("/health", "/metrics", "/openapi.json", "/", "/playground/index.html"):
        assert stranger.get(path).status_code == 200, path
    assert stranger.head("/health").status_code == 200


def test_cors_is_off_unless_an_origin_is_named(server, stranger):
    allowed = "access-control-allow-origin"
    assert allowed not in server.http.get("/v1/models", headers=ORIGIN).headers
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert (
        stranger.options("/v1/score", headers=ORIGIN | asking).headers[allowed] == ORIGIN["Origin"]
    )
    assert stranger.get("/v1/models", headers=ORIGIN).headers[allowed] == ORIGIN["Origin"]
    assert allowed not in stranger.get("/health", headers={"Origin": "https://x.example"}).headers


def test_each_request_logs_one_line_with_its_id_and_no_text(server, caplog):
    server.script("It is Oslo")
    with caplog.at_level(logging.INFO):
        answered = server.chat(tools=[{"function": {"name": "unusable"}}])
        refused = server.chat(temperature="Norway")
        server.http.get("/health")
    lines = [json.loads(r.message) for r in caplog.records if r.name == "misgiving.requests"]
    assert [(line["request_id"], line["status"], line["error"]) for line in lines] == [
        (answered.headers["X-Request-Id"], 200, None),
        (refused.headers["X-Request-Id"], 400, "invalid_request"),
    ]
    assert answered.json()["id"].endswith(lines[0]["request_id"])
    assert lines[0]["completion_tokens"] == answered.json()["usage"]["completion_tokens"]
    assert lines[0]["warnings"] == ["tools_unused"]
    assert not any(word in caplog.text for word in ("Oslo", "Norway"))


def test_metrics_count_what_was_served(folders):
    with serving.serve(*folders) as server:
        server.script("It is Oslo", "It is Oslo", "")
        usages = [server.chat().json()["usage"] for _ in range(3)]
        server.chat(model="other")
        wait_until(lambda: server.metric("request_errors_total"))
        hits = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
        assert server.metric("prefix_cache_hits_total") == hits > 0
        for metric, field in [("prompt", "prompt"), ("generation", "completion")]:
            total = sum(usage[f"{field}_tokens"] for usage in usages)
            assert server.metric(f"{metric}_tokens_total") == total
        assert server.metric("e2e_request_latency_seconds_count") == 3
        assert server.metric("time_to_first_token_seconds_count") == 2
        assert server.metric("request_time_per_output_token_seconds_count") == 2
        assert server.metric("request_success_total", finished_reason="stop") == 3
        assert server.metric("request_errors_total", cause="model_not_found") == 1
        assert server.metric("correctness_probability_count", skill="facts") == 2
        assert server.metric("correctness_status_total", status="no_answer") == 1
        assert server.metric("probe_held_out", skill="facts", metric="ece") == 0.25


def test_no_request_adds_a_series(server):
    def series():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return {(s.name, *s.labels.items()) for family in families for s in family.samples}

    before = series()
    server.chat(model="novel")
    server.chat(correctness={"skill": "novel"})
    server.chat(max_tokens=2, user="novel")
    server.http.get("/novel")
    server.http.post("/v1/score", json={"messages": QUESTION, "response": "novel"})
    assert series() == before
    assert all(name.startswith("misgiving_") for name, *_ in before)
