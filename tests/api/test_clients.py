"""The real client libraries, each reading the probability back, streamed and not."""

import openai
import pytest
from langchain_openai import ChatOpenAI
from serving import QUESTION

OSLO = "The capital of Norway is Oslo."
CALL = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'
TOOL = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


@pytest.fixture
def expected(agent):
    """What is on the wire for OSLO, which the model will go on saying."""
    agent.script(*[OSLO] * 9)
    return pytest.approx(agent.choice()["correctness"]["probability"], abs=1e-4)


@pytest.fixture
def client(agent):
    with openai.OpenAI(base_url=f"{agent.url}/v1", api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture
def langchain(agent, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    return ChatOpenAI(
        base_url=f"{agent.url}/v1", api_key="unused", model=agent.name, max_tokens=200
    )


def through_litellm(litellm, server, **more):
    where = {"model": f"openai/{server.name}", "api_base": f"{server.url}/v1", "api_key": "unused"}
    return litellm.completion(**where, **{"messages": QUESTION} | more)


@pytest.mark.parametrize("logprobs", [False, True])
def test_openai_reads_the_probability(agent, client, expected, logprobs):
    request = {"model": agent.name, "messages": QUESTION, "logprobs": logprobs}
    choice = client.chat.completions.create(**request).choices[0]
    assert (choice.message.content, choice.correctness["probability"]) == (OSLO, expected)

    chunks = [chunk.choices[0] for chunk in client.chat.completions.create(**request, stream=True)]
    assert "".join(chunk.delta.content or "" for chunk in chunks) == OSLO
    assert chunks[-1].logprobs.correctness["probability"] == expected

    with client.chat.completions.stream(**request) as stream:
        message = stream.get_final_completion().choices[0].message
    assert message.content == OSLO
    assert message.provider_specific_fields["correctness"]["probability"] == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Of plain completions.
def test_openai_lists_models_completes_and_reads_errors(agent, client, expected):
    assert [model.id for model in client.models.list()] == [agent.name]
    assert client.models.retrieve(agent.name).max_model_len == 1024
    choice = client.completions.create(model=agent.name, prompt="Capital?").choices[0]
    assert (choice.text, choice.correctness["status"]) == (OSLO, "scored")
    with pytest.raises(openai.NotFoundError) as raised:
        client.chat.completions.create(model="other", messages=QUESTION)
    assert raised.value.code == "model_not_found"


def test_openai_joins_a_streamed_tool_call(agent, client):
    agent.script(CALL)
    with client.chat.completions.stream(
        model=agent.name, messages=QUESTION, tools=[TOOL]
    ) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert (call.function.name, call.function.arguments) == ("weather", '{"city": "Oslo"}')


@pytest.mark.parametrize("logprobs", [False, True])
def test_langchain_reads_the_probability(langchain, expected, logprobs):
    first, *rest = langchain.stream(QUESTION, logprobs=logprobs)
    for message in (langchain.invoke(QUESTION, logprobs=logprobs), sum(rest, first)):
        assert message.content == OSLO
        assert message.response_metadata["logprobs"]["correctness"]["probability"] == expected


def test_langchain_runs_a_tool_and_gets_a_scored_answer(agent, langchain):
    agent.script(CALL, "It is raining.")
    with_tools = langchain.bind_tools([TOOL])
    turn = with_tools.invoke(QUESTION)
    (call,) = turn.tool_calls
    assert call["args"] == {"city": "Oslo"}
    result = {"role": "tool", "tool_call_id": call["id"], "content": "Rain"}
    answer = with_tools.invoke([*QUESTION, turn, result])
    assert answer.response_metadata["logprobs"]["correctness"]["status"] == "scored"


def test_litellm_reads_the_probability(agent, litellm, expected):
    choice = through_litellm(litellm, agent).choices[0]
    assert (choice.message.content, choice.logprobs.correctness["probability"]) == (OSLO, expected)

    chunks = list(through_litellm(litellm, agent, stream=True))
    carried = [c.choices[0].logprobs for c in chunks if getattr(c.choices[0], "logprobs", None)]
    assert [logprobs.correctness["probability"] for logprobs in carried] == [expected]
    message = litellm.stream_chunk_builder(chunks).choices[0].message
    assert message.content == OSLO
    assert message.provider_specific_fields["correctness"]["probability"] == expected


def test_litellm_recognises_a_prompt_past_the_context(agent, litellm):
    with pytest.raises(litellm.ContextWindowExceededError):
        through_litellm(litellm, agent, messages=[{"role": "user", "content": "z" * 2000}])
