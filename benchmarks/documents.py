"""Compares a probe trained on documents alone with one trained on labelled questions about them.

    python -m benchmarks.documents [train's flags]

Both learn from the first half of the invented help centre, and are tested on the second.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import help_centre
from training.row import Row

TRAIN = (sys.executable, "-m", "misgiving", "train", "--skill", "reading", "--report", "quick")


def write(rows: Sequence[Row], path: Path) -> Path:
    lines = (
        {
            "question": row.question,
            "context": row.context,
            "messages": row.messages,
            "answers": row.answers,
            "answerable": not row.unanswerable,
            "group": row.context,
        }
        for row in rows
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    _, flags = parser.parse_known_args()
    first, second = help_centre.halves()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (documents := folder / "documents").mkdir()
        for number, article in enumerate(first):
            (documents / f"{number}.md").write_text(f"# {help_centre.text_of(article)}\n", "utf-8")
        labelled = write(help_centre.questions(first), folder / "labelled.jsonl")
        tested = write(help_centre.questions(second), folder / "tested.jsonl")
        for flag, source in (("--documents", documents), ("--data", labelled)):
            print(f"## From {flag}", flush=True)
            own = [flag, source, "--test-data", tested, "--out", folder / f"probe{flag}"]
            subprocess.run([*TRAIN, *map(str, own), *flags], check=True)


if __name__ == "__main__":
    main()
