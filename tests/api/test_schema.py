"""The OpenAPI schema: its examples work, and generated requests meet no fault."""

import pytest
import schemathesis
import serving
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
MODEL_ROUTES = ["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/score"]


@pytest.fixture(scope="module")
def small(folders):
    """Its short context keeps the replies short."""
    with serving.serve(*folders, max_model_len=64) as server:
        yield server


@pytest.fixture(scope="module")
def schema(small):
    return schemathesis.openapi.from_url(f"{small.url}/openapi.json")


def test_every_operation_is_described_with_its_responses(small):
    paths = small.http.get("/openapi.json").json()["paths"]
    assert len(paths) == 10
    for path, operation in ((path, each) for path, item in paths.items() for each in item.values()):
        assert operation["description"]
        assert all(r["content"] for r in operation["responses"].values())
        assert "422" not in operation["responses"]
        assert ("security" in operation) == path.startswith("/v1")


@pytest.mark.parametrize("path", MODEL_ROUTES)
def test_an_example_request_gets_a_response_shaped_like_the_example(small, schema, path):
    operation = schema.raw_schema["paths"][path]["post"]
    name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
    (example,) = schema.raw_schema["components"]["schemas"][name]["examples"]
    small.script(*["Canberra."] * (path != "/v1/score"))
    response = schema[path]["POST"].Case(body=example).call_and_validate(checks=CHECKS)
    shown = operation["responses"]["200"]["content"]["application/json"]["example"]
    given = {key for key, value in response.json().items() if value is not None}
    assert (response.status_code, given) == (200, shown.keys())


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode), ids=lambda mode: mode.value)
@pytest.mark.parametrize("path", [*MODEL_ROUTES, "/v1/feedback"])
def test_generated_requests_meet_no_server_error(schema, path, mode):
    statuses = set()

    @seed(7)
    @settings(
        max_examples=12,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(schema[path]["POST"].as_strategy(generation_mode=mode))
    def run(case):
        if isinstance(case.body, dict) and isinstance(case.body.get("model"), str):
            del case.body["model"]  # A random name would end most of them at the 404.
        statuses.add(case.call_and_validate(checks=CHECKS).status_code)

    run()
    assert (400 if mode.value == "negative" else 404 if "feedback" in path else 200) in statuses
