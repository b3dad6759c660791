"""One reply, from the engine's first update to its verdict.

All of it happens in the engine's listener. So a stop string ends a reply within a step, the
activations are dropped as soon as they are judged, and nobody else wakes for a token unless asked.
"""

import time
from collections.abc import Callable

from tokenizers import Tokenizer

from app.answering.composing import Composer, Draft, Plan, Reply
from app.engine.interface import Handle, Update
from app.scoring.transcript import Transcript


class Generation:
    """The engine's thread writes the public fields. Other threads may read them at any time."""

    def __init__(
        self, plan: Plan, tokenizer: Tokenizer, wake: Callable[[], None], *, live: bool
    ) -> None:
        """`wake` is called at the end and, if `live`, whenever `draft` grows."""
        self.plan = plan
        self.draft = Draft()
        self.reply: Reply | None = None
        self.error: BaseException | None = None
        self.generated = self.cached = 0
        self.first_token_at = self.last_token_at = 0.0
        self.handle: Handle | None = None
        self._wake, self._live = wake, live
        transcript = Transcript(tokenizer, plan.prompt, plan.request, plan.given, plan.grounds)
        self._composer: Composer | None = Composer(plan, transcript)

    def cancel(self) -> None:
        handle, self.handle = self.handle, None  # It points back here, through its listener.
        if handle:
            handle.cancel()

    def listen(self, update: Update) -> None:
        if self._composer is None:
            self.cancel()
            return
        before = self.draft
        try:
            self._take(update, self._composer)
        except Exception as error:
            self.error = error
        if self.reply or self.error:
            self._composer = None
            self.cancel()
            self._wake()
        elif self.draft != before:
            self._wake()

    def _take(self, update: Update, composer: Composer) -> None:
        if update.error or update.finish == "cancelled":
            self.error = update.error or InterruptedError("The request was cancelled.")
            return
        transcript = composer.transcript
        transcript.add(update)
        self.cached, self.last_token_at = update.cached_tokens, time.monotonic()
        self.first_token_at = self.first_token_at or self.last_token_at
        self.generated = 0 if self.plan.given else len(transcript.tokens)
        if transcript.finished:
            self.reply = composer.finish()
        elif self._live:
            self.draft = composer.so_far()
