"""Where a command writes its probe. That is checked before the hours of collecting, not after."""

import os
from pathlib import Path

from app.errors import UserError
from app.home import own_probe_folder


def destination(out: Path | None, model: str) -> Path:
    """`out`, or else where `serve` looks for this model's probe."""
    folder = out or own_probe_folder(model)
    whole = folder.absolute()
    nearest = next(path for path in (whole, *whole.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(
            f"Cannot write the probe to {folder}: {nearest} is not a folder that you can write to. "
            "Choose another --out."
        )
    return folder
