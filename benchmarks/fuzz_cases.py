"""Makes up requests for every route that a server's OpenAPI document names.

Schemathesis draws values that keep to each schema, and values that break it. It is slow, and most
of its bodies are refused at their first field. So a request is the route's own example with a few
drawn fields put in, and then perhaps spoilt at one place.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any
from urllib.parse import quote

import hypothesis
import schemathesis

LARGE = 1_900_000  # Bytes: just within the server's limit.
METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")
NAMING = ("id", "previous_response_id")
ODD_VALUES: list[Any] = [
    *(None, True, 0, -1, 0.5, 2**31, 2**64, -(10**400), 1e308, float("nan")),
    *("", " ", "\x00", "\ud83d", "🦉", "{{ 1 }}", "<|im_end|>", "%s", "a" * 300),
    *("a" + "." * 900, "[" * 500 + "]" * 500),
    *([], [[]], [None], [1], {}, {"": {}}, {"type": []}, {"$ref": "#"}),
]
_SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
_FUNCTION = {"name": "f", "parameters": _SCHEMA}
_FORMAT = {"type": "json_schema", "name": "a", "schema": _SCHEMA}
_ASKED = {"role": "user", "content": "Where?"}
_CALLED = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}
_CALL_ITEM = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}
MEANINGFUL: dict[str, list[Any]] = {  # What a type does not suggest, for a route with the field.
    "messages": [
        [_ASKED, {"role": "assistant", "content": "It is"}],
        [_ASKED, _CALLED, {"role": "tool", "content": "Oslo"}],
    ],
    "input": [[_ASKED, _CALL_ITEM, {"type": "function_call_output", "output": "Oslo"}]],
    "tools": [[{"type": "function", "function": _FUNCTION}], [{"type": "function", **_FUNCTION}]],
    "response_format": [{"type": "json_schema", "json_schema": _FORMAT}, {"type": "json_object"}],
    "text": [{"format": _FORMAT}],
    "sources": [["It is Oslo. It was built in 1912."]],
    "correctness": [
        {"min_claim_probability": 0.5},
        {"min_claim_probability": 0.5, "doubtful": "mark", "candidates": 2},
        {"min_probability": 0.5, "unscored": "abstain_unchecked"},
        {"basis": "sources"},
    ],
}


@dataclass(frozen=True)
class Case:
    route: str
    method: str
    path: str
    body: bytes = b""


@dataclass
class Route:
    method: str
    template: str
    paths: list[str] = field(default_factory=list)
    example: dict[str, Any] | None = None
    values: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))  # By field.
    streams: bool = False

    @property
    def name(self) -> str:
        return f"{self.method} {self.template}"

    def valid_stream(self) -> Case:
        body = json.dumps({**(self.example or {}), "stream": True}).encode()
        return Case(self.name, self.method, self.template, body)

    def fuzzed(self, chance: Random, name: str) -> Case:
        """`name` is that of a real response or of the model, which no schema could know."""
        method = chance.choice(METHODS) if chance.random() < 0.02 else self.method
        if self.example is None:
            named = re.sub(r"{\w+}", name, self.template)
            return Case(self.name, method, chance.choice((named, chance.choice(self.paths))))
        body = dict(self.example)
        for key in chance.choices(list(self.values), k=chance.randint(1, 5)):
            body[key] = chance.choice(self.values[key])
        body |= {key: name for key in body if key in NAMING and chance.random() < 0.8}
        return Case(self.name, method, self.template, _spoilt(body, chance))


def routes(document: dict[str, Any], seed: int, draws: int) -> list[Route]:
    """`draws` cases of each kind, valid and not, give a route its values."""
    schema = schemathesis.openapi.from_dict(document)
    found = []
    for template, operations in document["paths"].items():
        for method, described in operations.items():
            route = Route(method.upper(), template)
            if body := described.get("requestBody"):
                name = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                model = document["components"]["schemas"][name]
                route.example, route.streams = model["examples"][0], "stream" in model["properties"]
                for key in model["properties"]:
                    route.values[key] += [None, *MEANINGFUL.get(key, []) * (1 + draws // 10)]
            for case in _drawn(schema[template][method], seed, draws):
                route.paths.append(quote(case.formatted_path, "/%", errors="replace"))
                for key, value in case.body.items() if isinstance(case.body, dict) else ():
                    if key in route.values:
                        route.values[key].append(value)
            found.append(route)
    files = ["chat.js", *(quote(str(odd), errors="replace") for odd in ODD_VALUES)]
    return [*found, Route("GET", "/", ["/", *(f"/playground/{name}" for name in files)])]


def _drawn(operation: Any, seed: int, draws: int) -> list[Any]:
    cases: list[Any] = []

    def keep(case: Any) -> None:
        cases.append(case)

    once: Any = hypothesis.settings(
        max_examples=draws,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    for mode in schemathesis.GenerationMode:
        given: Any = hypothesis.given(operation.as_strategy(generation_mode=mode))
        draw = hypothesis.seed(seed)(once(given(keep)))
        with suppress(hypothesis.errors.Unsatisfiable):  # It takes nothing that could be wrong.
            draw()
    return cases


def _spoilt(body: Any, chance: Random) -> bytes:
    luck, place = chance.random(), chance.choice(list(_places(body)))
    if luck < 0.001:
        body = _changed(body, place, _inflated)
    elif luck < 0.4:
        body = _changed(body, place, lambda _: chance.choice(ODD_VALUES))
    encoded = json.dumps(body, separators=(",", ":")).encode()
    if luck > 0.95:
        at = chance.randrange(len(encoded))
        return encoded[:at] + chance.randbytes(1) + encoded[at + chance.choice((0, 1, LARGE)) :]
    return encoded


def _inflated(value: Any) -> Any:
    """Long lists come in two kinds: within their own limit, and far beyond it."""
    unit = value if value and isinstance(value, str | list) else [value]
    times = LARGE // len(json.dumps(unit))
    return unit * (min(times, 1000) if isinstance(unit, list) and times % 2 else times)


def _places(value: Any) -> Iterator[tuple[Any, ...]]:
    yield ()
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ((key, *rest) for rest in _places(inner))


def _changed(value: Any, place: Sequence[Any], change: Any) -> Any:
    if not place:
        return change(value)
    copy = value.copy()
    copy[place[0]] = _changed(value[place[0]], place[1:], change)
    return copy
