"""Two agent frameworks, each through a tool loop to a typed output and its claims.

They are imported within the tests, so that only one worker takes the seconds.
"""

import asyncio

import openai
import planted
import pytest
import serving
from api.test_json import REPLY, Ferry

pytestmark = pytest.mark.usefixtures("frameworks")

ASKED = "Where and when was the ferry Tern built?"
CALL = '{"name": "register", "arguments": {"ship": "Tern"}}'


def register(ship: str) -> str:
    """Looks a ship up."""
    return f"{ship} was built at Korsvik in 1931."


async def in_agents_sdk(client, name, streamed):
    from agents import Agent, ModelSettings, OpenAIResponsesModel, Runner, function_tool

    agent = Agent(
        "Clerk",
        model=OpenAIResponsesModel(name, client),
        tools=[function_tool(register)],
        model_settings=ModelSettings(tool_choice="required"),  # Until the first call.
        output_type=Ferry,
    )
    if streamed:
        result = Runner.run_streamed(agent, ASKED)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, ASKED)
    return result.final_output, result.raw_responses[-1].output[-1].provider_data["correctness"]


async def in_pydantic_ai(client, name, streamed):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    class Scored(OpenAIResponsesModel):
        def _process_provider_details(self, response):
            return {"correctness": response.correctness}

    agent = Agent(
        Scored(name, provider=OpenAIProvider(openai_client=client)),
        tools=[register],
        model_settings=lambda run: {"tool_choice": "required"} if run.run_step == 1 else {},
        output_type=NativeOutput(Ferry),
    )
    if streamed:
        async with agent.run_stream(ASKED) as result:
            return await result.get_output(), result.response.provider_details["correctness"]
    result = await agent.run(ASKED)
    return result.output, result.response.provider_details["correctness"]


def run(framework, server, streamed):
    async def with_client():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
            return await framework(client, server.name, streamed)

    return asyncio.run(with_client())


@pytest.fixture(scope="module")
def toolless(tmp_path_factory):
    """Its template has no tools, as the default model's has none."""
    with serving.serve(*planted.with_probe(tmp_path_factory.mktemp("frameworks"))) as server:
        planted.detail(server.engine, "1983", wrong=True)
        yield server


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("framework", [in_agents_sdk, in_pydantic_ai])
def test_a_tool_loop_ends_in_a_typed_output_with_a_score_for_each_field(
    toolless, framework, streamed
):
    toolless.script(CALL, REPLY)
    ferry, verdict = run(framework, toolless, streamed)
    assert register("Tern") in toolless.prompt
    assert ferry == Ferry(city="Korsvik", year=1983)
    chances = {claim["path"]: claim["probability"] for claim in verdict["claims"]}
    assert chances["/year"] < 0.5 < chances["/city"]
