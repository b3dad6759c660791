"""What the gate makes of a body, before any route sees it."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.api import bodies
from app.api.errors import ApiError
from app.api.formats.messages import PastToolCall

JSON = {"Content-Type": "application/json"}
LONG = "z" * 500_000
QUICK = settings(max_examples=150, derandomize=True, deadline=None)
AWKWARD = st.lists(
    st.sampled_from(["\ud83d", "\ude00", "🦉", "\\", "ud83d", '"', "[", "{", ":", "]"]), max_size=8
).map("".join)
VALUES = st.recursive(
    AWKWARD, lambda inner: st.lists(inner) | st.dictionaries(AWKWARD, inner), max_leaves=8
)


def test_half_a_surrogate_pair_reaches_the_model_as_the_replacement_character(server):
    body = {"messages": [{"role": "user", "content": "Thanks \ud83d 🦉"}], "max_tokens": 1}
    response = server.http.post("/v1/chat/completions", content=json.dumps(body), headers=JSON)
    assert response.status_code == 200
    assert "Thanks \ufffd 🦉" in server.prompt


@QUICK
@given(AWKWARD)
def test_a_string_is_mended_as_a_decoder_of_utf_16_would_mend_it(text):
    mended = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(bodies.plain_json(json.dumps(text).encode())) == mended


@QUICK
@given(VALUES)
def test_only_brackets_outside_strings_count_as_nesting(value):
    def depth(value):
        inner = value.values() if isinstance(value, dict) else value
        return 0 if isinstance(value, str) else 1 + max(map(depth, inner), default=0)

    room = bodies.MAX_NESTING - depth(value)
    deepest = b"[" * room + json.dumps(value).encode() + b"]" * room
    bodies.plain_json(deepest)
    with pytest.raises(ApiError, match="nested over 32"):
        bodies.plain_json(b"[%b]" % deepest)


def test_objects_arrays_and_keys_are_limited_and_numbers_and_text_are_not(server):
    server.choice(metadata=[[]] * 49_000 + [1] * 100_000 + ["[{:" * 50_000], max_tokens=1)
    for metadata in ([[]] * 50_000, dict.fromkeys(range(50_000))):
        assert "over 50000 objects" in server.chat(metadata=metadata).json()["error"]["message"]


def test_after_each_large_body_the_loop_is_free_and_a_small_one_never_waits():
    order = []

    async def parse(turns, name, size):
        await turns.take(b" " * size)
        order.append(name)
        asyncio.get_running_loop().call_soon(order.append, f"after {name}")

    async def together():
        turns, sizes = bodies.Turns(), {"a": 10**6, "b": 10**6, "small": 100}
        await asyncio.gather(*(parse(turns, *each) for each in sizes.items()))

    asyncio.run(together())
    assert order == ["a", "small", "after a", "after small", "b", "after b"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/health", 200), ("POST", "/metrics", 405), ("GET", "/v1/models", 200)],
)
def test_a_route_that_takes_no_body_parses_none(server, method, path, status):
    assert server.http.request(method, path, content=b"{", headers=JSON).status_code == status


@pytest.mark.parametrize(("value", "status"), [("1e999", 400), ('"Infinity"', 200)])
def test_a_number_that_could_not_be_written_back_is_refused(server, value, status):
    body = f'{{"input": "Hi", "max_output_tokens": 1, "metadata": {{"a": {value}}}}}'
    assert server.http.post("/v1/responses", content=body, headers=JSON).status_code == status


@pytest.mark.parametrize("arguments", ["[" * 400 + "]" * 400, '{"a": NaN}', "{"], ids=len)
def test_a_call_s_arguments_stay_text_where_they_would_be_refused_as_a_body(arguments):
    call = PastToolCall(function={"name": "f", "arguments": arguments})
    assert call.for_template()["function"]["arguments"] == arguments


def test_a_long_message_keeps_both_its_ends():
    message = ApiError(400, "invalid_request", f"No skill {LONG}. Try facts.").body["error"]
    assert message["message"].startswith("No skill z")
    assert message["message"].endswith("z. Try facts.")
