import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        data = json.loads(body["messages"][0]["content"].split("```json\n")[1].split("\n")[0])
        answer = self.server.answer(data)
        if isinstance(answer, str):
            answer = 200, json.dumps({"choices": [{"message": {"content": answer}}]})
        status, text = answer
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0.001")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class MockJudge(ThreadingHTTPServer):
    """`answer` takes the data to grade, and gives the judge's words, or a status and a body."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.answer = lambda data: "CORRECT" if "right" in data["reply"] else "INCORRECT"

    def handle_error(self, *_):
        """A client that gives up closes its other connections."""


@pytest.fixture
def mock_judge(tmp_path, monkeypatch):
    monkeypatch.setenv("MISGIVING_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with MockJudge() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
