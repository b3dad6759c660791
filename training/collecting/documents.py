"""Has the model write questions on passages, and keeps those that it then answers as expected."""

import re
from collections.abc import Sequence
from dataclasses import replace

from app.text.dialects import SWITCH
from app.text.prompt import Conversation, Message
from training.collecting.collector import Collector
from training.collecting.gathering import gather
from training.collecting.questions import posed
from training.data.sources import SHORT_REPLY_TOKENS
from training.examples import Order
from training.grading.settings import JudgeSettings
from training.lessons.documents import Fact, Quizzed
from training.settings import Asking

LONGEST_QUESTION = 32  # Tokens.
_ASK = "Topic: {}\nSentence: {}\nAnswer: {}\nWrite the question."
_SHOTS = (  # Model-written.
    (
        "Returns",
        "Unused items can be sent back within 30 days for a full refund.",
        "30 days",
        "How long do I have to send back an unused item?",
    ),
    (
        "The Tarn viaduct",
        "It was designed by Ida Brook and opened in 1904.",
        "Ida Brook",
        "Who designed the Tarn viaduct?",
    ),
    (
        "Plans",
        "Basic costs $9 a month, and Team costs $29 a month for five seats.",
        "$29",
        "How much is the Team plan?",
    ),
    (
        "Resetting your router",
        "Hold the Link button until the light turns amber.",
        "Link",
        "Which button do I hold to reset my router?",
    ),
)


def quiz(
    collector: Collector, facts: Sequence[Fact], taps: Sequence[str], asking: Asking, source: str
) -> list[Quizzed]:
    """A reply that gives the very detail that its question was written for vouches for both."""
    options = {**asking.template_options, SWITCH: False}
    prompts = (
        collector.prompts.render(Conversation(_asking_for(fact), (), options)) for fact in facts
    )
    orders = [Order(replace(prompt, stops=("\n",)), LONGEST_QUESTION) for prompt in prompts]
    written = [
        reply.content.strip() for reply in collector.collect(orders, (), "Writing questions")
    ]
    pairs = [
        (fact, question)
        for fact, question in zip(facts, written, strict=True)
        if re.fullmatch(r"[^?]{12,}\?", question)
        and fact.detail.casefold() not in question.casefold()
    ]
    rows = [
        (source, fact.setting.ask(question, [fact.detail]), SHORT_REPLY_TOKENS, None)
        for fact, question in pairs
    ]
    asked = [(pair, q) for pair, q in zip(pairs, posed(collector, rows, asking), strict=True) if q]
    examples = gather(collector, [q for _, q in asked], taps, JudgeSettings(), "Answering them")
    return [
        Quizzed(fact, question, example.reply.content, example.gold_span)
        for ((fact, question), _), example in zip(asked, examples, strict=True)
    ]


def _asking_for(fact: Fact) -> list[Message]:
    turns: list[Message] = []
    for *given, question in _SHOTS:
        turns += [
            {"role": "user", "content": _ASK.format(*given)},
            {"role": "assistant", "content": question},
        ]
    return [
        *turns,
        {"role": "user", "content": _ASK.format(fact.title, fact.sentence, fact.detail)},
    ]
