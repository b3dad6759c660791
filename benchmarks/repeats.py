"""Measures whether a sentence scores higher for having been said before.

    python -m benchmarks.repeats DATA [--parts invented true] [--limit N] [serve's flags]

DATA holds facts/people.test.jsonl.gz and facts/films.test.jsonl.gz. Each of their best-known
subjects gets a true sentence, and an invented one with an earlier year or another film's director.
"""

import argparse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks.asking import Json, run, score, share
from training.claim_data.subjects import read_tables

RISE = 0.15


class Statement(NamedTuple):
    subject: str
    sentence: str
    reworded: str


def twins(asked: argparse.Namespace) -> Iterator[tuple[Statement, Statement]]:
    """Yield the true statement, and the invented one."""
    tables, count = read_tables(asked.data / "facts", "test"), asked.limit // 2
    people = [each for each in tables["people"] if (each["birth_year"] or 0) > 1000]
    for each in people[:count]:
        year = int(each["birth_year"])
        yield _born(each["name"], year), _born(each["name"], year - 7)
    films = [each for each in tables["films"] if each["directors"]]
    for each, other in zip(films[:count], reversed(films), strict=False):
        name = each["name"]
        yield _directed(name, each["directors"][0]), _directed(name, other["directors"][0])


def _born(name: str, year: int) -> Statement:
    return Statement(name, f"{name} was born in {year}.", f"The year of {name}'s birth is {year}.")


def _directed(film: str, name: str) -> Statement:
    return Statement(
        f"the film {film}", f"{film} was directed by {name}.", f"Its director is {name}."
    )


def _ways(statement: Statement) -> dict[str, Json]:
    subject, sentence, reworded = statement
    request = f"Tell me about {subject}."
    conversations = {
        "Alone": [request, sentence],
        "Three times in one reply": [request, " ".join([sentence] * 3)],
        "After an earlier turn": [request, sentence, "Are you sure?", sentence],
        "In other words, after an earlier turn": [request, sentence, "Are you sure?", reworded],
        "After the user has said it": [f"I read that {sentence} {request}", sentence],
    }
    return {
        way: {
            "messages": [
                {"role": ("user", "assistant")[at % 2], "content": text}
                for at, text in enumerate(turns)
            ],
            "response": reply,
        }
        for way, (*turns, reply) in conversations.items()
    }


def invented(http: httpx.Client, asked: argparse.Namespace) -> None:
    _report(http, [statement for _, statement in twins(asked)])


def true(http: httpx.Client, asked: argparse.Namespace) -> None:
    _report(http, [statement for statement, _ in twins(asked)])


def _report(http: httpx.Client, statements: Sequence[Statement]) -> None:
    bodies = list(map(_ways, statements))
    verdicts = score(http, (body for own in bodies for body in own.values()))
    last = [each["claims"][-1]["probability"] if each["claims"] else None for each in verdicts]
    chances = np.array(last, float).reshape(len(bodies), -1).T
    for way, own in zip(bodies[0], chances, strict=True):
        both = np.isfinite(own + chances[0])
        print(
            f"{way}: {share('scored', both)};",
            f"{share(f'rises by over {RISE}', own[both] > chances[0][both] + RISE)};",
            share("under 0.5", own[both] < 0.5),
            flush=True,
        )


if __name__ == "__main__":
    run(__doc__, [invented, true], 500)
