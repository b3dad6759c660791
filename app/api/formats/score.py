"""`POST /v1/score`: the verdict on a reply that exists already."""

from pydantic import Field
from typing_extensions import TypedDict

from app.answering.answerer import Answerer
from app.answering.correctness import Correctness
from app.answering.job import Job
from app.api.formats.requests import QUESTION, ConversationRequest, ScoreOptions, example


class ScoreRequest(ConversationRequest):
    model_config = example(messages=QUESTION, response="The capital of Australia is Canberra.")

    response: str = Field(description="The reply to score, with its reasoning if it has any.")
    correctness: ScoreOptions | None = None


class Score(TypedDict):
    correctness: Correctness


def plan_score(body: ScoreRequest, answerer: Answerer) -> Job:
    conversation = body.conversation(answerer.wording, answerer.prompts.template)
    response = answerer.wording.without_note(body.response)
    return answerer.score(
        conversation, response, body.correctness.skill if body.correctness else None
    )
