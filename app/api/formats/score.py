"""`POST /v1/score`: the verdict on a reply that exists already."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.answering.answerer import Answerer
from app.answering.correctness import Correctness
from app.answering.job import Job
from app.answering.notices import Notice
from app.api.formats.messages import at_most
from app.api.formats.requests import QUESTION, ConversationRequest, ScoreOptions, example
from app.scoring.routing import Terms

MAX_SOURCES = 1024


class ScoreRequest(ConversationRequest):
    model_config = example(messages=QUESTION, response="The capital of Australia is Canberra.")

    response: str = Field(description="The reply to score, with its reasoning if it has any.")
    sources: Annotated[list[str], at_most(MAX_SOURCES)] | None = Field(
        None, description="Passages that are not in `messages`, to judge the reply against."
    )
    writer: str | None = Field(None, description="The model that wrote it, if another did.")
    correctness: ScoreOptions | None = None


class Score(TypedDict):
    correctness: Correctness
    warnings: NotRequired[list[Notice]]


def plan_score(body: ScoreRequest, answerer: Answerer, own_names: Collection[str]) -> Job:
    conversation = body.conversation(answerer)
    sources = [text for text in body.sources or () if text.strip()]
    asked = body.correctness or ScoreOptions(skill=None, basis=None)
    terms = Terms(
        asked.skill, asked.basis, foreign=bool(body.writer) and body.writer not in own_names
    )
    response = answerer.wording.without_note(body.response)
    return answerer.score(replace(conversation, sources=sources), response, terms)
