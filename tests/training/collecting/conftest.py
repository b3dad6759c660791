from contextlib import ExitStack

import fake_engine
import pytest
import tiny

from training.collecting import workers
from training.collecting.collector import collecting


@pytest.fixture
def faked(monkeypatch, new_home):
    """Opens a collector, and returns it with its fake engine."""

    def open_(chat_template=tiny.CHATML):
        engine = fake_engine.FakeEngine(fake_engine.checkpoint(chat_template))
        monkeypatch.setattr(workers, "load_engine", lambda _: engine)
        return stack.enter_context(collecting(engine.model.checkpoint)), engine

    with ExitStack() as stack:
        yield open_
