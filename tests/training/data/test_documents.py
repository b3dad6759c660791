"""A folder of documents gives the same prose, whatever their formats."""

import pytest

from app.errors import UserError
from training.data import documents
from training.data.documents import read_documents

WRAPPED = ["The ferry was built in 1931 at Korsvik, and it has crossed the", "Sound ever since."]
PROSE = f"""\
The ferry

{" ".join(WRAPPED)}

- Dogs travel free
- Bicycles cost 2 euros

Plan | Price
Basic | $29"""
FORMS = {
    "a.txt": PROSE.replace("the Sound", "the\nSound").replace("\n", "\r\n").encode("utf-16"),
    "a.md": f"""\
---
title: Ferry
---
# The *ferry*
{WRAPPED[0]}
[Sound](sound.md) ever since.<!-- To do. -->

* Dogs travel free

* Bicycles cost `2` euros

| Plan | Price |
|---|---|
| Basic | $29 |
""".encode(),
    "a.HTML": f"""\
<title>Ferry</title><script>go()</script><header>Log in</header><nav><a>Home</a></nav>
<h1>The <i>ferry</i></h1><p>{WRAPPED[0]}
   Sound&nbsp;ever since.<ul><li>Dogs travel free<li><p>Bicycles cost 2 euros</p></ul>
<table><tr><th>Plan</th><th>Price</th></tr> <tr> <td>Basic<td>$29</table><footer>Legal</footer>
""".encode(),
}


def pdf(*pages):
    """Each page is a list of (x, y, text)."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page in pages:
        drawn = "".join(f"BT/F 10 Tf {x} {y} Td({text})Tj ET\n" for x, y, text in page)
        objects.append(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}endstream")
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n".encode()


FORMS["a.pdf"] = pdf(
    [(50, 700, "The ferry"), (50, 670, WRAPPED[0]), (50, 658, WRAPPED[1]), (50, 30, "Page 1")],
    [
        *((50, 700, "- Dogs travel free"), (50, 688, "- Bicycles cost 2 euros")),
        *((50, 650, "Plan"), (200, 650, "Price"), (50, 630, "Basic"), (200, 630, "$29")),
        (50, 30, "Page 2"),
    ],
)


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_prose(tmp_path, name):
    (tmp_path / "help").mkdir()
    (tmp_path / "help" / name).write_bytes(FORMS[name])
    assert read_documents(tmp_path) == [documents.Document(f"help/{name}", PROSE)]


def test_a_pdf_s_sentence_is_whole_across_a_hyphen_and_a_page(tmp_path):
    first = [(50, 112, "The ferry has crossed the sound every single morn-"), (50, 100, "ing in")]
    (tmp_path / "a.pdf").write_bytes(pdf(first, [(50, 700, "all weathers.")]))
    [document] = read_documents(tmp_path)
    assert document.text == "The ferry has crossed the sound every single morning in all weathers."


def test_a_warning_names_each_file_that_is_left_out(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(documents, "MAX_TEXT_BYTES", 10)
    files = {"a.txt": b"Kept.", "b.docx": b"", "c.pdf": pdf([]), "d.pdf": b"?", "e.md": b"a" * 11}
    for name, content in (files | {".hidden.txt": b"No."}).items():
        (tmp_path / name).write_bytes(content)
    assert [document.name for document in read_documents(tmp_path)] == ["a.txt"]
    causes = ["only Markdown", "no text", "damaged", "over the limit"]
    warnings = capsys.readouterr().err.splitlines()
    for name, cause, warning in zip(list(files)[1:], causes, warnings, strict=True):
        assert name in warning and cause in warning


def test_a_folder_that_gives_nothing_or_too_much_is_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="has no Markdown, text, HTML or PDF file"):
        read_documents(tmp_path)
    (tmp_path / "a.txt").write_text("Some text.")
    with pytest.raises(UserError, match="is not a folder"):
        read_documents(tmp_path / "a.txt")
    for limit, unit in (("MAX_CHARACTERS", "characters"), ("MAX_FILES", "files")):
        monkeypatch.setattr(documents, limit, 0)
        with pytest.raises(UserError, match=f"more than 0 {unit}"):
            read_documents(tmp_path)
