"""One cell's value as text, a list, a passage or a verdict. Nothing in a cell is ever run."""

import ast
import json
import re
import unicodedata
import warnings
from contextlib import suppress
from decimal import Decimal
from typing import Any

from training.data.entry import MAX_CELL_CHARACTERS, is_blank, quote

# Before Python 3.11.5, a possessive group mishandles a lookahead, and an atomic one does not.
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[“”][^”]*+”|[‘’](?>(?:[^’]|’(?=\w))*)’)"""
_BARE = r"""[^\s,'"“”‘’\[\]{}][^,\[\]{}]*+"""
_ITEM = re.compile(f"{_QUOTED}|{_BARE}", re.DOTALL)
# A space will do between quoted items: NumPy prints ['a' 'b'], which Python would read as ['ab'].
_AFTER_ITEM = r"""(?:\s*+,\s*+|\s++(?=['"])|\s*+(?=\]))"""
_FLAT_LIST = re.compile(
    rf"\[\s*+(?>(?:(?:{_QUOTED}|{_BARE}){_AFTER_ITEM})*)\]"
    rf"|[({{]\s*(?>(?:{_QUOTED}\s*,\s*)+){_QUOTED}?\s*[)}}]",
    re.DOTALL,
)
_STRUCTURE = re.compile(r"""\[[\s\[]*['"{]|\{\s*['"]""")
_QUOTED_LIST = re.compile(r"""[\[(]\s*['"“‘]""")
# What NumPy prints and Python cannot read: no commas between items, and array([...], dtype=object).
_NUMPY = re.compile(rf"""({_QUOTED}|[]}}])(\s+(?=['"{{[]))?|\barray(?=\()|,\s+dtype=[^)]+""")
_ASSERTION = re.compile(r"(?:i?contains|equals|starts-with): *(.+)|i?contains-any: *(.+)")
_TEXT_KEYS = ("value", "text", "content", "page_content", "sentences", "answer", "aliases")
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))[.,]00?")  # Not "1.000", which may be a thousand.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # How exports keep Excel from making 7 of 007.
_FINAL_NUMBER = re.compile(r"####\s*(-?\$?[\d,]*\.?\d+(?:/\d+)?)\s*\Z")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# With the words in which Excel saves TRUE and FALSE in other languages.
_YES = "true t yes y 1 ✓ ✔ ☑ ✅ wahr vrai verdadero vero waar"
_NO = "false f no n 0 falsch faux falso onwaar"
_CROSSES = "x × ✗ ✘ ✖ ❌"
_RIGHT = "correct right pass ok good 👍 factual faithful supported"
_WRONG = "incorrect wrong fail bad 👎 hallucinated hallucination unsupported"
_VERDICTS = {
    **dict.fromkeys(f"{_YES} {_RIGHT}".split(), True),
    **dict.fromkeys(f"{_NO} {_CROSSES} {_WRONG}".split(), False),
    **dict.fromkeys(["?", "skip", "unsure", "n/a"]),
}


class CellError(Exception):
    """What is wrong with a value. Whoever catches it adds the file, the row and the column."""


def verbatim(value: Any) -> str:
    """A single value as text. A number is written as a person would: 1964, not 1964.0."""
    if isinstance(value, str):
        if len(value) > MAX_CELL_CHARACTERS:
            raise CellError(f"longer than {MAX_CELL_CHARACTERS:,} characters, which is the limit")
        if _SURROGATE.search(value):
            raise CellError("holds half of a Unicode character (a lone surrogate)")
        return value
    if is_blank(value):
        return ""
    if isinstance(value, bool | int):
        return str(value).lower()
    if isinstance(value, float):
        return format(Decimal(f"{value:.15g}"), "f")
    raise CellError(f"expected text, found {quote(value)}")


def text(value: Any) -> str:
    return unicodedata.normalize("NFC", verbatim(value).replace("\0", "")).strip()


def structure(value: Any) -> Any:
    """The list or object that a cell spells in JSON or Python notation; else the cell itself."""
    source = verbatim(value).replace("\0", "").strip() if isinstance(value, str) else ""
    if _STRUCTURE.match(source):
        with suppress(ValueError, RecursionError):
            return json.loads(source, strict=False)
    if _QUOTED_LIST.match(source) and _FLAT_LIST.fullmatch(source):
        return [_unquote(token) for token in _ITEM.findall(source[1:-1])]
    if not _STRUCTURE.match(source):
        return value
    return _literal(_NUMPY.sub(lambda m: (m[1] or "") + "," * bool(m[2]), source), value)


def items(value: Any, separator: str | None = None) -> list[str]:
    """A cell's answers or choices, in order. The strings of a real list are never reinterpreted."""
    if isinstance(value, str):
        return _items_of_text(text(value), separator)
    if isinstance(value, dict):
        return items(_listed(value))
    if isinstance(value, list | tuple):
        nested = ([text(each)] if isinstance(each, str) else items(each) for each in value)
        return [item for group in nested for item in group if item]
    return [] if is_blank(value) else [text(value)]


def final_number(value: Any) -> str | None:
    """The 18 of a worked solution that ends in "#### 18"."""
    found = _FINAL_NUMBER.search(value[-100:]) if isinstance(value, str) else None
    return found[1].replace(",", "") if found else None


def passage(value: Any) -> str:
    """Return a cell's passage, or its several passages with blank lines between them."""
    value = structure(value)
    if isinstance(value, dict):
        if not (texts := own_text(value)):
            return "\n".join(f"{key}: {passage(each)}" for key, each in value.items())
        value = [value.get("title"), *texts]
    if isinstance(value, list | tuple):
        return "\n\n".join(filter(None, map(passage, value)))
    return text(value)


def own_text(value: dict[Any, Any]) -> list[Any]:
    """The fields of an object that are its text, as against its ids, scores and offsets."""
    fields = {str(key).lower(): each for key, each in value.items()}
    exact = [fields[key] for key in _TEXT_KEYS if key in fields]
    return exact or [each for key, each in fields.items() if key.endswith(("text", "content"))]


def choices(value: Any, separator: str | None) -> list[str]:
    """Return a cell's choices. A blank one keeps its place, so that letters still match."""
    listed = structure(value)
    if isinstance(listed, dict):
        listed = texts[0] if (texts := own_text(listed)) else _listed(listed)
    if not isinstance(listed, list | tuple):
        return items(listed, separator)
    return [item for each in listed for item in items([each]) or [""]]


def labels(value: Any) -> list[str]:
    """The letters or numbers that choices carry, as in ARC's {text, label}."""
    match structure(value):
        case {"label": list(found)}:
            return items(found)
        case [{"label": _}, *_] as choices:
            return items([each.get("label") for each in choices if isinstance(each, dict)])
    return []


def expected(answer: str) -> list[str] | None:
    """The answers in a test tool's assertion, such as "contains: Lima". None: it is not one."""
    found = _ASSERTION.fullmatch(answer)
    return found and ([found[1]] if found[1] else items(found[2], ","))


def is_verdict(value: Any) -> bool:
    return is_blank(value) or _verdict_word(value) in _VERDICTS


def is_yes_or_no(value: Any) -> bool:
    """Whether a mark takes its sense from its column's name, as "pass" and "wrong" do not."""
    return _verdict_word(value) in f"{_YES} {_NO}".split()


def verdict(value: Any, *, inverted: bool = False) -> bool | None:
    """`inverted`: the column asks whether a reply is wrong. "Wrong" and "pass" keep their sense."""
    if not is_verdict(value):
        raise CellError(f"{quote(value)} is not a verdict. Use true or false, yes or no, 1 or 0")
    word = _verdict_word(value)
    if inverted and word in _CROSSES.split():
        raise CellError(f"{quote(value)} could mean yes or no here. Write one of those")
    return (
        word in _NO.split() if inverted and word in f"{_YES} {_NO}".split() else _VERDICTS.get(word)
    )


def _verdict_word(value: Any) -> str:
    return _whole(str(value).strip().casefold().rstrip(".\ufe0f"))  # U+FE0F: "as an emoji".


def _whole(number: str) -> str:
    found = _WHOLE_NUMBER.fullmatch(number)
    return found[1] if found else number


def _items_of_text(cell: str, separator: str | None) -> list[str]:
    if formula := _TEXT_FORMULA.fullmatch(cell):
        return [formula[1]] if formula[1] else []
    if _FLAT_LIST.fullmatch(cell):
        return [item for token in _ITEM.findall(cell[1:-1]) if (item := _unquote(token))]
    if not isinstance(parsed := structure(cell), str):
        return items(parsed)
    if _STRUCTURE.match(cell):
        raise CellError(f"{quote(cell)} starts like a list, but a quote or bracket is missing")
    if number := final_number(cell):
        return [_whole(number)]
    pieces = cell.split(separator.replace("\\n", "\n")) if separator else [cell]
    return [_whole(piece.strip()) for piece in pieces if piece.strip()]


def _unquote(token: str) -> str:
    if token[0] not in "'\"“”‘’":
        return "" if token.strip() == "null" else _whole(token.strip())
    inner = token[1:-1]
    if "\\" not in inner:
        return text(inner)
    try:
        return text(json.loads(token, strict=False))
    except ValueError:
        return text(_literal(token, otherwise=inner))


def _literal(source: str, otherwise: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # About escapes such as "\d".
        try:
            value = ast.literal_eval(source)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return otherwise
    return sorted(value, key=str) if isinstance(value, set) else value


def _listed(value: dict[Any, Any]) -> list[Any]:
    """An object's own text, or choices by their letters."""
    if texts := own_text(value):
        return texts
    if all(len(str(key)) == 1 for key in value):
        return [value[key] for key in sorted(value, key=lambda key: str(key).lower())]
    raise CellError(f"expected text or a list, found {quote(value)}. A flag can name one field")
