"""What a writer of replies is to a job: our engine, an upstream, or text that exists already."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from app.scoring.claims import Sentence
from app.scoring.earlier_turns import EarlierTurns
from app.scoring.verdict import Verdict
from app.scoring.verifying import Grounded
from app.text.sources import Message
from app.text.turn import Turn

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]


@dataclass(frozen=True)
class RatedToken:
    spelt: bytes
    start: int  # In the reply's text, like `end`.
    end: int
    logprob: float
    top: tuple[tuple[bytes, float], ...]
    answer_probability: float | None


@dataclass(frozen=True)
class Extra:
    """An upstream's fields that we do not know, from one chunk of a choice."""

    choice: Mapping[str, Any] = field(default_factory=dict)
    message: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, extras: Iterable["Extra"]) -> "Extra":
        """Return those of several chunks as one. A message's texts go on, as its content does."""
        choice: dict[str, Any] = {}
        message: dict[str, Any] = {}
        for each in extras:
            choice, message = merged(choice, each.choice), merged(message, each.message, str)
        return cls(choice, message)


@dataclass(frozen=True)
class Probed:
    """What the probe has made of a reply so far. Offsets are into the content."""

    sentences: tuple[Sentence, ...] = ()
    verdict: Verdict | None = None  # At the end, like `certified`.
    certified: float | None = None  # The threshold for `max_error_rate`, if there is one.
    is_json: bool = False
    defers: bool = False  # The basis is `sources`, so a verifier decides.


@dataclass(frozen=True)
class Written:
    """A reply as far as it has come. Until `finish_reason` is set, its fields only grow."""

    turn: Turn = field(default_factory=Turn)
    tokens: tuple[RatedToken, ...] = ()
    text: str = ""  # As the model wrote it. `turn.start` is the content's place in it.
    scored_from: int | None = 0  # In `text`: where its reasoning ends. None: it has not ended.
    finish_reason: FinishReason | None = None
    interrupted: bool = False  # It was ended in the middle.
    ends_within_token: bool = False  # A stop string took part of the last token.
    refuses: bool = False  # The content came in the field `refusal`.
    extras: tuple[Extra, ...] = ()
    probed: Probed | None = None  # None: no probe reads it.
    unasked: Probed | None = None  # The same without the request's `skill` and `basis`.


@dataclass
class Meter:
    """What one request to a model has cost so far. Times are on the monotonic clock."""

    prompt: int = 0
    cached: int = 0
    generated: int = 0
    reasoning: int = 0
    shares_prompt: bool = False  # With an earlier request of the job, which is billed for it.
    first_token_at: float = 0.0
    last_token_at: float = 0.0


class Generation:
    """One reply as it is written. Its writer may set the fields from any thread, then `wake`."""

    def __init__(self, grounded: Grounded | None, written: Written | None = None) -> None:
        self.grounded = grounded  # What it answers, as the verifier sees that. None: none does.
        self.earlier_turns: EarlierTurns | None = None  # As the probe sees them.
        self.written = written or Written()
        self.error: BaseException | None = None
        self.wake: Callable[[], None] = lambda: None


class Writer(ABC):
    """Writes the replies of one request."""

    def __init__(self, settings: Mapping[str, Any] | None = None) -> None:
        self.settings = settings or {}  # Of decoding, as OpenTelemetry names them.
        self.meters: list[Meter] = []
        self.passed: dict[str, Any] = {}  # An upstream's own fields at the top of its response.
        self.reported: dict[str, Any] = {}  # Its `usage`, summed over the requests.

    @abstractmethod
    async def start(self, *, live: bool) -> list[list[Generation]]:
        """Return each choice's candidates, once the request is taken. It may be refused.

        If `live`, a generation wakes as it grows, and else only at its end.
        """

    async def again(self, feedback: Sequence[Message]) -> list[Generation]:
        """Return new candidates for one choice, written after these further turns."""
        raise NotImplementedError

    @abstractmethod
    def cancel(self) -> None:
        """End whatever is still being written."""


def merged(first: Any, second: Any, *adding: type) -> Any:
    """Return two JSON values as one. Lists and values of these types add up, and others replace."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {name: merged(first.get(name), own, *adding) for name, own in second.items()}
    for kinds in ((list,), adding):
        if type(first) in kinds and type(second) in kinds:
            return first + second
    return second
