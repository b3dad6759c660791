"""Examples from tables of facts: the model describes each subject, and rules mark what it says."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from app.errors import UserError
from app.text.sentences import sentences
from training.claim_data.closed_book import asked
from training.claim_data.edits import Setting
from training.claim_data.example import ORIGIN, ClaimExample, Marks
from training.claim_data.fields import of_fields, schema_of
from training.claim_data.open_book import extraction
from training.claim_data.synthetic import material
from training.claim_data.twins import Falsifier, article_twins, reworded
from training.data.columns.settings import Columns
from training.data.formats.files import read_file
from training.grading.tables import TABLES, Facts, grade
from training.row import Mark

BUNDLED_TABLES = Path(__file__).parent / "texts" / "facts"  # Model-written, of about 300 subjects.
BUNDLED_SUBJECTS = 1000  # Times the share of the material. The usual share takes them all.
DESCRIPTION_TOKENS = 64
SAMPLED_SHARE = 0.35
FAMOUS_SHARE = 0.1  # Of a table, which is sorted by fame. Half of the articles are on these.
# For each so many subjects that are described, one gives each other kind of example.
PROSE_EVERY, JSON_EVERY, EXTRACTION_EVERY = 3, 8, 12

_FIELDS = {  # A key that a schema might have, and the column that holds its value.
    "people": {
        "birth_year": "birth_year",
        "year_of_birth": "birth_year",
        "death_year": "death_year",
        "birth_city": "birthplace",
        "country_of_birth": "country",
    },
    "films": {
        "year": "year",
        "release_year": "year",
        "director": "directors",
        "lead_actor": "cast",
        "star": "cast",
    },
    "books": {
        "author": "author",
        "written_by": "author",
        "publication_year": "year",
        "year": "year",
    },
    "countries": {
        "capital": "capitals",
        "official_language": "languages",
        "currency_code": "currency_codes",
        "continent": "continent",
        "calling_code": "calling_codes",
    },
}


def read_tables(folder: Path, split: str) -> dict[str, list[Facts]]:
    """TABLE.SPLIT.jsonl or, for training, TABLE.jsonl: gzipped or not."""
    tables: dict[str, list[Facts]] = {}
    for name in TABLES:
        stems = [f"{name}.{split}", *([name] if split == "train" else [])]
        paths = (folder / f"{stem}.jsonl{end}" for stem in stems for end in ("", ".gz"))
        if path := next((path for path in paths if path.is_file()), None):
            entries = read_file(path, Columns())
            if any(not isinstance(entry.values.get("name"), str) for entry in entries):
                raise UserError(f"Every row of {path.name} needs a `name`.")
            tables[name] = [defaultdict(lambda: None, entry.values) for entry in entries]
    if not tables:
        raise UserError(
            f"{folder} has no table of facts: {', '.join(f'{name}.jsonl' for name in TABLES)}."
        )
    return tables


def bundled_examples(share: float) -> list[ClaimExample]:
    return table_examples(BUNDLED_TABLES, round(share * BUNDLED_SUBJECTS))


def table_examples(folder: Path, count: int) -> list[ClaimExample]:
    """A table's share of the subjects goes by the root of its size."""
    tables = read_tables(folder, "train")
    total = sum(len(table) ** 0.5 for table in tables.values())
    return [
        example
        for name, table in tables.items()
        for example in _from_table(name, table, round(count * len(table) ** 0.5 / total))
    ]


def subjects(table: Sequence[Facts], count: int) -> list[Facts]:
    """A fair sample but for a lean to the famous, of whom people ask. A larger one only adds."""
    names = Counter(facts["name"] for facts in table)
    ranked = [(rank, facts) for rank, facts in enumerate(table) if names[facts["name"]] == 1]
    ranked.sort(key=lambda pair: Random(pair[1]["name"]).random() * (0.3 + pair[0] / len(table)))
    return [facts for _, facts in ranked[:count]]


def _from_table(name: str, table: Sequence[Facts], count: int) -> Iterator[ClaimExample]:
    # Asked by its title, the model may rightly describe the film that one is a remake of.
    chosen = [facts for facts in subjects(table, count) if "remake" not in (facts["lead"] or "")]
    falsifier = Falsifier(table)
    yield from (description(name, facts, falsifier) for facts in chosen)
    yield from filter(None, (recall(name, facts) for facts in chosen[::JSON_EVERY]))
    with_leads = [facts for facts in chosen if facts.get("lead")]
    yield from filter(None, (reading(name, facts) for facts in with_leads[::EXTRACTION_EVERY]))
    famous = round(FAMOUS_SHARE * len(table))
    for part in (table[:famous], table[famous:]):
        for facts in subjects([each for each in part if each["lead"]], count // PROSE_EVERY // 2):
            yield from _article(name, facts, falsifier)


def description(table: str, facts: Facts, falsifier: Falsifier) -> ClaimExample:
    random = Random(facts["name"][::-1])
    row = asked(_request(table, facts, random), facts["name"])
    temperature = random.choice((0.7, 1.0, 1.0)) if random.random() < SAMPLED_SHARE else 0.0
    mark = partial(_marks, table, facts, row.question)

    def sequels(reply: str) -> Iterator[ClaimExample]:
        return reworded(row, facts, falsifier, grade(table, facts, row.question, reply), reply)

    return ClaimExample(
        row, table, "knowledge", mark, DESCRIPTION_TOKENS, temperature, sequels=sequels
    )


def recall(table: str, facts: Facts) -> ClaimExample | None:
    """Some fields as JSON, from memory. None where the row has no field to ask for."""
    random = Random(facts["name"])
    fields, ways = _fields(table, facts, random), material("subjects")
    if not fields:
        return None
    request = random.choice(ways["as_json"]).replace("{keys}", ", ".join(fields))
    row = asked(
        request.replace("{subject}", ways["called"][table].format(facts["name"])), facts["name"]
    )
    schema = schema_of({k: v[0] if isinstance(v, list) else v for k, v in fields.items()})
    return ClaimExample(
        row,
        f"{table} as JSON",
        "knowledge",
        partial(of_fields, fields),
        16 * len(fields),
        schema=schema,
    )


def reading(table: str, facts: Facts) -> ClaimExample | None:
    """The same from the opening of the subject's article. What that lacks is unsupported."""
    random, lead = Random(facts["name"]), opening(facts["lead"], 3)
    fields = _fields(table, facts, random)
    found = {
        key: [v for v in (value if isinstance(value, list) else [value]) if str(v) in lead] or None
        for key, value in fields.items()
        if "country" not in key  # "American" supports "United States", and no rule can tell.
    }
    if not found:
        return None
    example = extraction(Setting(lead, [], lead, facts["name"], ORIGIN), found, random)
    schema = schema_of({k: fields[k] if isinstance(fields[k], int) else "" for k in found})
    return replace(example, source=f"{table} extracted", schema=schema)


def _request(table: str, facts: Facts, random: Random) -> str:
    ways = material("subjects")
    way: str = random.choice([*ways["any"], *ways[table]])
    return way.replace("{subject}", ways["called"][table].format(facts["name"]))


def _marks(table: str, facts: Facts, question: str, reply: str) -> Marks:
    graded = grade(table, facts, question, reply)
    return tuple(Mark(*each.place, "right" if each.right else "wrong") for each in graded)


def _fields(table: str, facts: Facts, random: Random) -> dict[str, Any]:
    keys = random.sample(list(_FIELDS[table]), len(_FIELDS[table]))
    by_column = {_FIELDS[table][key]: key for key in keys}
    if not facts.get("birthplace_confirmed"):
        by_column.pop("birthplace", None)
    return {key: facts[column] for column, key in by_column.items() if facts.get(column)}


def opening(lead: str, count: int) -> str:
    """Return an article's first sentences, with nothing that the markup of twins would misread."""
    return re.sub(r"[{}|<>]", "", lead[: sentences(lead)[:count][-1].end])


def _article(table: str, facts: Facts, falsifier: Falsifier) -> Iterator[ClaimExample]:
    random, text = Random(facts["lead"]), opening(facts["lead"], 2)
    row = asked(_request(table, facts, random), facts["name"])
    return article_twins(row, text, falsifier.in_article(facts, text, random), random)
