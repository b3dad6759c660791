import json
import sys
from typing import NamedTuple

import pytest

import misgiving


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.split("\n") if line]

    @property
    def refusal(self):
        assert (self.status, self.out) == (2, "")
        return self.err


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `misgiving ARGUMENTS` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["misgiving", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            misgiving.main()
        return Outcome(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def data(command, tmp_path):
    """Saves text, bytes or a list of JSON lines as a file, and runs `misgiving data` on it."""

    def run(name, content, *flags):
        if isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return command("data", name, *flags)

    return run
