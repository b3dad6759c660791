import json

import pytest
import typer
from typer.testing import CliRunner

from app.errors import UserError
from training.commands.grade import grade

CAPITAL = {"question": "What is the capital of Australia?", "answers": ["Canberra"]}


@pytest.fixture
def run(tmp_path):
    cli = typer.Typer()
    cli.command()(grade)

    def run(content, *options, **environment):
        is_csv = isinstance(content, str)
        file = tmp_path / ("replies.csv" if is_csv else "replies.jsonl")
        file.write_text(content if is_csv else "\n".join(map(json.dumps, content)), "utf-8")
        result = CliRunner().invoke(
            cli, [str(file), *options], env=environment, catch_exceptions=False
        )
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


def test_the_same_rows_come_out_in_order_with_our_verdict(run):
    rows = [
        CAPITAL | {"response": "Sydney.", "correct": True, "id": 7, "tags": {"é": [None]}},
        CAPITAL | {"response": " Canberra. ", "correct": False},
        CAPITAL | {"response": " Canberra. "},
        CAPITAL | {"response": ""},
    ]
    verdicts = [False, True, True, False]
    assert run(rows) == [row | {"correct": v} for row, v in zip(rows, verdicts, strict=True)]


def test_a_spreadsheets_columns_may_be_named_and_a_blank_reply_is_wrong(run):
    table = "Question,Answer,Said\nLegs of a spider?,8,Eight.\nLegs of an ant?,6,\n"
    rows = run(table, "--response-column", "Said")
    assert [(row["Answer"], row["correct"]) for row in rows] == [("8", True), ("6", False)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([CAPITAL], "has no replies.*--response-column"),
        ([CAPITAL | {"response": "a"}, {"question": "Why?", "response": "b"}], "2: there is no"),
    ],
)
def test_a_file_that_cannot_be_graded_says_why(run, rows, message):
    with pytest.raises(UserError, match=message):
        run(rows)


def test_a_judge_replaces_the_rules(run, mock_judge):
    rows = [CAPITAL | {"response": reply} for reply in ("Canberra", "the right one")]
    options = "--judge-url", mock_judge.url, "--judge-model", "judge"
    graded = run(rows, *options, MISGIVING_JUDGE_API_KEY="key")
    assert [row["correct"] for row in graded] == [False, True]
    assert mock_judge.requests[0][1] == "Bearer key"
