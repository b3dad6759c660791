"""What a request is told beside its reply: that it was not quite served as it may expect."""

import logging
from functools import cache
from typing import Literal

from typing_extensions import TypedDict

from app.answering.composing import Plan, Reply
from app.text.prompt import Conversation
from probes.card import CLAIMS

logger = logging.getLogger(__name__)


class Notice(TypedDict):
    code: Literal["tools_unused", "thinking_mode", "uncalibrated"]
    message: str


TOOLS_UNUSED = Notice(
    code="tools_unused",
    message="This model's chat template has no tools, so it answers without those offered. "
    "It can call one only where tool_choice requires that.",
)
THINKING_MODE = Notice(
    code="thinking_mode",
    message="The model is asked to think in another mode than its probe was trained in, "
    "so the probabilities may be no better than chance. Train a probe in this mode.",
)
REREAD = Notice(
    code="thinking_mode",
    message="The probe was trained with thinking off, so it scores the content as if no reasoning "
    "had led to it. An answer that only reasoning can reach may score too low.",
)
UNCALIBRATED = Notice(
    code="uncalibrated",
    message="The probe learnt from no model's long replies of this kind, so these probabilities "
    "can be far off. Train or recalibrate it on marked replies.",
)


def notices(conversation: Conversation, plan: Plan) -> list[Notice]:
    """The log has each once."""
    found = [TOOLS_UNUSED] if conversation.tools and not plan.prompt.grammar.tools else []
    if plan.other_mode:
        found.append(REREAD if plan.plain else THINKING_MODE)
    trained_under = plan.detector.system_prompt if plan.detector and plan.terms else None
    if trained_under not in (None, "", conversation.messages[0]["content"]):
        warn_once(
            "A request lacks the system prompt that the probe was trained under, "
            "which may shift its scores."
        )
    for notice in found:
        warn_once(notice["message"])
    return found


def is_uncalibrated(plan: Plan, reply: Reply) -> bool:
    """Which heads judge a reply, and whether it is prose, is known only once it is written."""
    basis, rests_on_claims = reply.verdict.basis, reply.verdict.skill == CLAIMS
    if not (plan.detector and basis and rests_on_claims and reply.verdict.claims) or reply.is_json:
        return False
    return plan.detector.probe.met_no_prose(basis)


@cache
def warn_once(message: str) -> None:
    logger.warning(message)
