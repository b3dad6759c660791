"""One request to the engine, and how to read what comes of it."""

from dataclasses import dataclass, field

from app.engine.interface import Request
from app.scoring.detector import Detector
from app.scoring.earlier_turns import EarlierTurns
from app.scoring.routing import ScoringOptions
from app.scoring.transcript import Given
from app.scoring.verifying import Grounded
from app.text.prompt import Prompt
from probes.context import PromptContext


@dataclass(frozen=True)
class Plan:
    prompt: Prompt
    request: Request
    detector: Detector | None  # The server's, even where the request has turned scoring off.
    scoring_options: ScoringOptions | None  # None: no probe scores the reply.
    prompt_context: PromptContext = field(default_factory=PromptContext)
    grounded: Grounded | None = None  # None: no verifier reads the reply.
    earlier_turns: EarlierTurns | None = None  # None: they state nothing that it could repeat.
    logprobs: bool = False
    given: Given | None = None
    prefill: Request | None = None  # Reads the turn's first words, which end `request`'s prompt.
    other_mode: bool = False  # Of thinking, than the probe was trained in.
    plain: Request | None = None  # Then the probe reads the content after this prompt instead.
