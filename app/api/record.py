"""The record of exchanges and feedback: JSON lines, only ever appended to."""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from app.errors import UserError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

_BINARY = getattr(os, "O_BINARY", 0)  # Or Windows would rewrite the ends of lines.


class Recorder:
    """A line is written whole and unbuffered, so a crash tears the last line at most."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failed = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # It holds what users wrote, so only its owner may read it.
            self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | _BINARY, 0o600)
            self._torn = False
            if os.fstat(self._file).st_size:
                os.lseek(self._file, -1, os.SEEK_END)
                self._torn = os.read(self._file, 1) != b"\n"
        except OSError as error:
            raise UserError(f"Cannot record to {path}: {error.strerror}.") from error

    def append(self, kind: str, fields: Mapping[str, Any]) -> None:
        """A write that fails ends the recording, and raises nothing."""
        if self.failed:
            return
        line = json.dumps({"format_version": FORMAT_VERSION, "type": kind, **fields})
        data = (("\n" if self._torn else "") + line + "\n").encode()
        try:
            while data:
                data = data[os.write(self._file, data) :]
            self._torn = False
        except OSError as error:
            self.failed = True
            logger.error(
                "Recording has stopped, since %s cannot be written: %s. Serving goes on. "
                "Mend that, then send SIGHUP to record again.",
                self.path,
                error.strerror,
            )

    def close(self) -> None:
        os.close(self._file)
