"""True sentences in words that the model would not have chosen, each with a false twin.

A twin differs in one detail and in nothing else, so only what the model knows can tell them apart.
Without these, a head learns that an unfamiliar style is wrong.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random

from app.text.sentences import sentences
from probes.entities import MONTH_NAMES
from probes.words import Place, overlap
from training.claim_data.example import ClaimExample
from training.claim_data.synthetic import material, written
from training.grading.details import details
from training.grading.tables import Facts, Graded
from training.row import Row

SAMPLED_ROWS = 600  # Of a table, whose articles give the false names.
REWORDED_ERRORS = 0.25  # The share of a model's wrong details that are also reworded.

_COUNTS = (
    ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    ("second", "third", "fourth", "fifth", "sixth", "seventh"),
)
_COLUMNS = {  # That hold other values for a graded detail, by its kind.
    "place": "birthplace",
    "director": "directors",
    "actor": "cast",
    "author": "author",
    "capital": "capitals",
    "neighbour": "neighbours",
}


class Falsifier:
    """Finds a plausible false value for a detail, among those of a table's other subjects."""

    def __init__(self, table: Sequence[Facts]) -> None:
        self._rows = Random(0).sample(table, min(len(table), SAMPLED_ROWS))

    def in_article(self, facts: Facts, text: str, random: Random) -> list[tuple[Place, str]]:
        """Return one detail of each sentence that has any to change, with its false value."""
        changes = []
        for sentence in sentences(text):
            own = [
                (place, false)
                for place, others in self._changeable(facts, text, random)
                if overlap(place, (sentence.start, sentence.end))
                and (false := _other(others, facts, random))
            ]
            changes += random.sample(own, min(len(own), 1))
        return changes

    def of_kind(self, facts: Facts, kind: str, true: str, random: Random) -> str | None:
        """Return a false value for a detail that the table's grader has marked."""
        others = self._values(_COLUMNS[kind]) if kind in _COLUMNS else _numbers_near(true, random)
        return _other(others, facts, random)

    def _changeable(
        self, facts: Facts, text: str, random: Random
    ) -> Iterator[tuple[Place, Sequence[str]]]:
        """Yield each name, date, amount, count and term, with what could stand in its place."""
        named, subject = details(text), set(facts["name"].split())
        for place in named:
            true = text[slice(*place)]
            if any(map(str.isdigit, true)):
                yield place, _numbers_near(true, random)
            elif subject.isdisjoint(true.split()):  # Another name there would be another subject.
                yield place, self._names[_slot(text, place)]
        for terms in (*_COUNTS, *self._terms):
            for word in re.finditer(r"(?<![\w-])[a-z]+(?![\w-])", text):
                if word[0] in terms and not any(overlap(word.span(), each) for each in named):
                    vowel = word[0][0] in "aeiou"
                    yield word.span(), [each for each in terms if (each[0] in "aeiou") == vowel]

    @cached_property
    def _names(self) -> defaultdict[tuple[str, bool], list[str]]:
        names = defaultdict(list)
        for lead in filter(None, (row["lead"] for row in self._rows)):
            for place in details(lead):
                if not any(map(str.isdigit, name := lead[slice(*place)])):
                    names[_slot(lead, place)].append(name)
        return names

    @cached_property
    def _terms(self) -> list[list[str]]:
        """Sets of words that stand in for each other, such as occupations."""
        columns = (self._values(column) for column in ("occupation", "genres"))
        return [sorted({each.lower() for each in own if each.isalpha()}) for own in columns]

    def _values(self, column: str) -> list[str]:
        cells = (row[column] for row in self._rows if row[column])
        return [cell[0] if isinstance(cell, list) else cell for cell in cells]


def article_twins(
    row: Row, text: str, changes: Sequence[tuple[Place, str]], random: Random
) -> Iterator[ClaimExample]:
    """Yield the text twice. Each sentence is true in one copy, and changed in the other.

    Chance picks the copy, so that one sentence's truth says nothing of the next one's.
    """
    for (start, end), false in reversed(changes):
        text = f"{text[:start]}{{{text[start:end]}|{false}}}{text[end:]}"
    first = {number for number in range(len(changes)) if random.random() < 0.5}
    for changed in (first, set(range(len(changes))) - first) if changes else ():
        yield _example(row, "articles' openings", text, changed)


def reworded(
    row: Row, facts: Facts, falsifier: Falsifier, graded: Sequence[Graded], reply: str
) -> Iterator[ClaimExample]:
    """Yield the reply in other words: each right detail with a twin, and some of its errors."""
    random, wordings = Random(reply), material("subjects")["reworded"]
    for each in graded:
        said = reply[slice(*each.place)]
        if re.fullmatch(r"\d+\W+\d+", said):  # The span of a life fits no wording.
            continue
        wording = random.choice(wordings[each.role]).replace("{subject}", facts["name"])
        false = falsifier.of_kind(facts, each.kind, said, random) if each.right else said
        text = wording.replace("{value}", f"{{{said}|{false}}}")
        if each.right and false:
            yield from (_example(row, "reworded", text, changed) for changed in (set(), {0}))
        elif not each.right and random.random() < REWORDED_ERRORS:
            yield _example(row, "reworded", text, {0})


def _example(row: Row, source: str, text: str, changed: set[int]) -> ClaimExample:
    reply, marks = written(text, changed)
    return ClaimExample(replace(row, response=reply, marks=marks), source, "knowledge")


def _slot(text: str, place: Place) -> tuple[str, bool]:
    """Return the word before a name, and whether the name is one word. Such names are alike."""
    before = text[: place[0]].split()[-1:]
    return "".join(before).lower(), " " not in text[slice(*place)]


def _numbers_near(true: str, random: Random) -> list[str]:
    """Return the date or amount with its first number changed, in each of some ways."""
    if not (found := re.search(r"\d+(?![\d,.]*(?:\d|st|nd|rd|th))", true)):
        return []
    value = int(found[0])
    if month := next((name for name in MONTH_NAMES if name in true), None):
        true, others = true.replace(month, random.choice(MONTH_NAMES)), range(1, 29)
    else:
        reach = 12 if len(found[0]) == 4 else max(value // 2, 3)
        others = range(max(value - reach, 2), value + reach + 1, 10 if true[-1] == "s" else 1)
    return [true.replace(found[0], str(other), 1) for other in others if other != value]


def _other(values: Sequence[str], facts: Facts, random: Random) -> str | None:
    """Return one of the values that nothing in the subject's row mentions, if there is any."""
    known = " ".join(map(str, facts.values())).lower()
    tried = random.sample(values, min(len(values), 8))
    return next((v for v in tried if v.lower() not in known and not re.search("[{}|<>]", v)), None)
