"""The server's own process, with a fake engine that improvises short replies full of claims.

python tests/fake_server.py PORT FOLDER    # Its warnings and errors go to FOLDER/warnings.log.
"""

import logging
import random
import sys
from collections import deque
from pathlib import Path
from unittest.mock import patch

import fake_engine
import planted
import serving
import tiny

from app.api import server
from app.api.settings import ServerSettings
from app.log import configure_log

PROSE = ["It is 1983", "Oslo", "No", ". ", ". ", "\n- ", "| ", "🦉", "```", "<think>", "[1]"]
CALL = '<tool_call>{"name":"f","arguments":{}}</tool_call>'
CONSTRAINED = ['{"a":"1983"}', '{"a":[1,"Oslo"]}', CALL]
TEMPLATE = (
    "{% for t in tools or [] %}{{ t | tojson }}{% endfor %}{% for m in messages %}"
    "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    "{% endfor %}" + tiny.CHATML
)


class Improviser(fake_engine.FakeEngine):
    def reset(self):
        super().reset()
        self.requests = deque(maxlen=1)  # All of them would look like a leak.
        planted.detail(self, "1983", wrong=True)
        planted.detail(self, "Oslo")
        planted.kind(self, "No", "refusal")

    def _reply(self, request):
        if request.forced is not None:
            return request.forced
        chance = random.Random(f"{request.prompt} {request.sampling}")
        prose = "".join(chance.choices(PROSE, k=chance.randrange(5)))
        prose += CALL if chance.random() < 0.03 else ""
        return self._prompts.reply(chance.choice(CONSTRAINED) if request.constraint else prose)[0]


def improvising():
    return patch.object(fake_engine, "FakeEngine", Improviser)


def with_probe(folder):
    return planted.with_probe(folder, TEMPLATE, skills={"facts": "knowledge"})


def main(port, folder):
    configure_log()
    warnings = logging.FileHandler(folder / "warnings.log")
    warnings.setLevel(logging.WARNING)
    logging.getLogger().addHandler(warnings)
    checkpoint, probe = with_probe(folder)
    small = {"feedback_window": 500, "store_bytes": 1 << 20}  # Full before memory is measured.
    settings = ServerSettings(port=port, probe=probe, record=folder / "record", **small)
    with improvising():
        service = serving.service(checkpoint, {}, settings)
    with patch.object(server, "open_service", return_value=service):
        server.run(checkpoint.settings, settings)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
