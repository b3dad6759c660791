"""Each field of the `openai` package's request types is honoured, harmless, or refused by name."""

import pytest
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import response_create_params
from serving import QUESTION

from app.api.formats.chat import ChatRequest
from app.api.formats.completions import CompletionRequest
from app.api.formats.responses.request import ResponsesRequest

ACCOUNTS = {"user", "safety_identifier", "service_tier", "access_programs", "storage_routing"}
CACHING = {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prediction"}
ROUTES = {
    "chat/completions": (
        chat_params.CompletionCreateParamsStreaming,
        ChatRequest,
        {"metadata", "store"},
    ),
    "completions": (
        completion_create_params.CompletionCreateParamsStreaming,
        CompletionRequest,
        (),
    ),
    "responses": (
        response_create_params.ResponseCreateParamsStreaming,
        ResponsesRequest,
        {"image", "max_tool_calls", "stream_options"},  # Of images, hosted tools, and padding.
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_field_that_is_neither_read_nor_known_to_be_harmless_is_refused(server, route):
    theirs, ours, harmless = ROUTES[route]
    least = {"messages": QUESTION, "prompt": "Hi", "input": "Hi"}
    body = {name: value for name, value in least.items() if name in ours.model_fields}
    rest = set(theirs.__annotations__) - {*ours.model_fields, *ACCOUNTS, *CACHING, *harmless}
    assert rest
    for name in rest:
        error = server.http.post(f"/v1/{route}", json=body | {name: "some"}).json()["error"]
        assert (error["param"], error["code"]) == (name, "unsupported_parameter")
