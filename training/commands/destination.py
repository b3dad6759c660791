"""Where a command writes its probe. That is checked before the hours of collecting, not after."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from app.errors import UserError
from app.home import home, own_probe_folder
from probes.folder import CARD
from training.examples import key_of


@contextmanager
def destination(out: Path | None, model: str) -> Iterator[Path]:
    """`out`, or else where `serve` looks for this model's probe. No other run may take it."""
    folder = out or own_probe_folder(model)
    whole = folder.resolve()
    nearest = next(path for path in (whole, *whole.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(
            f"Cannot write the probe to {folder}: {nearest} is not a folder that you can write to. "
            "Choose another --out."
        )
    lock = FileLock(home() / "locks" / key_of(str(whole)).hex(), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another run is writing to {folder}. Wait, or choose another --out."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot write to {home()}: {error.strerror}. Set MISGIVING_HOME elsewhere."
        ) from error
    try:
        yield folder
    finally:
        lock.release()


def set_aside(folder: Path, model: str) -> Path:
    """For a probe that should not be served: nowhere that it would be, or would replace one."""
    if folder.resolve() == own_probe_folder(model).resolve() or (folder / CARD).exists():
        return folder.resolve().with_name(f"{folder.resolve().name}.rejected")
    return folder
