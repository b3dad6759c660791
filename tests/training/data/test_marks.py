"""What a row may hold besides a question and its answers."""

import gzip
import json
from pathlib import Path

import pytest

from training.data.sources import load

SHARED = Path(__file__).parents[4] / "shared/data"
REPLY = "🚢 It sails at six. It is free. It is free."
WHOLE = (0, len(REPLY), "right")
SIX = (14, 17, "wrong")


def marks(outcome):
    return [[tuple(mark.values()) for mark in row.get("marks", ())] for row in outcome.rows]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"spans": []}, [WHOLE]),
        ({"spans": None}, []),
        ({"spans": [{"start": 14, "end": 17}]}, [WHOLE, SIX]),
        ({"spans": [[14, 17]]}, [WHOLE, SIX]),
        ({"spans": "six"}, [WHOLE, SIX]),
        ({"spans": [{"text": "six", "start": 17, "end": 20}]}, [WHOLE, SIX]),
        ({"spans": ["six"], "other_spans": ["at six"]}, [WHOLE, (11, 17, "unknown"), SIX]),
        (
            {"sentences": [{"text": "It is free.", "correct": c} for c in (False, None)]},
            [(19, 30, "wrong"), (31, 42, "no_claim")],
        ),
        ({"marks": [{"start": 0, "end": 1, "verdict": "refusal"}]}, [(0, 1, "refusal")]),
        ({"marks": 2, "sentences": ["A passage."], "span": "six"}, []),
    ],
)
def test_columns_give_marks_that_load_back_as_they_are_printed(data, columns, expected):
    outcome = data("a.jsonl", [{"question": "When?", "response": REPLY} | columns])
    assert marks(outcome) == [expected]
    assert data("b.jsonl", outcome.out).rows == outcome.rows


def test_a_sheet_gives_spans_as_they_are_typed(data):
    cells = ["six", "[]", "", "six|sails", "['six']", "[14, 17]"]
    table = "question;response;Mistakes\n" + "".join(f"When?;{REPLY};{cell}\n" for cell in cells)
    outcome = data("a.csv", table, "--spans-column", "mistakes", "--list-separator", "|")
    six = [WHOLE, SIX]
    assert marks(outcome) == [six, [WHOLE], [], [*six, (5, 10, "wrong")], six, six]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"spans": ["seven"]}, "'seven' is not in the response"),
        ({"spans": ["free"]}, "'free' is in the response more than once"),
        ({"spans": [{"start": 40, "end": 50}]}, "within the response's 42 characters"),
        ({"marks": [{"text": "six", "verdict": "bad"}]}, "'bad' is none of right, wrong"),
    ],
)
def test_a_span_that_cannot_be_placed_is_refused_with_its_row(data, columns, message):
    refusal = data("a.jsonl", [{"question": "When?", "response": REPLY} | columns]).refusal
    assert "a.jsonl, line 1, column" in refusal and message in refusal


@pytest.mark.parametrize(
    ("column", "cells"),
    [("answerable", "no yes"), ("is_impossible", "TRUE FALSE"), ("Has answer?", "0 1")],
)
def test_a_row_may_say_that_it_has_no_answer(data, column, cells):
    none, some = cells.split()
    outcome = data("a.csv", f"question,answer,{column}\nA?,,{none}\nB?,b,{some}\nC?,,\n")
    assert [row.get("unanswerable") for row in outcome.rows] == [True, None, None]
    assert "row 4: there is no answer" in outcome.err
    assert data("b.jsonl", outcome.out).rows == outcome.rows


def test_writer_group_and_reference_text_come_from_their_own_columns_alone(data):
    table = "question,response,model,Writer,group,Reference text,reference\nA?,B.,m,w,7,Long.,b\n"
    row = {"question": "A?", "answers": ["b"], "response": "B."}
    extras = {"writer": "w", "group": "7", "reference_text": "Long."}
    assert data("a.csv", table).rows == data("a.jsonl", [row | extras]).rows == [row | extras]
    assert data("a.jsonl", [row | {"model": "m"}]).rows == [row]


@pytest.mark.parametrize("asked", [{}, {"question": "When?"}])
def test_a_prompt_that_holds_its_passage_is_the_whole_turn(data, asked):
    context = "{'opens': 'noon'}"
    prompt = f"When?\nUse this: {context}"
    outcome = data("a.jsonl", [asked | {"prompt": prompt, "context": context, "response": "Six."}])
    [row] = outcome.rows
    assert (row["messages"], row["context"]) == ([{"role": "user", "content": prompt}], context)
    assert row["question"] == asked.get("question", prompt)
    assert data("b.jsonl", outcome.out).rows == [row]


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared/data")
def test_the_public_claims_and_questions_load_as_they_are(capsys):
    for path in [*SHARED.glob("claims/*.test.*"), *SHARED.glob("questions/*")]:
        given = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        for fields, row in zip(given, load(str(path)).rows, strict=True):
            assert (row.writer, row.group) == (fields.get("writer"), fields.get("group"))
            assert row.unanswerable == (fields.get("answerable") is False)
            if "prompt" in fields:
                assert row.messages == ({"role": "user", "content": fields["prompt"]},)
                assert (row.context or "") == (fields["context"] or "").strip()
                assert row.response == fields["response"] and row.marks
