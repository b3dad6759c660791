import threading

import pytest
import serving
import tiny

# Shaped like Qwen's: it thinks unless told not to, and writes tools and calls as JSON.
AGENT = (
    "{% if tools %}<|im_start|>system\n{% for t in tools %}{{ t | tojson }}\n{% endfor %}"
    "<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function.name }} for "
    "{{ c.function.arguments.city }}</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n{% if enable_thinking is not false %}<think>\n{% endif %}"
)
# Shaped like Gemma's: no system role, and strict alternation.
STRICT = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}{% endfor %}" + tiny.CHATML
)


@pytest.fixture(scope="session")
def _agent(tmp_path_factory):
    folders = serving.tiny_with_probe(
        tmp_path_factory.mktemp("agent"), AGENT, template_options={"enable_thinking": False}
    )
    with serving.serve(*folders) as server:
        yield server


@pytest.fixture
def agent(_agent):
    """A model with tools and thinking, whose probe was trained with thinking off."""
    _agent.script()
    return _agent


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    model = tiny.build(tmp_path_factory.mktemp("strict") / "tiny", chat_template=STRICT)
    with serving.serve(model) as server:
        yield server


class Stepper:
    """Holds an engine before each forward pass, so that a test decides when it runs."""

    def __init__(self, engine):
        self.held = 0  # How many passes have been begun, the one now held among them.
        self._runner, self._run = engine.runner, engine.runner.run
        self._permits = threading.Semaphore(0)
        self._runner.run = self._held_run

    def _held_run(self, feeds):
        self.held += 1
        self._permits.acquire(timeout=30)
        return self._run(feeds)

    def step(self):
        self._permits.release()

    def release(self):
        self._runner.run = self._run
        self._permits.release()


@pytest.fixture
def hold():
    steppers = []

    def hold(server):
        steppers.append(Stepper(server.engine))
        return steppers[-1]

    yield hold
    for stepper in steppers:
        stepper.release()
