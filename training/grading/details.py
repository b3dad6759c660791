"""Finds a text's details by rule, to label rows. In serving, a learned tagger finds them."""

import re

from app.text.sentences import sentences
from probes.entities import entities
from probes.words import Place, markup, overlap


def details(text: str, question: str = "") -> list[Place]:
    """Return the places of the text's names, dates and numbers, but for what the question says."""
    found: list[Place] = []
    marks, asked = markup(text), set(re.findall(r"\w+", question.casefold()))
    for sentence in sentences(text):
        for start, end in entities(text[sentence.start : sentence.end]):
            place = sentence.start + start, sentence.start + end
            new = set(re.findall(r"\w+", text[slice(*place)].casefold())) - asked
            if new and not any(overlap(place, other) for other in (*marks, *found[-1:])):
                found.append(place)
    return found
