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
