"""Finds names, dates and amounts in an English sentence, by their look."""

import re
from collections.abc import Iterator

from dateutil.parser import parserinfo

from probes.words import Place, whole_words

MONTH_NAMES = [names[-1] for names in parserinfo.MONTHS]  # In full, and with capitals.

_MONTH = f"(?:{'|'.join(MONTH_NAMES)})"
_ORDINAL = r"\d\d?(?:st|nd|rd|th)?"
_DAY = rf"\b{_MONTH} {_ORDINAL}\b|\b{_ORDINAL} (?:of )?{_MONTH}"
_DATE = re.compile(rf"(?:{_DAY}|{_MONTH}),? \d{{3,4}}")
_WORD = r"(?:[A-Z]\.)+(?:[A-Z][\w-]+)?|(?:[a-z]{1,2}['’-])?[A-ZÀ-ÖØ-ÞĀ-Ž](?:[\w&-]|['’](?!s\b)\w)*"
_LINK = r"of the|of|de|del|della|da|di|du|van|von|der|la|le|bin|ibn|upon|&"
_ENTITY = re.compile(
    rf"""["“](?P<title>[A-Z][^"”\n]{{1,50}}?)[,.]?["”]"""
    rf"|(?P<day>{_DAY})"
    r"|(?P<number>\d+(?:[.,:]\d+)*)"
    rf"|(?<![\w'’])(?P<name>(?:{_WORD})(?: (?:(?:{_LINK}) )?(?!{_MONTH} \d)(?:{_WORD}))*)"
)
_OPENING = re.compile(
    r"(?:The|An?|In|On|At|By|For|From|As|After|During|When|While|Although"
    r"|His|Her|Its|Their|I)(?: |$)"
)


def entities(sentence: str) -> Iterator[Place]:
    """Yield the place of each, with a date's day and its year apart.

    A first word has its capital anyway, so it is left out unless it opens a longer name.
    """
    for match in _ENTITY.finditer(sentence):
        first, last = match.span(str(match.lastgroup))
        opens = not re.search(r"\w", sentence[:first])
        if match["name"] and (opens or match[0][:2] in ("I", "I'", "I’")):
            if opening := _OPENING.match(match[0]):
                first += opening.end()
            elif " " not in match[0]:
                continue
        if place := whole_words(sentence, first, last):
            yield place


def is_date(text: str) -> bool:
    """Whether the text is a day or a month, with its year."""
    return bool(_DATE.fullmatch(text))


def whole_entities(sentence: str) -> list[Place]:
    """Return the place of each, with a date's day and its year as one."""
    found: list[Place] = []
    for start, end in entities(sentence):
        if found and is_date(sentence[found[-1][0] : end]):
            start = found.pop()[0]
        found.append((start, end))
    return found
