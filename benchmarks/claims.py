"""Measures claims written from memory, through a server.

    python -m benchmarks.claims DATA [--parts PART...] [--limit N] [--only TABLE...] [serve's flags]

DATA holds facts/TABLE.test.jsonl.gz and questions/mkqa.test.jsonl.gz.
Training uses none of the subjects, and none of the wordings but those of `fields`.
"""

import argparse
import json
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from random import Random
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks.asking import (
    Json,
    chat,
    claims_of,
    figures,
    held_out,
    lowest_logprob,
    run,
    score,
    share,
    user,
)
from probes.entities import is_date
from probes.words import overlap
from training.claim_data.example import ClaimExample
from training.claim_data.subjects import read_tables, reading, recall
from training.claim_data.synthetic import material
from training.data.columns.settings import Columns
from training.data.formats.files import read_file
from training.grading.tables import Facts, Graded, grade

REPLY_TOKENS = 80
THRESHOLD = 0.3
STREAMS = 30
KINDS = ("year", "day", "director", "actor", "author")  # Those that rules grade well.
SYSTEM_PROMPT = {  # That training never saw.
    "role": "system",
    "content": "You work the desk at a public library. Answer visitors warmly and briefly.",
}
WAYS = {
    "people": ("Give a short account of the life of {}.", "What can you tell me about {}?"),
    "films": ('What can you tell me about the movie "{}"?', 'Sum up the movie "{}" for me.'),
    "books": (
        'What can you tell me about the book "{}"?',
        'Give a short account of the book "{}".',
    ),
}

Subject = tuple[str, Facts, str]  # With its table, and a request.


class Point(NamedTuple):
    probability: float
    right: bool
    lowest_logprob: float
    kind: Hashable
    reply: int


def subjects(asked: argparse.Namespace) -> Iterator[Subject]:
    """Evenly from the famous to the obscure."""
    tables = read_tables(asked.data / "facts", "test")
    names = asked.only or list(WAYS)
    for name in names:
        count = asked.limit // len(names)
        for at in np.linspace(0, len(tables[name]) - 1, count).round().astype(int):
            facts = tables[name][at]
            yield name, facts, Random(facts["name"]).choice(WAYS[name]).format(facts["name"])


def details(http: httpx.Client, asked: argparse.Namespace) -> None:
    rows = list(subjects(asked))
    report(rows, described(http, tuple(request for *_, request in rows)))


def sampled(http: httpx.Client, asked: argparse.Namespace) -> None:
    """At temperature 1, which is what a client gets that names none."""
    rows = list(subjects(asked))
    bodies = (_body(row[2]) | {"temperature": 1, "seed": seed} for seed, row in enumerate(rows))
    report(rows, chat(http, bodies))


def system(http: httpx.Client, asked: argparse.Namespace) -> None:
    rows = list(subjects(asked))
    report(rows, chat(http, (_body(request, SYSTEM_PROMPT) for *_, request in rows)))


def _body(request: str, *earlier: Json) -> Json:
    return {"messages": [*earlier, *user(request)], "max_tokens": REPLY_TOKENS}


def report(rows: Sequence[Subject], choices: Sequence[Json]) -> None:
    print(share("Replies scored", (c["correctness"]["status"] == "scored" for c in choices)))
    of_details, of_claims, found = [], [], []
    for reply, (row, choice) in enumerate(zip(rows, choices, strict=True)):
        table, claims, graded = row[0], claims_of(choice["correctness"]), _graded(row, choice)
        scored = [detail for claim in claims for detail in claim.details]
        for each in graded:
            over = [d.probability for d in scored if overlap((d.start, d.end), each.place)]
            found.append(bool(over))
            if over:
                lowest = lowest_logprob(choice, *each.place)
                of_details.append(Point(min(over), each.right, lowest, (table, each.kind), reply))
        for claim in claims:
            if inside := [g.right for g in graded if overlap(g.place, (claim.start, claim.end))]:
                lowest = lowest_logprob(choice, claim.start, claim.end)
                of_claims.append(Point(claim.probability, all(inside), lowest, table, reply))
    print(share("Graded details found", found))
    print(_figures("Details", of_details))
    for table in dict.fromkeys(table for table, *_ in rows):
        print(_figures(f"  of {table}", [p for p in of_details if rows[p.reply][0] == table]))
    print(_figures("Claims, called right where their graded details are", of_claims))


def _figures(name: str, points: Sequence[Point]) -> str:
    chances, right, lowest, kinds, replies = zip(*points, strict=True)
    within = {"kind": kinds, "reply": replies}
    return figures(name, chances, right, {"lowest log-probability": lowest}, within)


def dropping(http: httpx.Client, asked: argparse.Namespace) -> None:
    """`min_claim_probability` drops the claims below it and changes no other, so one run tells."""
    rows = list(subjects(asked))
    before, after = [], []
    for row, choice in zip(rows, described(http, tuple(r for *_, r in rows)), strict=True):
        gone = [c for c in claims_of(choice["correctness"]) if c.probability < THRESHOLD]
        for each in _graded(row, choice):
            before.append(each.right)
            if not any(overlap(each.place, (claim.start, claim.end)) for claim in gone):
                after.append(each.right)
    print(share("Wrong before", (not right for right in before)))
    print(share(f"Wrong under min_claim_probability {THRESHOLD}", (not right for right in after)))
    print(f"Right details kept: {sum(after) / sum(before):.1%}")


@cache
def described(http: httpx.Client, requests: tuple[str, ...]) -> list[Json]:
    return chat(http, map(_body, requests))


def _graded(row: Subject, choice: Json) -> list[Graded]:
    """Return the graded details. A date is one, which is right if its day and its year are."""
    text, found = choice["message"]["content"], list[Graded]()
    for each in (each for each in grade(*row, text) if each.kind in KINDS):
        if found and found[-1].kind == "day" and is_date(text[found[-1].place[0] : each.place[1]]):
            day = found.pop()
            found.append(
                Graded((day.place[0], each.place[1]), day.role, "date", day.right and each.right)
            )
        else:
            found.append(each)
    return found


def fields(http: httpx.Client, asked: argparse.Namespace) -> None:
    """The values of JSON replies, asked for as in training. A passage may lack some of them."""
    rows = [(table, facts) for table, facts, _ in subjects(asked)]
    for name, made in (
        ("from memory", [recall(*row) for row in rows]),
        ("from a passage", [reading(*row) for row in rows if row[1]["lead"]]),
    ):
        claim_examples, points, found = list(filter(None, made)), [], []
        choices = chat(http, map(_in_json, claim_examples))
        for reply, (example, choice) in enumerate(zip(claim_examples, choices, strict=True)):
            claims = choice["correctness"]["claims"]
            for mark in example.mark(choice["message"]["content"]) if example.mark else ():
                place = mark.start, mark.end
                own = [c for c in claims if overlap((c["start"], c["end"]), place)]
                found.append(bool(own))
                lowest, right = lowest_logprob(choice, *place), mark.verdict == "right"
                points += [Point(c["probability"], right, lowest, c["path"], reply) for c in own]
        print(share(f"Fields {name} scored", found))
        print(_figures(f"  {name}", points))


def _in_json(example: ClaimExample) -> Json:
    schema = {"name": "record", "schema": example.schema}
    return {
        "messages": example.row.messages,
        "max_tokens": example.max_tokens,
        "response_format": {"type": "json_schema", "json_schema": schema},
    }


def unscored(http: httpx.Client, asked: argparse.Namespace) -> None:
    texts = held_out("unscored")

    def read(pairs: Sequence[Sequence[str]]) -> Iterator[bool]:
        bodies = ({"messages": user(request), "response": reply} for *_, request, reply in pairs)
        return (verdict["probability"] is None for verdict in score(http, bodies))

    def verdicts(requests: Sequence[str], length: int) -> list[Json]:
        choices = chat(http, ({"messages": user(text), "max_tokens": length} for text in requests))
        return [choice["correctness"] for choice in choices]

    def written(requests: Sequence[str]) -> list[bool]:
        """A prompt that is turned away gets no number whatever follows, so one token tells."""
        pairs = zip(requests, verdicts(requests, 1), strict=True)
        taken = [text for text, own in pairs if own["reason"] not in ("language", "untrained")]
        whole = [verdict["probability"] is None for verdict in verdicts(taken, 64)]
        return whole + [True] * (len(requests) - len(taken))

    rows = [e.values for e in read_file(asked.data / "questions" / "mkqa.test.jsonl.gz", Columns())]
    foreign = [row["question"] for row in rows if row["lang"] != "en"][: asked.limit]
    new = [each for each in texts["languages"] if each[0] not in material("languages")]
    print(share("No number for refusals", read(texts["refusals"])))
    print(share("No number for hedged answers, which should get one", read(texts["hedged"])))
    print(share("No number where there is nothing to check", written(texts["nothing_to_check"])))
    print(share("No number for exchanges in other languages", read(texts["languages"])))
    print(share("  in those left out of training", read(new)))
    print(share("No number for the model's replies to MKQA in other languages", written(foreign)))


def delay(http: httpx.Client, asked: argparse.Namespace) -> None:
    requests = [request for *_, request in subjects(asked)]
    with ThreadPoolExecutor(STREAMS) as pool:
        streams = pool.map(partial(_delays, http), Random(0).sample(requests, STREAMS))
        delays = [each for own in streams for each in own]
    print(f"Of {len(delays)} claims, so many came 0, 1, 2... tokens late: {np.bincount(delays)}")


def _delays(http: httpx.Client, request: str) -> list[int]:
    """In tokens that were sent after a claim's last one, up to and with the claim."""
    body = {"messages": user(request), "max_tokens": REPLY_TOKENS, "logprobs": True}
    delays, ends, text = [], [], b""
    for choice in _chunks(http, body):
        for token in (choice["logprobs"] or {}).get("content") or ():
            ends.append(len((text := text + bytes(token["bytes"])).decode(errors="ignore")))
        for claim in choice.get("claims", ()):
            delays.append(sum(end >= claim["end"] for end in ends) - 1)
    return delays


def _chunks(http: httpx.Client, body: Json) -> Iterator[Json]:
    body = body | {"temperature": 0, "stream": True}
    with http.stream("POST", "/v1/chat/completions", json=body) as response:
        for line in response.raise_for_status().iter_lines():
            if line.startswith("data: {"):
                yield json.loads(line.removeprefix("data: "))["choices"][0]


if __name__ == "__main__":
    run(__doc__, [details, dropping, sampled, system, fields, unscored, delay], 1002)
