import io
import sys

import misgiving
from app.commands.display import display


def test_the_span_is_highlighted_and_the_models_text_stays_text(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    answer = {"text": "Oslo", "start": 10, "end": 14}
    display(
        "[red]\x1b[2J Oslo.",
        {"status": "scored", "probability": 0.93, "skill": "facts", "answer": answer},
    )
    assert capsys.readouterr().out == (
        "[red] [2J \x1b[1;4;32mOslo\x1b[0m.\n\nOslo: 93% likely to be right (facts)\n"
    )


def test_a_probability_is_never_rounded_to_a_certainty(capsys):
    display("Oslo.", {"status": "scored", "probability": 0.998, "skill": "facts", "answer": None})
    assert "99% likely" in capsys.readouterr().out


def test_a_pipe_gets_utf_8_though_the_system_would_give_it_a_code_page(monkeypatch):
    verdict = {"status": "scored", "probability": 0.9, "skill": "facts", "answer": None}
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(misgiving, "cli", lambda **_: display("東京", verdict))
    misgiving.main()
    assert pipe.buffer.getvalue().decode().startswith("東京")
