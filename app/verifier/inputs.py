"""Writes what the encoder reads for one claim. Serving and training both write it here.

    [CLS] (windows of the sources) (Earlier: ...) closest statements Notes: ... User: ... [SEP]
    claim [SEP]

What is in brackets is encoded apart, and only seen. Only the sources are support. The user's words
and the reply's earlier ones tell what the claim means, and the notes are the results of the exact
step for numbers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from app.verifier import arithmetic
from app.verifier.identifiers import identifiers
from app.verifier.library import Library
from app.verifier.quantities import Quantity, quantities
from app.verifier.reading.passages import plain
from app.verifier.segment import Segment, Stretch
from app.verifier.tokens import Span, Tokens

SEEN_TOKENS = 520  # Of the sources, for one claim.
CLOSE_TOKENS = 96  # Of those, the closest. They are encoded with the claim, and see it.
USER_TOKENS = 48  # The last of the user's words. Where there are more, all are seen as well.
EARLIER_TOKENS, NOTE_TOKENS = 24, 56
SHORT_CLAIM = 6  # Tokens, at the most, of a bare answer.
CALL = "(tool call)"  # In place of the user's words, for the arguments of a call.
NOTHING_FOUND = "No sources were found."

_CITATION = re.compile(
    r"【[^【】]{0,80}】"
    r"|\[\^?(?:[A-Za-z]{1,10}[ _:-]?)?\d{1,3}(?:[,–-] ?\d{1,3})*\](?:\(\S{1,300}\))?"
    r"|[(\[](?:see |from )?(?:source|passage|doc|document|ref)s?[ :#][^()\[\]]{1,60}[)\]]",
    re.IGNORECASE,
)
_MARKUP = re.compile(rf"{_CITATION.pattern}|\*\*|`+|^#+ |\s", re.IGNORECASE)


@dataclass(frozen=True)
class Query:
    """A claim, with what it needs from before it."""

    claim: str
    earlier: str = ""  # The end of the reply so far: the noun behind "it", or a table's header.
    is_answer: bool = False  # It is a short answer, cut out of its sentence.


@dataclass(frozen=True)
class Input:
    segment: Segment
    statements: dict[int, Span]  # Which of the segment's keys each statement has, by its index.
    claim_start: int  # The claim's first token.
    claim_offsets: list[Span]  # Of its tokens, in the claim.
    echoes: Sequence[Quantity]  # The user's numbers that it repeats, and no source gives.


class Context:
    """A conversation's sources and the user's own words, ready to be read beside any claim."""

    def __init__(
        self, tokens: Tokens, library: Library, user: str, doubted: Sequence[Quantity] = ()
    ) -> None:
        """`doubted` are numbers of the user's that the encoder is not shown."""
        self.library, self._tokens, self._said, self._doubted = library, tokens, user, doubted
        words = plain(user).split(" ")
        words = words if len(words) <= 90 else [*words[:30], "...", *words[-60:]]
        self._user = " ".join(words)[-1000:]
        shown = self._user
        for number in reversed(doubted):
            shown = shown[: number.start] + shown[number.end :]
        ids, label = tokens.ids(shown), tokens.ids("User:")
        self._user_ids = label + ids[-USER_TOKENS:] if ids else []
        self._long_user = [_inside(tokens.segment(label + ids))] if len(ids) > USER_TOKENS else []
        self._earlier: dict[str, Segment] = {}

    def readings(self, query: Query) -> list[Input]:
        """Return the inputs that must all support the claim.

        The user's number may be their own case ("my 18 kg bag") or an assertion ("your 9 euro
        ticket"), and the encoder often takes either for support. So a claim that repeats one is
        read without it too. The first kind mostly stands then, and the second falls.
        """
        first = self.input(query)
        if not first.echoes:
            return [first]
        return [first, Context(self._tokens, self.library, self._said, first.echoes).input(query)]

    def input(self, query: Query, room: int = CLOSE_TOKENS) -> Input:
        tokens, claim = self._tokens, without_markup(query.claim)
        own, offsets = tokens.with_offsets(claim)
        earlier = " ".join(plain(without_markup(query.earlier[-300:])).split(" ")[-17:])
        ranked = self.library.index.ranked(claim, f"{self._user} {earlier}")
        ids, close = self.library.written(sorted(self._closest(ranked, room)))

        sees, places, at = [], {}, 1
        for window in self.library.windows(ranked, SEEN_TOKENS):
            for index, (start, end) in window.statements.items():
                if index not in close:
                    sees.append(window.stretch(index))
                    places[index] = (at, at := at + end - start)
        sees += self._long_user
        sees += [_inside(self._earlier_segment(earlier))] if earlier else []
        at = 1 + sum(end - start for _, start, end in sees)
        places |= {index: (at + start, at + end) for index, (start, end) in close.items()}

        ids += [] if ranked else tokens.ids(NOTHING_FOUND)
        seen = [self.library.statements[index] for index in ranked[:40] if index in places]
        given = [each for statement in seen for each in quantities(statement.text)]
        claimed = quantities(plain(claim))
        echoes = arithmetic.echoes(claimed, quantities(self._user), given)
        ids += self._notes(claim, earlier, claimed, given)
        is_bare = len(own) <= SHORT_CLAIM and (self._user == CALL or _is_a_phrase(claim, earlier))
        separator = [tokens.separator]
        with_question = is_bare or query.is_answer
        ids += separator + self._user_ids if with_question else self._user_ids + separator
        return Input(tokens.segment(ids + own, tuple(sees)), places, 1 + len(ids), offsets, echoes)

    def _closest(self, ranked: Sequence[int], room: int) -> list[int]:
        chosen: list[int] = []
        for index in ranked[:40]:
            size = len(self.library.written([index])[0])
            if size <= room or not chosen:
                chosen.append(index)
                room -= size
            elif room < 12 or len(chosen) > 2:
                break
        return chosen

    def _earlier_segment(self, earlier: str) -> Segment:
        if earlier not in self._earlier:
            ids = self._tokens.ids("Earlier:") + self._tokens.ids(earlier)[-EARLIER_TOKENS:]
            self._earlier[earlier] = self._tokens.segment(ids)
        return self._earlier[earlier]

    def _notes(
        self, claim: str, earlier: str, claimed: Sequence[Quantity], given: list[Quantity]
    ) -> list[int]:
        worked_out = [each for each in quantities(earlier) if each.text not in claim]
        given = given and [*given[:4], *worked_out[-2:], *given[4:]]
        notes = [
            f"{written} not found"
            for form, written in identifiers(claim).items()
            if form not in self.library.identifiers and form not in identifiers(self._user)
        ]
        notes += arithmetic.notes(claimed, quantities(self._user), given, self._doubted)
        return self._tokens.ids(f"Notes: {'; '.join(notes)}.")[:NOTE_TOKENS] if notes else []


def without_markup(claim: str) -> str:
    """Return the claim with spaces for its emphasis and citation marks, so that offsets hold."""
    return _MARKUP.sub(lambda mark: " " * len(mark[0]), claim)


def _is_a_phrase(claim: str, earlier: str) -> bool:
    """A bare answer, such as "Yes.", is judged together with its question.

    A short sentence must not be: "The lamp costs $34." is no claim about the total that was asked.
    """
    return len(claim.split()) <= (2 if earlier else 3)


def _inside(segment: Segment) -> Stretch:
    return Stretch(segment, 1, len(segment.ids) - 1)
