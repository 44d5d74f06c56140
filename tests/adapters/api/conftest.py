import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentcell_api import API
from support import slow_cases

WIRES = {
    "chat": "openai:scripted",
    "responses": "openai-responses:scripted",
    "anthropic": "anthropic:scripted",
    "google": "google:gemini-3-scripted",
}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("agentcell_api._requests.FIRST_PAUSE_SECONDS", 0.01)


@pytest.fixture
def default_driver(fake_model):
    return fake_model.driver("api")


@pytest.fixture(params=slow_cases(*WIRES))
def on_each_wire(request, fake_model):
    return fake_model.driver(API(model=WIRES[request.param]))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(self)
        status, content, *more = self.server.answer(self)
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | dict(*more)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in():
    """Starts servers on loopback. `answer` makes a status, a body and maybe headers of each request."""
    servers = []

    def start(answer, tls=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answer, server.requests = answer, []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
