"""The log, on standard error: plain lines, with one word before a warning or an error."""

import logging
import sys


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            sys.stderr.write(f"{level}{self.format(record)}\n")
        except Exception:
            self.handleError(record)


def configure_log() -> None:
    logging.basicConfig(handlers=[_Lines()], format="%(message)s")
    for name in ("app.api", "misgiving"):
        logging.getLogger(name).setLevel(logging.INFO)
