import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fake_provider import Fake
from support import require


@pytest.fixture
def bubblewrap():
    require("bwrap", "install bubblewrap")
    return "bubblewrap"


@pytest.fixture
def sh(make, bubblewrap):
    """Runs a shell command inside a boundary, on the fake provider. The result's text is its output."""

    def sh(command, runner=None, *, driver=None, **options):
        runner = runner or make(driver or Fake(), **{"boundary": bubblewrap, **options})
        return runner.run(f">>> import subprocess; say(subprocess.getoutput({command!r}))")

    return sh


class _Recording(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path, self.headers))
        self.server.answer(self)

    do_GET = do_POST = do_CONNECT = serve  # noqa: N815

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts loopback servers that keep their requests in `seen`. `answer` gets the request's handler."""
    servers = []

    def serve(answer=lambda request: request.reply(b"SERVED"), tls=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), _Recording))
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.answer, server.seen, server.port = answer, [], server.server_port
        server.url = f"http://127.0.0.1:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
