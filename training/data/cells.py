"""One cell's value as text, a list, a passage or a verdict. Nothing in a cell is ever run."""

import ast
import json
import re
import unicodedata
import warnings
from decimal import Decimal
from typing import Any

from training.data.entry import MAX_CELL_CHARACTERS, is_blank, quote

_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[“”][^”]*+”|[‘’](?:[^’]|’(?=\w))*+’)"""
_BARE = r"""[^\s,'"“”‘’\[\]{}][^,\[\]{}]*+"""
_ITEM = re.compile(f"{_QUOTED}|{_BARE}", re.DOTALL)
# A space will do between quoted items: NumPy prints ['a' 'b'], which Python would read as ['ab'].
_AFTER_ITEM = r"""(?:\s*+,\s*+|\s++(?=['"])|\s*+(?=\]))"""
_FLAT_LIST = re.compile(
    rf"\[\s*+(?:(?:{_QUOTED}|{_BARE}){_AFTER_ITEM})*+\]"
    rf"|[({{]\s*(?:{_QUOTED}\s*,\s*)++{_QUOTED}?\s*[)}}]",
    re.DOTALL,
)
_STRUCTURE = re.compile(r"""\[[\s\[]*['"{]|\{\s*['"]""")
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))[.,]00?")  # Not "1.000", which may be a thousand.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # How exports keep Excel from making 7 of 007.
_FINAL_NUMBER = re.compile(r"####\s*(-?\$?[\d,]*\.?\d+(?:/\d+)?)\s*\Z")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# With the words in which Excel saves TRUE and FALSE in other languages.
_RIGHT = "true t yes y 1 correct right pass ok good ✓ ✔ ☑ ✅ 👍 wahr vrai verdadero vero waar"
_WRONG = "false f no n 0 incorrect wrong fail bad x × ✗ ✘ ✖ ❌ 👎 falsch faux falso onwaar"
_VERDICTS = {
    **dict.fromkeys(_RIGHT.split(), True),
    **dict.fromkeys(_WRONG.split(), False),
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
    if not isinstance(value, str) or not _STRUCTURE.match(source := verbatim(value).strip()):
        return value
    try:
        return json.loads(source, strict=False)
    except (ValueError, RecursionError):
        return _literal(source, otherwise=value)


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
    """One passage, or several (as retrieval gives them) with a blank line between each two."""
    value = structure(value)
    if isinstance(value, dict):
        keys = ("title", "text", "content", "page_content", "sentences")
        value = [value[key] for key in keys if key in value] or list(value.values())
    if isinstance(value, list | tuple):
        return "\n\n".join(filter(None, map(passage, value)))
    return text(value)


def is_verdict(value: Any) -> bool:
    return is_blank(value) or _verdict_word(value) in _VERDICTS


def verdict(value: Any) -> bool | None:
    if not is_verdict(value):
        raise CellError(f"{quote(value)} is not a verdict. Use true or false, yes or no, 1 or 0")
    return _VERDICTS.get(_verdict_word(value))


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
    """TriviaQA's {value, aliases}, SQuAD's and ARC's {text}, or choices by their letters."""
    fields = {str(key).lower(): each for key, each in value.items()}
    if known := [fields[key] for key in ("value", "text", "answer", "aliases") if key in fields]:
        return known
    if all(len(key) == 1 for key in fields):
        return [fields[key] for key in sorted(fields)]
    raise CellError(f"expected text or a list, found {quote(value)}")
