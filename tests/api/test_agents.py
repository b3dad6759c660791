"""Tool calls and thinking, on a template shaped like Qwen's."""

import json

import pytest
import serving
import tiny
from serving import QUESTION, joined

TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Today's weather"}}]
OSLO, BERN = ({"name": "weather", "arguments": {"city": city}} for city in ("Oslo", "Zürich"))
QWEN = "Let me see." + "".join(
    f"\n<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in (OSLO, BERN)
)
LLAMA = f"{json.dumps(OSLO)}; {json.dumps(BERN)}".replace("arguments", "parameters")
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}


def called(calls):
    assert len({call["id"] for call in calls}) == len(calls)
    functions = [call["function"] for call in calls]
    return [function | {"arguments": json.loads(function["arguments"])} for function in functions]


@pytest.mark.parametrize(
    ("text", "content"), [(QWEN, "Let me see."), (LLAMA, None)], ids=["qwen", "llama"]
)
def test_tool_calls_come_back_parsed_and_unscored(agent, text, content):
    agent.script(text, text)
    choice = agent.choice(tools=TOOLS)
    assert "Today's weather" in agent.prompt
    assert choice["message"]["content"] == content
    assert called(choice["message"]["tool_calls"]) == [OSLO, BERN]
    assert (choice["finish_reason"], choice["correctness"]["status"]) == ("tool_calls", "skipped")

    chunks = agent.stream(tools=TOOLS)
    calls = [c for chunk in chunks for c in chunk["choices"][0]["delta"].get("tool_calls", ())]
    assert (called(calls), [call["index"] for call in calls]) == ([OSLO, BERN], [0, 1])
    assert joined(chunks) == (content or "")
    assert chunks[-1]["choices"][0]["finish_reason"] == "tool_calls"


def test_the_answer_after_a_tool_call_is_scored(agent):
    agent.script(QWEN, "It is raining.")
    turn = agent.choice(tools=TOOLS)["message"]
    result = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "Rain"}
    choice = agent.choice(messages=[*QUESTION, turn, result], tools=TOOLS)
    assert "<tool_call>weather for Oslo</tool_call>" in agent.prompt
    assert choice["correctness"]["status"] == "scored"


@pytest.mark.parametrize("text", ['{"name": "Oslo"}', '<tool_call>{"name": "weat', "a <tool"])
def test_what_only_looks_like_a_call_stays_content(agent, text):
    agent.script(text, text)
    assert agent.choice(tools=TOOLS)["message"] == {"role": "assistant", "content": text}
    assert joined(agent.stream(tools=TOOLS)) == text


def test_tool_choice_none_hides_the_tools(agent):
    agent.script(LLAMA)
    assert agent.choice(tools=TOOLS, tool_choice="none")["message"]["content"] == LLAMA
    assert "weather" not in agent.prompt


def test_without_parallel_calls_only_the_first_is_returned(agent):
    agent.script(QWEN)
    message = agent.choice(tools=TOOLS, parallel_tool_calls=False)["message"]
    assert called(message["tool_calls"]) == [OSLO]


def test_the_mode_that_the_probe_was_trained_in_is_the_default(agent):
    agent.choice(max_tokens=1)
    assert agent.prompt.endswith("assistant\n")
    agent.choice(max_tokens=1, **THINKING)
    assert agent.prompt.endswith("assistant\n<think>\n")


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        (THINKING, ["thinking_mode"]),
        ({"reasoning_effort": "high"}, ["thinking_mode"]),
        ({"reasoning_effort": "none"}, []),
        ({"chat_template_kwargs": {"enable_thinking": False, "thinking_cap": 1}}, []),
        (THINKING | {"correctness": {"enabled": False}}, []),
    ],
)
def test_another_mode_than_the_probe_s_is_said_to_be_so(agent, body, codes):
    warnings = agent.chat(max_tokens=1, **body).json().get("warnings", ())
    assert [warning["code"] for warning in warnings] == codes


def test_a_switch_in_a_message_is_another_mode_too(tmp_path):
    switched = tiny.CHATML + "{% if '/think' in messages[0].content %}<think>{% endif %}"
    with serving.serve(*serving.tiny_with_probe(tmp_path, switched)) as server:
        body = {"messages": [{"role": "system", "content": "/think"}, *QUESTION], "response": ""}
        (warning,) = server.http.post("/v1/score", json=body).json()["warnings"]
        assert warning["code"] == "thinking_mode"
        assert "warnings" not in server.chat(max_tokens=1).json()


@pytest.mark.parametrize(
    ("text", "mode"),
    [("maybe Bern</think>Oslo", THINKING), ("<think>\nmaybe Bern\n</think>\n\nOslo", {})],
)
def test_reasoning_is_returned_apart_and_only_the_content_is_scored(agent, text, mode):
    agent.script(text, text)
    choice, chunks = agent.choice(logprobs=True, **mode), agent.stream(**mode)
    message = choice["message"]
    assert (message["reasoning_content"], message["content"]) == ("maybe Bern", "Oslo")
    assert message["reasoning"] == joined(chunks, "reasoning") == "maybe Bern"
    assert (joined(chunks, "reasoning_content"), joined(chunks)) == ("maybe Bern", "Oslo")
    assert choice["correctness"]["answer"] == {"text": "Oslo", "start": 0, "end": 4}
    assert "".join(token["token"] for token in choice["logprobs"]["content"]) == "Oslo"

    body = {"messages": QUESTION, "response": text} | mode
    scored = agent.http.post("/v1/score", json=body).json()["correctness"]
    assert scored["answer"] == {"text": "Oslo", "start": len(text) - 4, "end": len(text)}
    assert scored["probability"] == pytest.approx(choice["correctness"]["probability"], abs=1e-4)


def test_a_reply_cut_inside_its_reasoning_has_no_answer(agent):
    agent.script("maybe Bern, or else</think>Oslo")
    choice = agent.choice(max_tokens=6, **THINKING)
    assert (choice["message"]["content"], choice["finish_reason"]) == ("", "length")
    assert choice["message"]["reasoning_content"].startswith("may")
    assert choice["correctness"]["status"] == "no_answer"


def test_a_closer_that_nothing_opened_stays_in_the_content_but_bounds_the_answer(agent):
    agent.script("maybe Bern</think>Oslo")
    choice = agent.choice()
    assert choice["message"]["content"] == "maybe Bern</think>Oslo"
    assert choice["correctness"]["answer"] == {"text": "Oslo", "start": 18, "end": 22}


def test_an_abstention_drops_the_reasoning(agent):
    agent.script(*["maybe Bern</think>Oslo"] * 2)
    body = {"correctness": {"min_probability": 1}} | THINKING
    assert "Bern" not in agent.chat(**body).text + agent.chat(stream=True, **body).text
