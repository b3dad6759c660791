import atlas
from pages import Page


def test_users_text_in_the_report_stays_text(world, command, tmp_path):
    attack = '<script>alert(1)</script><img src="x" onerror="y">{{ 7 * 7 }}'
    rows = [
        {
            "question": attack + str(n),
            "answers": [attack],
            "response": attack,
            "correct": n % 2 == 0,
        }
        for n in range(6)
    ]
    data = atlas.write(tmp_path / "<b onclick=z>.jsonl", rows)
    flags = ("--probe", world.probe, "--skill", "facts", "--report", tmp_path / "report.html")
    command("evaluate", *world.flags, "--data", data, *flags)
    page = Page(tmp_path / "report.html")
    assert page.text.count(attack) == 18
    assert not {"script", "img", "b"} & set(page.tags)


def test_examples_show_the_passage_and_set_apart_what_the_grader_may_have_got_wrong(
    world, command, tmp_path
):
    row = {"context": "A passage on capitals.", "answers": ["Oslo Fjord City"]}
    replies = ("It is Oslo Fjord City.", "It is Lima.", "It is Fjord Harbour.")
    rows = [row | {"question": f"Capital {n}?", "response": text} for n, text in enumerate(replies)]
    flags = ("--probe", world.probe, "--skill", "facts", "--report", tmp_path / "report.html")
    command("evaluate", *world.flags, "--data", atlas.write(tmp_path / "rows.jsonl", rows), *flags)
    sure, unsure = Page(tmp_path / "report.html").text.split("The grader may be what is wrong")
    assert ("Lima" in sure, "Harbour" in sure, "Harbour" in unsure) == (True, False, True)
    assert "A passage on capitals." in unsure
    assert "Oslo Fjord City" in unsure
