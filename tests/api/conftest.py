import fake_engine
import planted
import pytest
import serving
import tiny

from probes.card import Certificate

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
    yield _agent
    _agent.engine.reset()


@pytest.fixture(scope="module")
def strict():
    with serving.serve(fake_engine.checkpoint(STRICT)) as server:
        yield server


@pytest.fixture(scope="module")
def _claims(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claims")
    certificates = [Certificate(error_rate=0.2, threshold=0.5, coverage=0.5, confidence=0.9)]
    probe = planted.with_probe(folder, certificates=certificates)
    with serving.serve(*probe, record=folder / "record.jsonl") as server:
        yield server


@pytest.fixture
def claims(_claims):
    """A probe with claim heads, which doubts 1983."""
    planted.usual(_claims.engine)
    yield _claims
    _claims.engine.reset()
