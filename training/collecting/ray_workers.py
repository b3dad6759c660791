"""Spreads collection over Ray workers. Only the driver stores, so no row is lost or doubled."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError

from app.cluster import portable, share_of_cluster
from app.engine.checkpoint import open_checkpoint
from app.engine.interface import Checkpoint, Model
from app.engine.settings import EngineSettings
from app.errors import UserError
from training.collecting.workers import Assignment, Finished, LocalWorker

BATCH = 128  # Assignments in one call, which is what a dead worker's successor does again.
RESTARTS = 3


class Collecting:
    """The actor. It loads on its first call, where an error comes back as itself."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings

    @cached_property
    def _worker(self) -> LocalWorker:
        return LocalWorker(open_checkpoint(self._settings))

    def model(self) -> Model:
        return self._worker.model

    def run(self, assignments: list[Assignment]) -> list[Finished]:
        return list(self._worker.run(assignments))


class RayWorkers:
    def __init__(self, checkpoint: Checkpoint, count: int) -> None:
        settings = portable(checkpoint.settings)
        options = share_of_cluster(settings, count)
        # One worker's hardware sets the precision for all. The driver's may have no GPU.
        opened = _result(ray.remote(**options)(open_checkpoint).remote(settings))
        settings = replace(opened.settings, dtype=opened.dtype)
        actor: Any = ray.remote(max_restarts=RESTARTS, max_task_retries=RESTARTS, **options)
        self._actors = [actor(Collecting).remote(settings) for _ in range(count)]
        models = [_result(call) for call in [each.model.remote() for each in self._actors]]
        self.model: Model = min(models, key=lambda model: model.context)

    def run(self, assignments: Iterable[Assignment]) -> Iterator[Finished]:
        unsent, idle, busy = iter(assignments), list(self._actors), {}
        while True:
            while idle and (batch := list(islice(unsent, BATCH))):
                actor = idle.pop()
                busy[actor.run.remote(batch)] = actor
            if not busy:
                return
            (call,), _ = ray.wait(list(busy))
            idle.append(busy.pop(call))
            yield from _result(call)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


def _result(call: Any) -> Any:
    try:
        return ray.get(call)
    except RayTaskError as error:
        raise error.cause from None
    except RayActorError as error:
        raise UserError(
            f"A worker died over {RESTARTS} times, perhaps for lack of memory. The replies so far "
            "are kept, and the same command resumes."
        ) from error
