"""What a file's columns and cells mean."""

import json

import pytest

from training.data.sources import load, load_entries

ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital?"}]


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"'


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ('["Oslo", "Christiania"]', ["Oslo", "Christiania"]),
        ("['Oslo', \"O'Neil\"]", ["Oslo", "O'Neil"]),
        ("['Oslo' 'Christiania']", ["Oslo", "Christiania"]),
        ("[Oslo, Christiania]", ["Oslo", "Christiania"]),
        ("('Oslo', 'Christiania')", ["Oslo", "Christiania"]),
        ("[“Oslo”, ‘O’Neil’, ’Bergen’]", ["Oslo", "O’Neil", "Bergen"]),
        ("{'value': 'Oslo', 'aliases': ['Christiania']}", ["Oslo", "Christiania"]),
        ("[O'Neil, Shaq]", ["O'Neil", "Shaq"]),
        ("[9.0]", ["9"]),
        ("['007', '9.0', 'NA']", ["007", "9.0", "NA"]),
        ("3.50", ["3.50"]),
        ("1.000", ["1.000"]),
        ("1,000", ["1,000"]),
        ("null", ["null"]),
        ("Oslo, Norway", ["Oslo, Norway"]),
        ("2 * 600 = 1200\n#### 1,200", ["1200"]),
    ],
)
def test_a_cell_gives_its_answers(data, cell, answers):
    assert data("a.csv", f"question,answer\nWhat?,{quoted(cell)}\n").rows[0]["answers"] == answers


def test_code_in_a_cell_is_never_run(data, tmp_path):
    cell = quoted("['a', open('ran', 'w')]")
    assert "column 'answer'" in data("a.csv", f"question,answer\nWhat?,{cell}\n").refusal
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("mark", "flag"), [("|", "|"), (";", ";"), ("\n", "\\n")])
def test_a_separator_inside_a_cell_is_pointed_out_and_not_assumed(data, mark, flag):
    content = f'question,answer\nWhat?,"Oslo {mark} Christiania"\n'
    assert f"--list-separator '{flag}'" in data("a.csv", content).err
    rows = data("a.csv", content, "--list-separator", flag).rows
    assert rows[0]["answers"] == ["Oslo", "Christiania"]


def test_flags_name_unusual_columns(data):
    content = "Frage,Gold?,Text,Wahl,Bot,OK,answer\nWo?,Oslo,In Oslo.,Oslo|Bern,Bern,no,unread\n"
    parts = ("question", "answer", "context", "choices", "response", "correct")
    names = ("frage", "Gold?", "Text", "Wahl", "Bot", "OK")
    flags = [word for p, n in zip(parts, names, strict=True) for word in (f"--{p}-column", n)]
    assert data("a.csv", content, *flags, "--list-separator", "|").rows == [
        {
            "question": "Wo?",
            "answers": ["Oslo"],
            "context": "In Oslo.",
            "choices": ["Oslo", "Bern"],
            "response": "Bern",
            "correct": False,
        }
    ]


def test_flags_give_positions_where_there_is_no_header(data):
    rows = data("a.csv", "7,Oslo,Where\n", "--question-column", "3", "--answer-column", "2").rows
    assert rows == [{"question": "Where", "answers": ["Oslo"]}]


def test_a_flag_that_names_no_column_lists_the_columns(data):
    refusal = data("a.csv", "question,answer\nA?,b\n", "--answer-column", "gold").refusal
    assert "no column 'gold' (--answer-column). It has 'question', 'answer'" in refusal


def test_answers_in_an_unknown_column_are_pointed_out(data):
    assert "Not used: 'Lösung'" in data("a.csv", "question,Lösung\nA?,b\n").err


@pytest.mark.parametrize(
    "content",
    [
        "question,A,B,answer\nWhere?,Bern,Oslo,B\n",
        "question,Option 1,Option 2,correct\nWhere?,Bern,Oslo,Oslo\n",
        "question,choices,answer\nWhere?,\"['Bern', 'Oslo']\",2\n",
        "Question,Answer,Wrong_Answer\nWhere?,Oslo,Bern\n",
    ],
)
def test_a_quiz_gives_its_choices_and_the_text_of_the_right_one(data, content):
    assert data("a.csv", content).rows == [
        {"question": "Where?", "answers": ["Oslo"], "choices": ["Bern", "Oslo"]}
    ]


def test_positions_that_may_count_from_0_or_1_are_refused(data):
    row = {"question": "Where?", "choices": ["Bern", "Oslo"], "answer": 1}
    assert "count from 0 or from 1" in data("a.jsonl", [row]).refusal


def test_retrieved_passages_become_one_context(data):
    row = {"query": "A?", "answer": "b", "contexts": [{"title": "T", "text": "One."}, "Two."]}
    assert data("a.jsonl", [row]).rows[0]["context"] == "T\n\nOne.\n\nTwo."


@pytest.mark.parametrize(
    "row",
    [
        {"question": "A?", "answers": []},
        {"question": "A?", "answers": [], "response": " As it was written.\n"},
        {"question": "A?", "answers": [], "response": "B.", "correct": False},
        {"question": "Capital?", "answers": ["Oslo"], "messages": ASKED, "response": "Bern"},
    ],
)
def test_what_data_prints_loads_back_as_the_same_row(data, row):
    assert data("a.jsonl", [row]).rows == [row]


def test_a_conversation_s_last_assistant_turn_is_its_response(data):
    parts = [{"type": "text", "text": "Capital?"}]
    turns = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": "Oslo."},
    ]
    row = {"question": "Capital?", "answers": [], "messages": ASKED, "response": "Oslo."}
    assert data("a.jsonl", [{"messages": turns}]).rows == [row]
    assert data("a.csv", f"Messages\n{quoted(json.dumps(turns))}\n").rows == [row]


def test_a_message_column_of_plain_text_holds_questions(data):
    assert data("a.csv", "Message,Reply,Verdict\nCapital?,Oslo,yes\n").rows == [
        {"question": "Capital?", "answers": [], "response": "Oslo", "correct": True}
    ]


def test_an_image_in_a_conversation_is_refused(data):
    turns = [{"role": "user", "content": [{"type": "image_url"}]}]
    assert "only text can be scored" in data("a.jsonl", [{"messages": turns}]).refusal


def verdicts(data, marks):
    lines = "".join(f"A?;B.;{mark}\n" for mark in marks)
    return data("a.csv", f"question;response;correct\n{lines}")


def test_verdicts_are_read_as_people_write_them(data):
    right = ["yes", "Y", "TRUE", "1", "1.0", " Right ", "ok", "✓", "✔️", "✅", "WAHR"]
    wrong = ["No.", "n", "False", "0", "wrong", "X", "✗", "❌", "FAUX"]
    unmarked = ["", " ", "?", "skip"]
    outcome = verdicts(data, right + wrong + unmarked)
    expected = [True] * len(right) + [False] * len(wrong) + [None] * len(unmarked)
    assert [row.get("correct") for row in outcome.rows] == expected
    assert "row 18: x was read as wrong" in outcome.err


def test_unclear_verdicts_are_refused(data):
    assert "row 3, column 'correct': 'partly' is not a" in verdicts(data, ["y", "partly"]).refusal
    assert "every mark is an x" in verdicts(data, ["x", "", "X"]).refusal


def test_entries_keep_the_columns_that_rows_do_not_use(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,Question,Answer\n7,A?,b\n")
    [(values, row)] = load_entries(path)
    assert values == {"id": "7", "Question": "A?", "Answer": "b"}
    assert (row.answers, row.origin) == (("b",), "a.csv, row 2")


def test_worked_solutions_ask_for_longer_replies(tmp_path):
    (path := tmp_path / "a.csv").write_text('question,answer\nA?,"1 + 1\n#### 2"\nB?,3\n')
    source = load(str(path), limit=1)
    assert (source.name, len(source.rows), source.max_tokens) == ("a.csv", 1, 256)
