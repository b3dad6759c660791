"""The check at loading: does a runner say of two short texts what the stock model says?

It compares the logits, and the output of every module that a probe can read.
"""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import torch
from transformers import PreTrainedModel

from app.engine.architecture import layer_paths
from app.engine.interface import Checkpoint, Request, TapKind
from app.engine.load_errors import explained
from app.engine.local.runners.eager import PassOutput, Runner
from app.engine.local.runners.taps import capture
from app.engine.local.sequence import Feed, Sequence

_TEXTS = ("The quick brown fox jumps over the lazy dog.", "One, two, three, four, five, six, seven")
_LENGTH = 8
_STEPS = ((0, _LENGTH - 3), (_LENGTH - 3, _LENGTH - 2), (_LENGTH - 2, _LENGTH - 1))
SLOTS = len(_TEXTS) * _LENGTH  # That a runner's KV cache needs for the check.


@dataclass(frozen=True, order=True)
class Disagreement:
    error: float  # Relative.
    where: str

    def __str__(self) -> str:
        return f"differs from transformers by {self.error:.2g} in {self.where}"


class Reference:
    """Take it before any runner changes the model."""

    def __init__(self, checkpoint: Checkpoint, model: PreTrainedModel) -> None:
        self._texts = [tuple(checkpoint.tokenizer.encode(text * 2)[:_LENGTH]) for text in _TEXTS]
        taps = [path for kind in get_args(TapKind) for path in layer_paths(model, kind)]
        ids = torch.tensor(self._texts, device=model.device)[:, :-1]
        rows = torch.arange(ids.numel(), device=model.device)
        with explained(checkpoint.settings), capture(model, taps, rows) as activations:
            logits = model(input_ids=ids).logits
        self._expected = _joined([PassOutput(logits.flatten(0, 1).float(), activations)])

    def compare(self, runner: Runner) -> Disagreement:
        """The worst of the logits, at their worst position, and the taps, each on average."""
        actual, expected = self._read_in_steps(runner), self._expected
        # Not a text's first token: its outputs are what is left when massive activations cancel.
        later = torch.arange(len(actual.logits), device=actual.logits.device) % (_LENGTH - 1) > 0
        # A shift of all a position's logits changes no probability.
        spreads = (actual.logits - expected.logits).std(-1) / expected.logits.std(-1)
        errors = {"the logits": spreads[later].max()}
        for tap, rows in expected.activations.items():
            distances = (actual.activations[tap] - rows).norm(dim=-1)
            errors[tap] = (distances / rows.norm(dim=-1).clamp(min=1e-6))[later].mean()
        return max(Disagreement(float(e.nan_to_num(torch.inf)), at) for at, e in errors.items())

    def _read_in_steps(self, runner: Runner) -> PassOutput:
        """As the engine would: side by side, a chunk and then single tokens."""
        taps = tuple(self._expected.activations)
        outputs: dict[Sequence, list[PassOutput]] = {}
        for index, text in enumerate(self._texts):
            request = Request(text[:1], forced=text[1:], taps=taps, prompt_captures=1)
            sequence = Sequence(request, lambda _: None)
            sequence.slots = np.arange(_LENGTH) + index * _LENGTH
            outputs[sequence] = []
        for start, end in _STEPS:
            feeds = [Feed(sequence, start, sequence.tokens[start:end]) for sequence in outputs]
            for batch in [feeds] if runner.cache else [[feed] for feed in feeds]:
                output = runner.run(batch)
                for index, feed in enumerate(batch):
                    own = slice(index * (end - start), (index + 1) * (end - start))
                    tapped = {tap: rows[own] for tap, rows in output.activations.items()}
                    outputs[feed.sequence].append(PassOutput(output.logits[own], tapped))
        return _joined([output for parts in outputs.values() for output in parts])


def _joined(outputs: list[PassOutput]) -> PassOutput:
    taps = outputs[0].activations
    tapped = {tap: torch.cat([each.activations[tap] for each in outputs]).float() for tap in taps}
    return PassOutput(torch.cat([each.logits for each in outputs]), tapped)
