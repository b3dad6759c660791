"""Finds the sentences of Markdown as it is written. They are the same however the text arrives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_QUOTE = r"[ \t]*(?:>[ \t]*)*"
_MARKER = re.compile(rf"{_QUOTE}(?:[-*+•][ \t]+(?:\[[ xX]\][ \t]+)?|\**(\d\d?)[.)][ \t]+)?")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_NOT_PROSE = re.compile(r"#{1,6}\s|[\W_]*$")  # A heading, or a rule.
_TABLE_RULE = re.compile(r"[|\s:-]*")
_ENDING = re.compile(
    r"(?:(?<![.!?…])[.!?…]++"  # Tried once for a run of dots, and not again from each of them.
    r"""["'”’)\]*_]*(?:\[\d+\])*(?=[ \t])|[。！？]+[」』”）]*)[ \t]*(?=\S)"""
)
_LAST_WORD = re.compile(r"(?<![\w'’])[^\W\d_]+(?:\.[^\W\d_]+)*$")
_NEXT_WORD = re.compile(r"[\W_]*([^\W_]+)(.?)")
_LONGEST_WORD = 12  # Of an abbreviation.

# A full stop after a title ends nothing. After an initial or another abbreviation, it ends the
# sentence only if a word follows that is capitalised for no other reason.
_TITLES = re.compile(r"Mrs?|Ms|Dr|Prof|Rev|Gen|Col|Lt|Capt|Sgt|Sen|Gov|Mt|vs?|cf|e\.g|i\.e")
_ABBREVIATIONS = re.compile(
    r"\w(?:\.\w+)*|Ph\.D|St|[JS]r|Inc|Ltd|Co|Corp|Bros|Ave|Ste|Dept|Nos?|Op|Vol|Fig|pp|ca|al|etc"
    r"|approx|Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec"
)
_OPENERS = re.compile(
    r"An?|The|I|He|She|It|Its|We|They|You|His|Her|Their|This|That|These|There|In|On|At|As|For|If"
    r"|But|However|After|During|When"
)


@dataclass(frozen=True)
class Segment:
    """A stretch of a reply. Between segments there is only space, and the markers of lists."""

    start: int
    end: int
    prose: bool = True  # A sentence or a table's row, and not code, a heading or a rule.
    path: str | None = None  # Of a value in JSON: its pointer.


class SentenceFinder:
    def __init__(self) -> None:
        self._line = 0  # Where the line being read starts.
        self._done = 0  # Where its next sentence starts, once it has had one.
        self._fence = ""  # That opened the block of code being read.
        self._in_table = self._numbered = False

    def advance(self, text: str, *, finished: bool = False) -> list[Segment]:
        """The segments that `text`, which only ever grows, has settled since the last call."""
        found: list[Segment] = []
        while self._line < len(text):
            newline = text.find("\n", self._line)
            end = newline if newline >= 0 else len(text)
            start = self._after_marker(text, end)
            line = text[start:end].rstrip()
            prose = not (
                self._fence or line.startswith(("```", "~~~", "|")) or _NOT_PROSE.match(line)
            )
            if prose:
                found += self._ended(text, start, end, finished or newline >= 0)
            if newline < 0 and not finished:
                break
            if is_row := line.startswith("|") and not self._fence:
                following = text[end + 1 :].partition("\n")
                ruled = _TABLE_RULE.fullmatch(following[0])
                if not self._in_table and ruled and not (following[1] or finished):
                    break  # A first row is a header if a rule follows.
                header = not self._in_table and ruled and "-" in following[0]
                prose = not (header or _NOT_PROSE.match(line))
            if line:
                found.append(Segment(max(start, self._done), start + len(line), prose))
            self._pass(text, line, end, is_row)
        return found

    def _after_marker(self, text: str, end: int) -> int:
        """A number is a marker only in a list that began at 1: "42. That is all" is an answer."""
        marker = _MARKER.match(text, self._line, end)
        assert marker
        if marker[1] and not self._numbered and marker[1] not in ("0", "1"):
            return marker.start(1)
        return marker.end()

    def _pass(self, text: str, line: str, end: int, is_row: bool) -> None:
        marker = _MARKER.match(text, self._line, end)
        self._numbered |= bool(marker and marker[1] in ("0", "1"))
        if not self._fence:
            self._fence = fence[0] if (fence := _FENCE.match(line)) else ""
        elif line.startswith(self._fence) and not line.strip(self._fence[0]):
            self._fence = ""
        self._line, self._in_table = end + 1, is_row

    def _ended(self, text: str, start: int, end: int, whole: bool) -> Iterator[Segment]:
        """The line's sentences that another follows."""
        start = max(start, self._done)
        for ending in _ENDING.finditer(text, start, end):
            verdict = _ends(text, start, ending, end, whole)
            if verdict is None:
                return
            if verdict:
                yield Segment(start, ending.start() + len(ending[0].rstrip()))
                start = self._done = ending.end()


def sentences(text: str) -> list[Segment]:
    return [each for each in SentenceFinder().advance(text, finished=True) if each.prose]


def _ends(text: str, start: int, ending: re.Match[str], end: int, whole: bool) -> bool | None:
    """Whether a sentence ends here. None: what is yet to come decides."""
    at, following = ending.start(), text[ending.end()]
    if following.islower() or following in "([" or text.count("`", start, at) % 2:
        return False
    word = _LAST_WORD.search(text, max(start, at - _LONGEST_WORD), at)
    if word is None or ending[0].rstrip() != ".":
        return at > start
    if _TITLES.fullmatch(word[0]):
        return False
    if not _ABBREVIATIONS.fullmatch(word[0]):
        return True
    after = _NEXT_WORD.match(text, ending.end(), end)
    if not (whole or (after and after[2])):
        return None
    return bool(after and _OPENERS.fullmatch(after[1]) and after[2] != ".")
