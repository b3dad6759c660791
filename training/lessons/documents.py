"""Makes labelled rows from a team's documents, which come with no questions and no labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from app.text.sentences import sentences
from probes.words import Place
from training.data.documents import Document
from training.grading.details import details, shape
from training.lessons.edits import Setting, changed, removed, said
from training.lessons.material import some
from training.row import Row

ORIGIN = "a question written on the documents"
PASSAGE_WORDS = 110
FACTS_A_PASSAGE = 4
LONGEST_TITLE = 80  # Characters.


@dataclass(frozen=True)
class Fact:
    """A detail of a passage, to write a question on."""

    setting: Setting
    title: str
    sentence: str
    detail: str
    alternative: str  # Of the same look: from the same passage, where it has one.


@dataclass(frozen=True)
class Quizzed:
    fact: Fact
    question: str
    reply: str
    answer: Place | None  # Where the reply gives the detail, if it does.


def facts_of(documents: Sequence[Document], most: int) -> list[Fact]:
    """From at most so many passages."""
    every = [(document, text) for document in documents for text in _passages(document.text)]
    texts = [text for _, text in every]
    chosen = some(every, min(most / len(every), 1))
    pool = [text[slice(*place)] for _, text in chosen for place in details(text)]
    facts = []
    for document, text in chosen:
        random, found = Random(text), details(text)
        title = document.text.partition("\n")[0][:LONGEST_TITLE]
        own = [text[slice(*place)] for place in found]
        usable: list[Fact] = []
        for (start, _), detail in zip(found, own, strict=True):
            sentence = next(text[s.start : s.end] for s in sentences(text) if start < s.end)
            alike = [
                [d for d in ds if shape(d) == shape(detail) and d not in detail and detail not in d]
                for ds in (own, pool)
            ]
            if text.count(detail) == 1 and any(alike) and not re.search(r"[{}|<>]", detail):
                setting = Setting(text, texts, text[len(usable) % 2 :], text, ORIGIN)
                usable.append(
                    Fact(setting, title, sentence, detail, random.choice(alike[0] or alike[1]))
                )
        facts += random.sample(usable, min(len(usable), FACTS_A_PASSAGE))
    return facts


def rows_of(quizzed: Sequence[Quizzed]) -> Iterator[Row]:
    for number, each in enumerate(quizzed):
        fact, question, setting = each.fact, each.question, each.fact.setting
        row = setting.ask(question, [fact.detail])
        if each.answer is None:
            # The question may be what is wrong, unless the reply takes another number for this one.
            said_instead = [each.reply[slice(*place)] for place in details(each.reply, question)]
            if (
                len(said_instead) == 1
                and fact.detail[-1].isdigit() == said_instead[0][-1].isdigit()
                and shape(said_instead[0]) == shape(fact.detail)
            ):
                yield row
            continue
        yield row
        end = next(
            s.end
            for s in sentences(each.reply)
            if each.answer[1] <= s.end or s == sentences(each.reply)[-1]
        )
        before, after = each.reply[: each.answer[0]], each.reply[each.answer[1] : end]
        if re.search(r"[{}]|<<", before + after):
            continue
        reply = f"{before}{{{fact.detail}|{fact.alternative}}}{after}"
        yield from (said(row, reply), said(row, reply, false=True))
        if number % 2:
            yield from changed(setting, question, reply)
        yield from removed(setting, question, reply, twin=number % 4 == 3)
        if number % 4 == 2:
            yield replace(setting, passage=None, seed=question).ask(question)


def _passages(text: str) -> Iterator[str]:
    """Whole sentences, and whole paragraphs where they are short enough."""
    start = 0
    for sentence in sentences(text):
        words = len(text[start : sentence.end].split())
        at_break = text[sentence.end : sentence.end + 2] == "\n\n"
        if words >= (0.7 if at_break else 1.3) * PASSAGE_WORDS:
            yield text[start : sentence.end].strip()
            start = sentence.end
    if text[start:].strip():
        yield text[start:].strip()
