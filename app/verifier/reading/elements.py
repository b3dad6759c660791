"""Finds the HTML elements in a passage, which may as well be prose or Markdown.

An HTML parser would give no offsets for evidence, and would take "x <y and z> 3" for a tag.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

Span = tuple[int, int]

DEEPEST = 64  # Elements that are nested deeper are read as if they were empty.

_ATTRIBUTE = re.compile(r"""\s++([\w:.@-]++)(?:\s*+=\s*+("[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?""")
_MARKUP = re.compile(
    r"`[^`\n]{1,200}+`"  # Code, in which a tag is text.
    r"|(?P<struck>(?<!~)~~(?=[^\s~])(?>(?:[^~\n]|\n(?!\r?\n)){1,2000})(?<=\S)~~)"
    r"|<(?P<comment>!--)|<(?P<doctype>!(?i:doctype))[^<>]*+>"
    rf"|<(?P<closes>/)?(?P<name>[a-zA-Z][\w-]*+)(?P<attributes>(?:{_ATTRIBUTE.pattern})*+)\s*+/?>"
)
_SWITCHES = {"hidden", "reversed", "open", "disabled", "checked", "selected", "defer", "async"}
_VOID = {"br", "hr", "img", "input", "link", "meta", "col", "wbr"}
_UNREAD_UNTIL = {"!--": "-->", "script": r"</script\s*>", "style": r"</style\s*>"}
# The elements whose end tags may be left out before each of these.
_ENDS = {
    "li": {"li", "p"},
    **{name: {"dt", "dd", "p"} for name in ("dt", "dd")},
    **{name: {"td", "th", "p"} for name in ("td", "th")},
    "tr": {"tr", "td", "th", "p"},
    **{name: {"thead", "tbody", "tr", "td", "th", "p"} for name in ("tbody", "tfoot")},
    **{name: {"p"} for name in ("p", "div", "ul", "ol", "table", "h1", "h2", "h3", "h4")},
}


@dataclass
class Element:
    name: str
    start: int  # Of its start tag.
    end: int  # Of its end tag.
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element | Span"] = field(default_factory=list)
    closed: bool = False  # It ends before the passage does. Else it may only be mentioned.

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "")

    def number(self, attribute: str, default: int) -> int:
        found = re.match(r"\s*(-?[0-9]{1,9})", self.get(attribute))
        return int(found[1]) if found else default

    def elements(self, *names: str) -> list["Element"]:
        """Return its children that have one of these names, or any name if none is given."""
        own = (each for each in self.children if isinstance(each, Element))
        return [each for each in own if each.name in names or not names]

    def descendants(self) -> Iterator["Element"]:
        waiting = self.elements()
        while waiting:
            yield (element := waiting.pop())
            waiting += element.elements()


def parse(passage: str) -> Element:
    """Return an element that holds the passage. Markdown's `~~` becomes an empty `del`."""
    stack = [Element("", 0, len(passage))]
    at = taken = 0
    never_ended: set[str] = set()
    while found := _MARKUP.search(passage, at):
        start, at = found.span()
        name = (found["name"] or found["comment"] or found["doctype"] or "").lower()
        pairs = _ATTRIBUTE.findall(found["attributes"] or "")
        attributes = {key.lower(): value.strip("\"'") for key, value in pairs}
        is_prose = not (any(value for _, value in pairs) or attributes.keys() <= _SWITCHES)
        if is_prose or not (name or found["struck"]):
            continue
        element = Element(name or "del", start, at, attributes)
        if name in _UNREAD_UNTIL and name not in never_ended and not found["closes"]:
            if ending := re.compile(_UNREAD_UNTIL[name], re.IGNORECASE).search(passage, at):
                element.children, element.closed = [(at, ending.start())], True
                at = element.end = ending.end()
            else:
                never_ended.add(name)
        element.closed |= name in ("", "!doctype", *_VOID) or found[0].endswith("/>")
        stack[-1].children += [(taken, start)] if taken < start else []
        taken = at
        if found["closes"]:
            _close(stack, name, start, at)
        else:
            _open(stack, element)
    stack[-1].children += [(taken, len(passage))] if taken < len(passage) else []
    for unclosed in stack:
        unclosed.end = len(passage)
    return stack[0]


def _open(stack: list[Element], element: Element) -> None:
    while stack[-1].name in _ENDS.get(element.name, ()):
        stack[-1].end, stack.pop().closed = element.start, True
    stack[-1].children.append(element)
    if not element.closed and len(stack) <= DEEPEST:
        stack.append(element)


def _close(stack: list[Element], name: str, start: int, end: int) -> None:
    """An end tag alone, as in a page that was cut into passages, still parts the text."""
    if all(each.name != name for each in stack):
        stack[-1].children.append(Element(name, start, end, closed=True))
        return
    while (inner := stack.pop()).name != name:
        inner.end, inner.closed = start, any(inner.name in own for own in _ENDS.values())
    inner.end, inner.closed = end, True
