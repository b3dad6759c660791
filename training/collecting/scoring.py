"""Scores rows' own replies as /v1/score does, many at a time and in order."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from app.answering.answerer import Answerer
from app.answering.correctness import Correctness
from app.engine.checkpoint import load_engine
from app.engine.interface import Checkpoint
from app.errors import UserError
from app.scoring.detector import Detector
from app.scoring.routing import Terms
from app.text.prompt import Conversation, PromptBuilder
from training.collecting.questions import conversation
from training.progress import warn
from training.row import Row

AT_ONCE = 16


def scored_rows(
    checkpoint: Checkpoint, detector: Detector, rows: Sequence[Row], terms: Terms
) -> Iterator[Correctness]:
    if not rows:
        return
    with closing(load_engine(checkpoint, detector.taps)) as engine, asyncio.Runner() as runner:
        answerer = Answerer(engine, PromptBuilder(checkpoint.tokenizer), detector)
        loop = runner.get_loop()
        running: deque[asyncio.Task[Correctness]] = deque()
        for row in rows:
            running.append(loop.create_task(_score(answerer, row, terms)))
            if len(running) == AT_ONCE:
                yield loop.run_until_complete(running.popleft())
        yield from map(loop.run_until_complete, running)


async def _score(answerer: Answerer, row: Row, terms: Terms) -> Correctness:
    """A row that the model cannot take is said to be so, and the rest go on."""
    checkpoint = answerer.engine.model.checkpoint
    foreign = row.writer not in (None, checkpoint.name, checkpoint.settings.model)
    asked = Conversation(
        conversation(replace(row, context=None)), sources=[row.context] if row.context else []
    )
    try:
        job = answerer.score(asked, row.response or "", replace(terms, foreign=foreign))
    except UserError as error:
        warn(f"{row.origin} is not scored: {error}")
        return Correctness(
            status="skipped", probability=None, skill=None, answer=None, reason="error"
        )
    (choice,) = await job.result()
    return choice.correctness
