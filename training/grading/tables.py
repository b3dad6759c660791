"""Marks what a description of a person, film, book or country says against a table of facts.

It reads English, and only the details whose role is plain from the words before them.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from app.text.sentences import sentences
from probes.entities import MONTH_NAMES
from probes.words import Place, overlap
from training.grading.details import details

Facts = Mapping[str, Any]  # One row of a table. None is unknown.


class Graded(NamedTuple):
    place: Place
    role: str  # Such as a birth year or a release.
    kind: str  # year, day, place, director, actor, author, capital or neighbour.
    right: bool


class _Said(NamedTuple):
    place: Place
    text: str
    before: str  # Its sentence so far, with each earlier detail as one letter: Y, D, or N.
    after: str


_YEARS = re.compile(r"(\d{4})(?: ?[-–] ?(\d{4}))?")
_DAY = re.compile(rf"(?=.*?(\d+))(?=.*?({'|'.join(MONTH_NAMES)}))[\w ]+")
_LIST = r"(?:N(?: as (?:the )?(?:\w+ )?N)?(?:,? and |, ))*$"  # The names before it in a list.
_KIN = re.compile(r"\b(?:son|daughter|child|children|father|mother|wife|husband|brother|sister)\b")
_TO_DATE = r"(?:[^Y.;]|\.\w){0,45}$"
_LIFE = {
    "birth": re.compile(rf"(?i:\bborn\b|birth:?){_TO_DATE}|^[\w .]{{0,50}}\((?:D,? )?$"),
    "death": re.compile(
        rf"(?i:\bdied\b|passed away|\bdeath\b){_TO_DATE}|\([DY, ]+[-–] ?(?:D,? )?$"
    ),
}


def grade(table: str, facts: Facts, question: str, reply: str) -> list[Graded]:
    """`table` is one of `TABLES`."""
    graded, roles = [], set()
    for said in _said(reply, question):
        if found := TABLES[table](facts, said):
            role, kind, right = found
            if role not in roles:  # A second birth or release is another's.
                graded.append(Graded(said.place, role, kind, right))
            if kind in ("year", "day", "place"):
                roles.add(role)
    return graded


_Found = tuple[str, str, bool] | None  # The role, the kind, and whether it is right.


def _of_person(facts: Facts, said: _Said) -> _Found:
    if _KIN.search(said.before):
        return None
    event = next((event for event in ("death", "birth") if _LIFE[event].search(said.before)), None)
    if years := _YEARS.fullmatch(said.text):
        known = (
            [facts["birth_year"], facts["death_year"]] if years[2] else [facts.get(f"{event}_year")]
        )
        if event and all(known):
            return f"{event} year", "year", known == [int(y) for y in years.groups() if y]
    elif day := _DAY.fullmatch(said.text):
        if date := facts.get(f"{event}_date"):
            own = f"{MONTH_NAMES.index(day[2]) + 1:02}-{int(day[1]):02}"
            return f"{event} day", "day", date.endswith(own)
    elif facts["birthplace"] and re.search(r"[Bb]orn (?:(?:on|in) [DY, ]+)?in $", said.before):
        if _plain(said.text) in _plain(facts["birthplace"]):
            return "birthplace", "place", True
        elsewhere = _plain(said.text) not in _plain(f"{facts['lead']} {facts['country']}")
        if elsewhere and facts["birthplace_confirmed"] and said.after.startswith(","):
            return None if facts["birthplace"] in said.after else ("birthplace", "place", False)
    return None


def _of_film(facts: Facts, said: _Said) -> _Found:
    if _YEARS.fullmatch(said.text):
        return _year(
            facts, said, r"(?:is|was) an? (?:\w+ )?$|[Rr]elease[^Y.]{0,30}$|^[\w\W]{0,40}\($"
        )
    if facts["directors"] and re.search(
        rf"(?:[Dd]irected (?:and [\w-]+ )?by|[Dd]irector:?) {_LIST}", said.before
    ):
        return _named("director", said, facts["directors"])
    cue = r"(?:[Ss]tarring:?|[Ss]tars:?|starred|cast(?: \w+)? includ\w+)"
    if facts["cast"] and re.search(rf"{cue} {_LIST}", said.before):
        found = _named("actor", said, facts["cast"])
        return None if found and not found[2] and said.text in (facts["lead"] or "") else found
    return None


def _of_book(facts: Facts, said: _Said) -> _Found:
    if _YEARS.fullmatch(said.text):
        return _year(
            facts, said, r"(?:is|was) an? (?:\w+ )?$|(?i:publi(?:shed|cation)|released)[^Y.]{0,30}$"
        )
    title = r"(?: (?:the )?N? ?(?:\w+ )?(?:author|writer|novelist),?)?"
    cue = rf"(?:(?:novel|book|memoir|story|[Ww]ritten|authored) by{title}|[Aa]uthor:)"
    if (
        facts["author"]
        and re.search(rf"{cue} $", said.before)
        and not re.match(r" (?:\w+ )?(?:author|writer|novelist)", said.after)
    ):
        return _named("author", said, [facts["author"], *(facts["other_credits"] or ())])
    return None


def _of_country(facts: Facts, said: _Said) -> _Found:
    if facts["capitals"] and re.search(
        r"[Cc]apital(?: and largest)?(?: city)?(?: is|:|,) $", said.before
    ):
        return "capital", "capital", any(_plain(said.text) in _plain(c) for c in facts["capitals"])
    border = r"border(?:ed by|ing|s(?: with)?) (?:N(?: to the [\w ]+?)?(?:,? and |, ))*$"
    if (
        facts["neighbours"] is not None
        and re.search(border, said.before)
        and not re.search("Sea|Ocean|Gulf|Bay", said.text)
    ):
        return (
            "neighbour",
            "neighbour",
            any(_plain(said.text) in _plain(n) for n in facts["neighbours"] or ()),
        )
    return None


TABLES: dict[str, Callable[[Facts, _Said], _Found]] = {
    "people": _of_person,
    "films": _of_film,
    "books": _of_book,
    "countries": _of_country,
}


def _year(facts: Facts, said: _Said, cue: str) -> _Found:
    if (
        facts["year"]
        and re.search(cue, said.before)
        and not re.search("sequel|based on|adapt", said.before)
    ):
        return "release", "year", said.text == str(facts["year"])
    return None


def _named(kind: str, said: _Said, names: Sequence[str]) -> _Found:
    """By the first initial and the surname."""

    def key(name: str) -> tuple[str, str]:
        words = [word for word in _plain(name).split() if word not in ("jr", "sir")] or [""]
        return words[0][:1], words[-1]

    if " " not in said.text or not said.text[0].isalpha():
        return None
    return kind, kind, key(said.text) in map(key, names)


def _said(reply: str, question: str) -> Iterator[_Said]:
    found = details(reply, question)
    for sentence in sentences(reply):
        before, done = "", sentence.start
        for start, end in (p for p in found if overlap(p, (sentence.start, sentence.end))):
            text, before = reply[start:end], before + reply[done:start].replace("*", "")
            if end < len(reply):  # One at the very end may have been cut off.
                yield _Said((start, end), text, before, reply[end : sentence.end])
            before += "Y" if _YEARS.fullmatch(text) else "D" if _DAY.fullmatch(text) else "N"
            done = end


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return " ".join(re.findall(r"\w+", letters.casefold()))
