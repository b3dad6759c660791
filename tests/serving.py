"""A real uvicorn on loopback, in a thread of the test's own process.

with serving.serve(*serving.tiny_with_probe(folder), api_key="k") as server:
    server.script("The capital is Oslo.")  # What the fake engine says next.
    server.chat(max_tokens=4).json()
"""

import asyncio
import json
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial

import fake_engine
import httpx
import random_probe
import tiny
from prometheus_client.parser import text_string_to_metric_families

from app.api.application import create_app
from app.api.record import Recorder
from app.api.server import HttpServer, bind
from app.api.service import Service, open_service
from app.api.settings import ServerSettings
from app.engine.interface import Checkpoint, Load
from app.engine.settings import EngineSettings
from app.scoring.lookup import load_detector

# For httpx: no proxy, and no certificates, which take longer to load than most tests to run.
LOOPBACK = {"trust_env": False, "verify": False, "timeout": 60}
QUESTION = [{"role": "user", "content": "Capital of Norway?"}]


def tiny_with_probe(folder, chat_template=tiny.CHATML, **probe_options):
    """A checkpoint for the fake engine, and the folder of a random probe for it."""
    checkpoint = fake_engine.checkpoint(chat_template)
    return checkpoint, random_probe.build(checkpoint, folder / "probe", **probe_options)


def weights_with_probe(folder):
    """The folders of a tiny model for the real engine, and of a random probe for it."""
    from app.engine.checkpoint import open_checkpoint  # Takes seconds, which a fake one is spared.

    model = tiny.build(folder / "tiny")
    checkpoint = open_checkpoint(EngineSettings(str(model), dtype="float32"))
    return model, random_probe.build(checkpoint, folder / "probe")


@contextmanager
def serve(model, probe=None, **options):
    """A `Checkpoint` gets the fake engine, and a model's folder or name the real one.

    `options` are fields of ServerSettings or EngineSettings. With no probe, it is unscored.
    `verifier` is off by default, and may be a stand-in.
    """
    of_engine = {f.name: options.pop(f.name) for f in fields(EngineSettings) if f.name in options}
    if isinstance(options.get("api_key"), str):
        options["api_key"] = [options["api_key"]]
    stand_in = None if isinstance(options.get("verifier"), str) else options.pop("verifier", None)
    usual = {"port": 0, "probe": probe, "no_probe": probe is None, "verifier": "off"}
    settings = ServerSettings(**usual | options)
    with bind(settings) as listener:
        app = create_app(service(model, of_engine, settings, stand_in))
        listener.listen()
        uvicorn = HttpServer(app, settings)
        server = Server(uvicorn, listener, settings.api_key and settings.api_key[0])
        thread = threading.Thread(
            target=server.loop.run_until_complete, args=[uvicorn.serve([listener])], daemon=True
        )
        thread.start()
        try:
            wait_until(lambda: uvicorn.started)
            yield server
        finally:
            server.http.close()
            if server.engine:  # Or a request that a failed test left held would delay the end.
                server.engine.close()
            uvicorn.should_exit = True
            thread.join(30)
            server.loop.close()


def service(model, of_engine, settings, verifier=None):
    record = partial(Recorder, settings.record) if settings.record else lambda: None
    if model is None:
        return Service(settings, None, None, record(), verifier)
    if not isinstance(model, Checkpoint):
        return open_service(
            EngineSettings(str(model), **{"dtype": "float32"} | of_engine), settings
        )
    engine = fake_engine.FakeEngine(replace(model, settings=replace(model.settings, **of_engine)))
    detector = None if settings.no_probe else load_detector(model, settings.probe)
    return Service(settings, engine, detector, record(), verifier)


def wait_until(condition, seconds=30):
    """Asks ever more rarely, so that a long wait takes no processor from what it waits for."""
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        assert waited < seconds, "The condition never came true."
        time.sleep(min(0.002 + waited / 10, 0.25))


def events(response):
    """The chunks of a whole stream, which must be nothing but data events and end in [DONE]."""
    assert response.status_code == 200, response.text
    *chunks, done, rest = response.text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert all(chunk.startswith("data: ") for chunk in chunks)
    return [json.loads(chunk.removeprefix("data: ")) for chunk in chunks]


def joined(chunks, field="content", index=0):
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    return "".join(c["delta"].get(field, "") for c in choices if c["index"] == index)


class Server:
    def __init__(self, uvicorn, listener, api_key):
        self.uvicorn, self.app = uvicorn, uvicorn.config.app
        self.listener, self.port = listener, listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.service = self.app.state.service
        self.engine = self.service.engine
        self.name = self.service.names[0]
        self.loop = asyncio.new_event_loop()
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, **LOOPBACK)

    def script(self, *replies):
        self.engine.script(*replies)

    @property
    def requests(self):
        return self.engine.requests

    def chat(self, **body):
        return self.http.post(
            "/v1/chat/completions", json={"model": self.name, "messages": QUESTION} | body
        )

    def choice(self, **body):
        response = self.chat(**body)
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]

    def stream(self, **body):
        return events(self.chat(stream=True, **body))

    @property
    def prompt(self):
        """The last prompt, as text."""
        return self._text_of(self.requests[-1])

    @property
    def chat_prompt(self):
        """The last prompt that a reply was written to. Earlier turns may be read after it."""
        return self._text_of([each for each in self.requests if each.forced is None][-1])

    def _text_of(self, request):
        tokenizer = self.service.answerer.prompts.tokenizer
        return tokenizer.decode(request.prompt, skip_special_tokens=False)

    def send(self, *, window=None, **body):
        """Sends a chat request over a bare socket, which it returns, and reads nothing."""
        content = json.dumps({"messages": QUESTION, "max_tokens": 900} | body).encode()
        connection = socket.socket()
        if window:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        connection.connect(("127.0.0.1", self.port))
        connection.sendall(
            b"POST /v1/chat/completions HTTP/1.1\r\nHost: test\r\n"
            b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
            % (len(content), content)
        )
        return connection

    def idle(self):
        return self.engine.load == Load(0, 0, 0)

    def score(self, response, **body):
        scored = self.http.post(
            "/v1/score", json={"messages": QUESTION, "response": response} | body
        )
        assert scored.status_code == 200, scored.text
        return scored.json()["correctness"]

    def metric(self, name, **labels):
        """The sum of the series of `misgiving_NAME` that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"misgiving_{name}" and labels.items() <= sample.labels.items()
        )

    def reload(self):
        """What SIGHUP does."""
        asyncio.run_coroutine_threadsafe(self.service.reload(), self.loop).result()
