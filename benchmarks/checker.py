"""Two other ways to tell whether passages support claims: their words, and an entailment model."""

import re
import time
from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "cross-encoder/nli-deberta-v3-base"
WINDOW, STRIDE = 4, 3  # In sentences. Such a model is trained on short premises.
WINDOWS_TRIED = 3  # For each claim: those that share the most words with it.


def word_overlap(passages: str, claims: Sequence[str]) -> list[float]:
    known = _words(passages)
    return [len(own & known) / max(len(own), 1) for own in map(_words, claims)]


class Checker:
    def __init__(self) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self._model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
        self._seconds = 0.0

    def __call__(self, passages: str, claims: Sequence[str]) -> list[float]:
        """The likeliest entailment of each claim by a window of the passages."""
        start, parts = time.perf_counter(), re.split(r"(?<=[.!?\n])\s+", passages)
        windows = [" ".join(parts[at : at + WINDOW]) for at in range(0, len(parts), STRIDE)]
        chances = [self._entailed(claim, windows) for claim in claims]
        self._seconds += time.perf_counter() - start
        return chances

    def reset(self) -> float:
        """Returns the seconds that it has taken since the last time."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    @torch.inference_mode()
    def _entailed(self, claim: str, windows: Sequence[str]) -> float:
        best = sorted(windows, key=lambda window: -word_overlap(window, [claim])[0])[:WINDOWS_TRIED]
        inputs = self._tokenizer(
            best,
            [claim] * len(best),
            truncation=True,
            max_length=512,
            padding=True,
            return_tensors="pt",
        )
        entailment = self._model.config.label2id["entailment"]
        return float(self._model(**inputs).logits.softmax(-1)[:, entailment].max())


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}|\d+", text.casefold()))
