"""Cuts a reply, as it is written, into what may be claims: sentences, or the values of JSON."""

import json
import re
from contextlib import suppress

from app.text.sentences import Segment, SentenceFinder

_TOKEN = re.compile(r'\s*(?:("(?:[^"\\]|\\.)*")|([^\s"\[\]{},:]+)|([\[\]{},:]))', re.DOTALL)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
# As JSON opens, and as "[1] says" and "{name}" do not. The second is what may yet turn out so.
_OPENS = re.compile(r'\s*(?:\[\s*)*(?:\{\s*["}]|\[\s*"|\[\s*-?[\d.]+\s*,)')
_MAY_OPEN = re.compile(r"\s*(?:\[\s*)*(?:\{\s*|\[\s*+-?[\d.]*\s*)?")


class ValueFinder:
    """A string's segment is what lies between its quotes. What follows the document is prose."""

    def __init__(self) -> None:
        self._at = 0
        self._steps: list[str | int | None] = []  # A key, an index, or None before a key.
        self._after: SentenceFinder | None = None

    def advance(self, text: str, *, finished: bool = False) -> list[Segment]:
        found = []
        while not self._after and (token := _TOKEN.match(text, self._at)):
            string, bare, mark = token.groups()
            if bare and token.end() == len(text) and not (finished and not self._steps):
                break  # A number may go on, or has been cut off.
            self._at = token.end()
            if mark:
                self._step(mark)
            elif string and self._steps[-1:] == [None]:
                self._steps[-1] = _decoded(string)
            elif string and string[1:-1].strip():
                found.append(Segment(token.start(1) + 1, token.end() - 1, path=self._pointer))
            elif bare and _NUMBER.fullmatch(bare):
                found.append(Segment(*token.span(2), path=self._pointer))
            if not self._steps:
                self._after = SentenceFinder()
        if self._after:
            rest = self._after.advance(text[self._at :], finished=finished)
            found += [Segment(self._at + s.start, self._at + s.end, s.prose) for s in rest]
        return found

    def _step(self, mark: str) -> None:
        if mark in "{[":
            self._steps.append(None if mark == "{" else 0)
        elif self._steps and mark in "}]":
            self._steps.pop()
        elif self._steps and mark == ",":
            last = self._steps[-1]
            self._steps[-1] = last + 1 if isinstance(last, int) else None

    @property
    def _pointer(self) -> str:
        return "".join("/" + str(s).replace("~", "~0").replace("/", "~1") for s in self._steps)


class SegmentFinder:
    """Values if the reply opens as JSON does, or must be JSON. Else sentences."""

    def __init__(self, *, is_json: bool = False) -> None:
        self._finder: ValueFinder | SentenceFinder | None = ValueFinder() if is_json else None

    @property
    def is_json(self) -> bool:
        return isinstance(self._finder, ValueFinder)

    def advance(self, text: str, *, finished: bool = False) -> list[Segment]:
        if self._finder is None:
            if _OPENS.match(text):
                self._finder = ValueFinder()
            elif finished or not _MAY_OPEN.fullmatch(text):
                self._finder = SentenceFinder()
            else:
                return []
        return self._finder.advance(text, finished=finished)


def segments(text: str) -> list[Segment]:
    """Those of a whole reply that may be claims."""
    return [each for each in SegmentFinder().advance(text, finished=True) if each.prose]


def _decoded(string: str) -> str:
    with suppress(ValueError):
        return str(json.loads(string, strict=False)).encode(errors="replace").decode()
    return string[1:-1]
