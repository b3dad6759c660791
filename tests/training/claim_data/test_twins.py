from collections import defaultdict
from random import Random

from training.claim_data.subjects import (
    BUNDLED_TABLES,
    bundled_examples,
    description,
    read_tables,
)
from training.claim_data.twins import Falsifier, article_twins
from training.row import Row
from training.settings import Selection


def row(**columns):
    return defaultdict(lambda: None, columns)


MOSS = row(
    name="Irene Moss",
    birth_year=1901,
    occupation="novelist",
    lead="Irene Moss (born March 4, 1901) was a novelist. She lived in Leeds with three cats.",
)
LIND = row(name="Petra Lind", occupation="chemist", lead="Petra Lind was a chemist in Malmö.")


def marked(example, verdict):
    reply = example.row.response
    return [reply[m.start : m.end] for m in example.row.marks[1:] if m.verdict == verdict]


def test_a_twin_changes_one_detail_of_each_sentence_and_never_the_subject():
    falsifier, text, changed = Falsifier([MOSS, LIND]), MOSS["lead"], set()
    for seed in range(40):
        changes = falsifier.in_article(MOSS, text, Random(seed))
        assert [text.count(". ", 0, start) for (start, _), _ in changes] == [0, 1]
        assert all(false not in text for _, false in changes)
        changed |= {text[start:end] for (start, end), _ in changes}
    assert changed == {"March 4", "1901", "novelist", "Leeds", "three"}


def test_each_detail_is_true_in_one_copy_and_false_in_the_other():
    text = MOSS["lead"]
    changes = [
        ((text.index(a), text.index(a) + len(a)), b)
        for a, b in [("novelist", "chemist"), ("Leeds", "Malmö")]
    ]
    one, other = article_twins(Row("Who?"), text, changes, Random(1))
    assert sorted(marked(one, "right") + marked(other, "right")) == ["Leeds", "novelist"]
    assert sorted(marked(one, "wrong") + marked(other, "wrong")) == ["Malmö", "chemist"]


def test_what_the_model_said_rightly_is_reworded_beside_a_twin():
    example = description("people", MOSS, Falsifier([MOSS, LIND]))
    true, twin = example.sequels("Irene Moss was born in 1901. She wrote.")
    (false,) = marked(twin, "wrong")
    assert marked(true, "right") == ["1901"] != [false]
    assert true.row.response.replace("1901", false) == twin.row.response
    assert "was born in" not in true.row.response


def test_the_usual_share_of_the_material_describes_every_bundled_subject():
    tables = read_tables(BUNDLED_TABLES, "train")
    described = {e.row.group for e in bundled_examples(Selection.material) if e.source in tables}
    assert described == {facts["name"] for table in tables.values() for facts in table}
