"""`serve` as a process with its signals, and what it refuses to start with."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from serving import QUESTION

import misgiving
from app.api import server as process

ROOT = Path(misgiving.__file__).parent


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("MISGIVING_HOME", str(tmp_path))
    monkeypatch.setattr(process, "configure_log", lambda: None)
    hangup = signal.getsignal(signal.SIGHUP)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["misgiving", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            misgiving.main()
        return exit_.value.code, *capsys.readouterr()

    yield run
    signal.signal(signal.SIGHUP, hangup)


def test_serve_reloads_on_sighup_and_finishes_its_requests_on_sigterm(folders, tmp_path):
    model, probe = folders
    variables = {"MISGIVING_HOME": tmp_path, "MISGIVING_PROBE": probe, "MISGIVING_NO_PROBE": "1"}
    variables |= {"MISGIVING_SERVED_MODEL_NAME": "tiny", "MISGIVING_DTYPE": "float32"}
    command = [sys.executable, ROOT / "misgiving.py", "serve", "--model", model, "--port", "0"]
    server = subprocess.Popen(
        command, env=os.environ | variables, stderr=subprocess.PIPE, text=True
    )
    try:
        ready = next(line for line in server.stderr if line.startswith("Ready"))
        url = re.fullmatch(r"Ready: serving tiny unscored at (\S+)\n", ready)[1]
        server.send_signal(signal.SIGHUP)
        next(line for line in server.stderr if line.startswith("Loaded the probe"))

        body = {"messages": QUESTION, "stream": True, "n": 8, "max_tokens": 200}
        with httpx.stream(
            "POST", f"{url}/v1/chat/completions", json=body, trust_env=False
        ) as stream:
            server.send_signal(signal.SIGTERM)
            text = stream.read().decode()
        assert text.endswith("data: [DONE]\n\n")
        assert len(re.findall('"finish_reason":"', text)) == 8
        assert '"skipped"' not in text
        (line,) = server.communicate(timeout=60)[1].splitlines()
        assert (server.returncode, json.loads(line)["status"]) == (0, 200)
    finally:
        server.kill()


def test_a_busy_port_is_reported_before_the_model_is_looked_at(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        code, _, errors = run("serve", "--port", port, "--model", ROOT)
    assert code == 2
    assert re.fullmatch(
        rf"misgiving: Cannot listen on .*{port}: address already in use.*\n", errors
    )


@pytest.mark.parametrize("command", [["serve", "--port", 0], ["ask", "Why?"]])
def test_with_no_probe_it_says_what_to_train_before_loading_weights(run, folders, command):
    code, _, errors = run(*command, "--model", folders[0])
    assert code == 2
    assert f"`misgiving train --model {folders[0]}`" in errors
    assert errors.count("\n") == 1


@pytest.mark.parametrize(("key", "warned"), [([], True), (["--api-key", "k"], False)])
def test_binding_beyond_loopback_without_a_key_is_warned_of(run, folders, caplog, key, warned):
    run("serve", "--host", "0.0.0.0", "--port", 0, "--model", folders[0], *key)  # Never listens.
    assert ("Set --api-key" in caplog.text) == warned


@pytest.mark.parametrize(
    "flags", [["--api-key", ""], ["--no-probe", "--min-probability", 0.5], ["--note-below", "nan"]]
)
def test_serve_refuses_settings_that_would_not_do_what_they_say(run, folders, flags):
    code, _, errors = run("serve", "--port", 0, "--model", folders[0], *flags)
    assert code == 2
    assert flags[-2] in errors
