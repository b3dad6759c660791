"""Sources are cut into statements, whose offsets lead back to them."""

import json
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.verifier.reading.passages import LONGEST_SENTENCE, statements

ROWS = ["plan: Flex, fee: $32;", "plan: Saver, fee: $21;"]
TABLES = {
    "markdown": "| plan | fee |\n|:--|--:|\n| **Flex** | $32 |\n| Saver | $21 |",
    "no outer bars": "plan | fee\n--- | ---\nFlex | $32\nSaver | $21",
    "csv": "plan,fee\nFlex,$32\nSaver,$21\n",
    "from Excel": '\ufeff"plan";"fee"\r\n"Flex";"$32"\r\n"Saver";"$21"\r\n',
    "tabs": "plan\tfee\nFlex\t$32\nSaver\t$21",
    "aligned": "plan    fee\n-----   ---\nFlex    $32\nSaver   $21",
    "psql": " plan  | fee\n-------+-----\n Flex  | $32\n Saver | $21",
    "mysql": "+--+--+\n| plan | fee |\n+--+--+\n| Flex | $32 |\n| Saver | $21 |\n+--+--+",
    "grid": "+--+--+\n| plan | fee |\n+==+==+\n| Flex | $32 |\n+--+--+\n| Saver | $21 |\n+--+--+",
    "box": "┌──┬──┐\n│ plan │ fee │\n├──┼──┤\n│ Flex │ $32 │\n│ Saver │ $21 │\n└──┴──┘",
}


def texts(passage):
    return [each.text for each in statements(passage)]


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_each_cell_stands_beside_its_column_s_name(table):
    first, second = statements(table)
    assert [first.text, second.text] == ROWS
    assert re.findall(r"\w+", table[slice(*second.header)]) == ["plan", "fee"]
    assert re.findall(r"\w+", table[second.start : second.end]) == ["Saver", "21"]


@pytest.mark.parametrize("name", ["markdown", "psql", "mysql", "grid"])
def test_a_second_table_has_its_own_names(name):
    other = TABLES[name].replace("fee", "age")
    assert texts(f"{TABLES[name]}\n\n{other}") == ROWS + [r.replace("fee", "age") for r in ROWS]


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("|a|b|c|\n|-|-|--|\n|1|2|\n|4|5|6|", ["a: 1, b: 2;", "a: 4, b: 5, c: 6;"]),
        ("|a|b|\n|--|--|\n|x \\| y|1<br>2|\n|4|5|", ["a: x | y, b: 1 2;", "a: 4, b: 5;"]),
        ('a,b\n1,"x,\ny"\n4,5', ["a: 1, b: x, y;", "a: 4, b: 5;"]),
        ("a\tb\tc\n1\t\t\n\t5\t6", ["a: 1;", "b: 5, c: 6;"]),
        ("\tb\tc\n1\t2\t3", ["1, b: 2, c: 3;"]),
    ],
)
def test_an_odd_row_shifts_no_cell_and_becomes_no_header(table, rows):
    assert texts(table) == rows


@pytest.mark.parametrize("above", ["```csv", "The query gave", "sep=,", "Report,\n,", "Fees,"])
def test_a_line_above_a_table_is_no_part_of_its_header(above):
    assert texts(f"{above}\n{TABLES['csv']}")[-2:] == ROWS


def test_a_space_that_does_not_break_still_ends_a_sentence():
    assert texts("It is open.\xa0It costs\xa0$4.") == ["It is open.", "It costs $4."]


def test_lines_of_prose_with_as_many_commas_are_no_table():
    lines = ["Monday, 9 to 5", "Tuesday, 9 to 6"]
    assert texts("\n".join(lines)) == lines


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_wrapped_sentence_is_one_statement(ending):
    lines = ["The reservoir was drained so that we could replace the", "gate. It cost", "a lot."]
    passage = ending.join(lines)
    first, second = statements(passage)
    assert first.text == f"{lines[0]} gate."
    assert passage[second.start : second.end] == f"It cost{ending}a lot."


def test_a_statement_stands_under_its_heading_or_its_list_s_lead_in():
    passage = (
        "# Refunds\nSee [this](https://a.example/b).\n\nNot covered:\n- Skis\n- Cash\n\nAsk us."
    )
    assert [(each.text, each.heading) for each in statements(passage)] == [
        ("Refunds", ""),
        ("See [this].", "Refunds"),
        ("Not covered:", "Refunds"),
        ("Skis", "Not covered:"),
        ("Cash", "Not covered:"),
        ("Ask us.", "Refunds"),
    ]


def test_text_with_no_full_stop_is_cut_at_spaces_and_nothing_is_lost():
    found = texts(passage := " ".join(f"word{n}" for n in range(500)))
    assert " ".join(found) == passage
    assert max(map(len, found)) <= LONGEST_SENTENCE


BOOKING = {"bookingId": "B-7", "price": "£12", "is_paid": False, "refund": None}
BOOKING_READ = "booking Id: B-7, price: £12, is paid: no, refund: not given;"


@pytest.mark.parametrize(
    "written",
    [
        json.dumps(BOOKING),
        json.dumps(BOOKING, indent=2),
        "\ufeff" + json.dumps(BOOKING),
        repr(BOOKING),
        json.dumps([BOOKING]),
        json.dumps({"result": json.dumps(BOOKING)}),
        json.dumps(json.dumps(BOOKING)),
        json.dumps(BOOKING)[:-1],
        f"Result: {json.dumps(BOOKING)}",
        f"```json\n{json.dumps(BOOKING)}\n```",
    ],
)
def test_each_value_of_json_stands_beside_its_name(written):
    assert BOOKING_READ in texts(written)


def test_each_record_of_a_long_list_is_quoted_whole_under_its_path():
    records = [{"id": f"R-{n}", "seats": n} for n in range(40)]
    passage = json.dumps({"data": {"rooms": records}})
    found = statements(passage)
    assert [json.loads(passage[each.start : each.end]) for each in found] == records
    assert {each.heading for each in found} == {"data / rooms"}


def test_a_long_string_of_json_is_read_as_prose_with_offsets():
    sentences = [f"Rule {n} holds on weekdays." for n in range(20)]
    passage = json.dumps({"text": " ".join(sentences)})
    assert [passage[each.start : each.end] for each in statements(passage)] == sentences


PIECES = [
    *("Word", "it is.", "12", " ", "  ", "\n", "\r\n", "\t", "|", ",", ";", ":", "---", "# ", "- "),
    *(
        "1. ",
        "~~",
        "`",
        '"',
        "'",
        "\\",
        "{",
        "}",
        "[",
        "]",
        '{"a": ',
        "é😀",
        "&amp;",
        "<!--",
        "-->",
    ),
    *(
        f"<{end}{name}>"
        for name in ["p", "li", "ol", "table", "tr", "td", "th", "sup", "del", "h1"]
        for end in ("", "/")
    ),
    *("<br>", "<div hidden>", "<td rowspan=2 colspan=2>", "<script>"),
]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_is_read_and_each_offset_lies_in_it(passage):
    for each in statements(passage):
        for start, end in filter(None, [(each.start, each.end), each.header]):
            assert 0 <= start < end <= len(passage)


def work(passage):
    """Return how many calls reading it takes, and how many characters come of it."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        found = statements(passage)
    finally:
        sys.setprofile(None)
    return calls + sum(len(each.text) + len(each.heading) for each in found)


@pytest.mark.parametrize(
    ("opening", "repeated"),
    [
        ("", "It costs $4. "),
        ("", "a line that is wrapped\n"),
        ("", "1. Step\n"),
        ("", "--|--\n"),
        ("a,b\n", '1,"2\n'),
        ("|a|b|\n", "|1|2|\n"),
        ("[", '{"a": 1}, '),
        ("", '{"a": '),
        ("", '{"a": 1}\n'),
        ("", "<div>x"),
        ("", "<sup>x"),
        ("", "<!-- x"),
        ("<table>", "<tr><td rowspan=0 colspan=9>x"),
        ("", "<table><tr><td>x<td>"),
        ("<ol>", "<li>x"),
    ],
)
def test_work_grows_no_faster_than_the_source(opening, repeated):
    assert work(opening + repeated * 600) <= 3.6 * work(opening + repeated * 200)


def test_a_paragraph_in_lower_case_is_no_part_of_the_one_before_unless_that_is_unfinished():
    def texts(passage):
        return [each.text for each in statements(passage)]

    assert texts("It is closed.\n\nwhy is it closed?") == ["It is closed.", "why is it closed?"]
    assert texts("It is closed\n\nin winter.") == ["It is closed in winter."]
