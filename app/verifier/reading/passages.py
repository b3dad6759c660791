"""Cuts a passage, as people have it, into statements: prose, Markdown, HTML, tables and JSON."""

import html
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace

from app.text.sentences import sentences
from app.verifier.reading.markup import Shown, shown, unsaid
from app.verifier.reading.records import OPENS, record_at
from app.verifier.reading.statement import Statement
from app.verifier.reading.tables import Line, table_at

LONGEST_SENTENCE = 600  # Characters. Text with no full stops is cut at spaces.
LONGEST_HEADING = 120
NARROWEST_WRAP = 40  # Columns. Shorter lines were broken on purpose.
DEEPEST_ESCAPE = 3  # JSON in a string in JSON, and so on.

_LINE = re.compile(r"[^\n\r]+")
_CLOSING = '.!?)]"”'  # What a paragraph ends in.
_SPACED = re.compile(r"[,;] |  ")  # As prose is, and as a header of CSV is not.
_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,2}[.)])\s")
_NUMBER = re.compile(r"\d{1,3}[.)]\s+(?=\S)")
_BEFORE_RECORD = re.compile(r"(?:^|(?<=[:>\r\ufeff]))[ \t]*+(?=[\[{])", re.MULTILINE)
_JSON_IN_A_STRING = re.compile(r'\s*"(?:\[\s*)?[\[{](?:\s|\\n)*+\\"')
_STARTS_A_BLOCK = re.compile(rf"{_ITEM.pattern}|\s*(?:[#|>\[{{]|[\w ]{{1,30}}: )")
_EMPHASIS = re.compile(r"\*\*|`+|^#+ |(?<=\])\(https?://[^\s()]*\)")


def statements(passage: str, depth: int = 0) -> list[Statement]:
    """Return the passage's statements in order, with offsets into it."""
    found: list[Statement] = []
    at = 0
    for start in _records(passage) if depth < DEEPEST_ESCAPE else ():
        if start >= at:
            found += _of_text(passage[at:start], at)
            own, at = record_at(passage, start, "", lambda text: statements(text, depth + 1))
            found += own
    found += _of_text(passage[at:], at)
    return [each for each in found if any(map(str.isalnum, each.text))]


def plain(text: str) -> str:
    """Return the text on one line, without Markdown's emphasis and the addresses of links."""
    return " ".join(_EMPHASIS.sub("", text).split())


def _records(passage: str) -> list[int]:
    """Return where JSON may open: at the start of a line, or after a label or a tag."""
    brackets = (each.end() for each in _BEFORE_RECORD.finditer(passage))
    starts = [at for at in brackets if OPENS.match(passage, at, at + 200)]
    starts[:0] = [0] if _JSON_IN_A_STRING.match(passage) else []
    edges = [edge for span in unsaid(passage) for edge in span] if starts else []
    return [at for at in starts if bisect(edges, at) % 2 == 0]


def _of_text(text: str, offset: int) -> Iterator[Statement]:
    heading = ""
    for number, block in enumerate(shown(text)):
        if isinstance(block, Shown):
            own, heading = _of_lines(str(block), heading, is_first=number == 0)
            own = [each.placed(block.place) for each in own]
        else:
            under = " / ".join(filter(None, [heading, _clean(block.heading)]))
            own = [replace(block, text=_clean(block.text), heading=under)]
        yield from (each.placed(lambda a, b: (offset + a, offset + b)) for each in own)


def _of_lines(text: str, heading: str, *, is_first: bool) -> tuple[list[Statement], str]:
    """Return the statements of text that has no HTML, and the heading under which it ends."""
    lines = [
        _trimmed((each.start(), each[0])) for each in _LINE.finditer(text.replace("\xa0", " "))
    ]
    lines = [line for line in lines if line[1].strip()]
    found: list[Statement] = []
    index, lead_in = 0, ""
    while index < len(lines):
        rows, index = table_at(lines, index, heading)
        found += [replace(row, text=_clean(row.text)) for row in rows]
        if rows:
            continue
        (start, line), index = _unwrapped(text, lines, index)
        is_title = is_first and start == lines[0][0] and line.rstrip()[-1].isalnum()
        is_heading = line.startswith("#") or (is_title and not _ITEM.match(line))
        lead_in = lead_in if _ITEM.match(line) else ""
        under = "" if is_heading else lead_in or heading
        own = [Statement(_clean(line[a:b]), start + a, start + b, under) for a, b in _parts(line)]
        found += own
        if own and is_heading and len(line) <= LONGEST_HEADING:
            heading = own[-1].text
        elif own and own[-1].text.endswith(":"):
            lead_in = own[-1].text[-LONGEST_HEADING:]
    return found, heading


def _clean(text: str) -> str:
    return plain(html.unescape(text))


def _trimmed(line: Line) -> Line:
    start, text = line
    kept = text.lstrip(" \ufeff")
    return start + len(text) - len(kept), kept.rstrip(" ")  # A tab may end an empty cell.


def _unwrapped(text: str, lines: list[Line], index: int) -> tuple[Line, int]:
    """Join a line to those that only a margin parted from it. Return it, and the next index."""
    start, last = lines[index]
    parts, end = [last], start + len(last)
    while (index := index + 1) < len(lines):
        at, line = lines[index]
        was_full = len(last) >= max(NARROWEST_WRAP, len(line) - len(line.split(" ")[0]) - 12)
        goes_on = line[0].islower() or (was_full and len(last) <= 130 and last[-1] not in ".!?:")
        if not goes_on or at - end > 12 or last.startswith("#") or _STARTS_A_BLOCK.match(line):
            break
        if text.count("\n", end, at) > 1 and last[-1] in _CLOSING:  # Not mere double spacing.
            break
        if not _SPACED.search(line) and table_at(lines[index : index + 3], 0, "")[0]:
            break
        parts += [" " * (at - end), line]
        last, end = line, at + len(line)
    return (start, "".join(parts)), index


def _parts(line: str) -> Iterator[tuple[int, int]]:
    """Yield the line's sentences. Code and headings too: in a source, they are as good as prose.

    An item's number stays with it, since a claim may speak of "step 3".
    """
    at = number.end() if (number := _NUMBER.match(line)) else 0
    spans = [(at + each.start, at + each.end) for each in sentences(line[at:])] or [(0, len(line))]
    spans[0] = (0, spans[0][1]) if number else spans[0]
    for start, end in spans:
        while end - start > LONGEST_SENTENCE:
            space = line.rfind(" ", start + LONGEST_SENTENCE // 2, start + LONGEST_SENTENCE)
            cut = space if space > 0 else start + LONGEST_SENTENCE
            yield start, cut
            start = cut + (space > 0)
        yield start, end
