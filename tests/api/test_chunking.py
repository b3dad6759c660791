"""With drafting, a step brings any number of tokens. Nothing that a client gets depends on that."""

from dataclasses import replace
from itertools import cycle, islice

import planted
import pytest
import serving
from hypothesis import given, settings
from hypothesis import strategies as st

PIECES = [
    "It is 1983",
    "It is 1912",
    "Hello there.",
    " Dr. ",
    ". ",
    "\n",
    "\n\n",
    "- ",
    "é🦉",
    "| ",
]
DROP = {"min_claim_probability": 0.5}


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    with serving.serve(*planted.with_probe(tmp_path_factory.mktemp("chunks"))) as server:
        planted.kind(server.engine, "Hello there.", "other")
        planted.detail(server.engine, "1983", wrong=True)
        planted.detail(server.engine, "1912")
        yield server


def regrouped(updates, sizes):
    rest, sizes = iter(updates), cycle(sizes)
    while group := list(islice(rest, next(sizes))):
        tokens = tuple(token for update in group for token in update.tokens)
        yield replace(group[0], tokens=tokens, finish=group[-1].finish)


def streamed(server, reply, sizes, body):
    """The content, the claims as they came, and the verdict."""
    server.script(reply)
    singly = server.engine._updates
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server.engine, "_updates", lambda request: regrouped(singly(request), sizes))
        chunks = server.stream(**body)
    choices = [chunk["choices"][0] for chunk in chunks]
    claims = [claim for choice in choices for claim in choice.get("claims", ())]
    return serving.joined(chunks), claims, choices[-1]["correctness"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES), min_size=4, max_size=12).map("".join),
    st.lists(st.integers(2, 30) | st.just(1), min_size=1, max_size=5),
    st.sampled_from([{}, DROP, DROP | {"doubtful": "mark"}]),
    st.sampled_from([None, "12.", "🦉"]),
)
def test_any_split_into_steps_gives_the_same_exact_claims(claims, reply, sizes, policy, stop):
    body = {"correctness": policy, "stop": stop}
    content, sent, verdict = streamed(claims, reply, sizes, body)
    assert (content, sent, verdict) == streamed(claims, reply, [1], body)
    assert sent == verdict["claims"]
    for part in [*sent, *(detail for claim in sent for detail in claim["details"])]:
        assert content[part["start"] : part["end"]] == part["text"]
