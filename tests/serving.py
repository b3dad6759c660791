"""A real uvicorn on loopback, in a thread of the test's own process.

with serving.serve(*serving.tiny_with_probe(folder), api_key="k") as server:
    server.script("The capital is Oslo.")  # Optional: what the model says next.
    server.chat(max_tokens=4).json()
"""

import asyncio
import json
import threading
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import fields, replace

import httpx
import random_probe
import tiny
from prometheus_client.parser import text_string_to_metric_families

from app.api.application import create_app
from app.api.server import bind, build_server
from app.api.service import open_service
from app.api.settings import ServerSettings
from app.engine.settings import EngineSettings

QUESTION = [{"role": "user", "content": "Capital of Norway?"}]


def tiny_with_probe(folder, chat_template=tiny.CHATML, **probe_options):
    """The folders of a tiny model and of a random probe for it."""
    model = tiny.build(folder / "tiny", chat_template=chat_template)
    return model, random_probe.build(model, folder / "probe", **probe_options)


@contextmanager
def serve(model, probe=None, **options):
    """`options` are fields of ServerSettings or EngineSettings. With no probe, it is unscored."""
    of_engine = {f.name: options.pop(f.name) for f in fields(EngineSettings) if f.name in options}
    settings = ServerSettings(**{"port": 0, "probe": probe, "no_probe": probe is None} | options)
    with bind(settings) as listener:
        engine = EngineSettings(str(model), **{"dtype": "float32"} | of_engine)
        app = create_app(open_service(engine, settings))
        listener.listen()
        server = Server(app, listener, settings.api_key)
        uvicorn = build_server(app, settings)
        thread = threading.Thread(
            target=server.loop.run_until_complete, args=[uvicorn.serve([listener])], daemon=True
        )
        thread.start()
        try:
            wait_until(lambda: uvicorn.started)
            yield server
        finally:
            server.http.close()
            uvicorn.should_exit = True
            thread.join(30)
            server.loop.close()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.005)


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
    def __init__(self, app, listener, api_key):
        self.app, self.listener, self.port = app, listener, listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.service = app.state.service
        self.engine = self.service.answerer.engine
        self.name = self.service.names[0]
        self.loop = asyncio.new_event_loop()
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.requests = deque(maxlen=64)  # The last that reached the engine.
        self._script = deque()
        self._submit, self.engine.submit = self.engine.submit, self._submit_scripted

    def script(self, *replies):
        """The model's next replies, which the real engine is made to read as forced tokens."""
        self._script = deque(replies)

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
        tokenizer = self.service.answerer.prompts.tokenizer
        return tokenizer.decode(self.requests[-1].prompt, skip_special_tokens=False)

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

    def _submit_scripted(self, requests):
        requests = list(requests)
        self.requests.extend(request for request, _ in requests)
        return self._submit([self._scripted(*pair) for pair in requests])

    def _scripted(self, request, listener):
        if not self._script or request.forced is not None:
            return request, listener
        tokens, _ = self.service.answerer.prompts.reply(self._script.popleft())
        ending = "length" if len(tokens) >= request.max_tokens else "stop"

        def token_by_token(update):
            for index, token in enumerate(update.tokens):
                first = update.prompt_activations if index == 0 else None
                listener(replace(update, tokens=(token,), prompt_activations=first, finish=None))
                time.sleep(0.001)  # Lets the event loop see each token, as it would a real one.
            if finish := ending if update.finish == "stop" else update.finish:
                first = None if update.tokens else update.prompt_activations
                listener(replace(update, tokens=(), prompt_activations=first, finish=finish))

        return replace(request, forced=tokens[: request.max_tokens]), token_by_token
