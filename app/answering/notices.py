"""What a request is told beside its reply: that it was not quite served as it may expect."""

import logging
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from typing_extensions import TypedDict

from app.scoring.detector import Detector
from app.text.prompt import Conversation, Prompt, PromptBuilder

logger = logging.getLogger(__name__)

_OF_THINKING = re.compile("think|reason")  # In a template, or in the name of one of its options.


class Notice(TypedDict):
    code: Literal["tools_unused", "thinking_mode"]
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


def notices(
    prompts: PromptBuilder, detector: Detector | None, conversation: Conversation, prompt: Prompt
) -> list[Notice]:
    """The log has each once. `detector` is None where the reply is not scored."""
    found = [TOOLS_UNUSED] if conversation.tools and not prompt.grammar.tools else []
    if detector:
        if _in_other_mode(prompts, detector.probe.model.template_options, conversation, prompt):
            found.append(THINKING_MODE)
        if detector.system_prompt not in (None, "", conversation.messages[0]["content"]):
            warn_once(
                "A request lacks the system prompt that the probe was trained under, "
                "which may shift its scores."
            )
    for notice in found:
        warn_once(notice["message"])
    return found


def _in_other_mode(
    prompts: PromptBuilder, trained: Mapping[str, Any], conversation: Conversation, prompt: Prompt
) -> bool:
    """By an option that changes the prompt, or by a switch in a message, such as /think."""
    if not _OF_THINKING.search(prompts.template):
        return False
    usual = prompts.greeting(trained)
    asked = {k: v for k, v in conversation.template_options.items() if _OF_THINKING.search(k)}
    if asked and prompts.greeting({**trained, **asked}) != usual:
        return True
    after_tool = prompt.turns[-1]["role"] == "tool"  # There a template may begin no new turn.
    return not after_tool and prompts.thinking(prompt.tokens) != prompts.thinking(usual)


@cache
def warn_once(message: str) -> None:
    logger.warning(message)
