"""Holds a claim from memory to the score that it had where the conversation first made it.

The engine has no activations for a prompt's earlier turns. So a turn is read again as a reply, but
only once a claim repeats something of it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from app.scoring.repetition import Mentions, Wording
from app.scoring.verdict import Claim
from app.text.sentences import sentences
from app.text.sources import Message
from app.verifier.finding import details_of

logger = logging.getLogger(__name__)

ABOUT = "Tell me about {}."  # What a user's statement is read as the reply to.

# Returns the claims of a text, as our model's reply to these turns.
Read = Callable[[Sequence[Message], str], Awaitable[Sequence[Claim]]]


class UnreadTurnError(Exception):
    """An earlier turn could not be read, and the log says why. The reply goes unscored."""


@dataclass(frozen=True, eq=False)
class _Statement:
    """Something that was said, to be read as the reply to `turns`."""

    turns: Sequence[Message]
    text: str
    sentences: list[Wording]
    details: list[Wording]  # The names, dates and amounts that it asserts.


class EarlierTurns:
    """One conversation. All its candidates and retries share it."""

    def __init__(self, messages: Sequence[Message], read: Read) -> None:
        self._messages, self._read = messages, read
        self._statements: list[_Statement] | None = None
        self._mentions: dict[_Statement, Mentions] = {}
        self._lock = asyncio.Lock()

    async def capped(self, claim: Claim) -> Claim:
        if claim.basis != "knowledge":
            return claim
        async with self._lock:
            if self._statements is None:
                self._statements = await asyncio.to_thread(list, _statements(self._messages))
            for statement in _repeated(self._statements, claim):
                if statement not in self._mentions:
                    self._mentions[statement] = await self._mentions_of(statement)
                claim = self._mentions[statement].capped(claim)
        return claim

    async def _mentions_of(self, statement: _Statement) -> Mentions:
        try:
            return Mentions(await self._read(statement.turns, statement.text))
        except Exception as error:
            logger.error("An earlier turn could not be read: %s", error)
            raise UnreadTurnError from error


def only_ask(messages: Sequence[Message]) -> bool:
    """Whether the turns hold nothing but questions, so that a reply can repeat no statement."""
    return not any(
        each["role"] == "assistant" or (each["role"] == "user" and _stated(each["content"]))
        for each in messages
    )


def _repeated(statements: Sequence[_Statement], claim: Claim) -> list[_Statement]:
    """Return the first statement to hold each thing that the claim repeats."""
    own, firsts = Wording.of(claim.text), dict[Wording, _Statement]()
    for statement in statements:
        restated = [own] if any(map(own.restates, statement.sentences)) else []
        for each in (*restated, *filter(own.mentions, statement.details)):
            firsts.setdefault(each, statement)
    return list(dict.fromkeys(firsts.values()))


def _statements(messages: Sequence[Message]) -> Iterator[_Statement]:
    """Yield each of the assistant's turns, and each sentence of the user's that is no question.

    Such a sentence is read as the reply to a request that names its subject, which no model could
    guess. Whether it asserts anything is then left to the sentence classifier.
    """
    system = [each for each in messages if each["role"] == "system"]
    for at, message in enumerate(messages):
        text = message["content"]
        if message["role"] == "assistant" and at > len(system):
            own = _stated(text) or [text]
            yield _statement(messages[:at], text, own, [d for s in own for d in _details(s)])
        elif message["role"] == "user":
            for sentence in _stated(text):
                details = _details(sentence)
                subject = details[0] if len(details) > 1 else sentence.split()[0]
                turns = [*system, {"role": "user", "content": ABOUT.format(subject)}]
                yield _statement(turns, sentence, [sentence], details[1:])


def _statement(
    turns: Sequence[Message], text: str, stated: Sequence[str], details: Sequence[str]
) -> _Statement:
    return _Statement(turns, text, [*map(Wording.of, stated)], [*map(Wording.of, details)])


def _stated(text: str) -> list[str]:
    every = (text[each.start : each.end] for each in sentences(text))
    return [each for each in every if not each.endswith("?")]


def _details(sentence: str) -> list[str]:
    return [sentence[start:end] for start, end in details_of(sentence)]
