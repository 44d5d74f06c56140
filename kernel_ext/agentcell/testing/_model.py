"""The scripted model: a server on loopback that says what it was told to."""

import json
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agentcell.agents.providers import load_driver
from agentcell.agents.run.config import SCRIPTED_PATH
from agentcell.driver import HOST_SERVER, Driver, InProcessDriver
from agentcell.testing import _chat, _gemini, _messages, _responses
from agentcell.testing._script import Block, Call, Dialect, Hold, HTTPError, ModelRequest, Reply, Think

_DIALECTS: tuple[Dialect, ...] = (_messages, _responses, _gemini, _chat)
_UNSCRIPTED = "This is a scripted model, and its script has no reply left."


class ScriptedModel:
    """A stand-in for a model's API, so that a real CLI runs with no account and no network.

    It serves from the moment it is made. Close it, or use it in a `with` block.

    Args:
        *replies: The first script; see `script`.
        delay: Seconds between streamed words, to watch a run at a model's pace.

    Attributes:
        url: The `base_url` for a driver. Runs on it are labelled as scripted.
        requests: Every request for a reply so far.
    """

    def __init__(self, *replies: Reply, delay: float = 0) -> None:
        self.requests: list[ModelRequest] = []
        self._replies = deque(replies)
        self._delay = delay
        self._holds: list[Hold] = []
        self._lock = threading.Lock()
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}{SCRIPTED_PATH}"
        threading.Thread(
            target=self._server.serve_forever, args=(0.02,), name="scripted-model", daemon=True
        ).start()

    def script(self, *replies: Reply) -> None:
        """Set the replies to come, one for each request, in place of any that are left.

        A reply is text, a `Think`, a `Call`, or a list of those with `Hold`s between them; or an `HTTPError`;
        or a function that makes a reply from the `ModelRequest`. After a `Call`, the provider asks again.
        """
        with self._lock:
            self._replies = deque(replies)

    def driver(self, provider: str | Driver = "claude") -> Driver:
        """Return that provider's driver, pointed at this model with a made-up key."""
        driver = load_driver(provider) if isinstance(provider, str) else provider
        driver = replace(driver, base_url=self.url)
        keys = (
            driver.keys_for(driver.model)
            if isinstance(driver, InProcessDriver)
            else driver.spec.keys_for(self.url)
        )
        return replace(driver, credentials=dict.fromkeys(keys[:1], "made-up-key-for-a-scripted-model"))

    def close(self) -> None:
        self._server.shutdown()
        for hold in self._holds:
            hold.release()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_reply(self, request: ModelRequest) -> Sequence[Block] | HTTPError:
        with self._lock:
            self.requests.append(request)
            reply = self._replies.popleft() if self._replies else _UNSCRIPTED
            if isinstance(reply, HTTPError) and reply.times != 1:
                self._replies.appendleft(replace(reply, times=reply.times and reply.times - 1))
        while callable(reply):
            reply = reply(request)
        return [reply] if isinstance(reply, str | Think | Call | Hold) else reply

    def _blocks(self, reply: Sequence[Block], tools: list[str]) -> Iterator[str | Think | Call]:
        for block in reply:
            if isinstance(block, Hold):
                self._holds.append(block)
                block._block()
            elif isinstance(block, Call):
                yield replace(block, name=_offered_name(block.name, tools))
            else:
                yield block


def _offered_name(name: str, tools: list[str]) -> str:
    """Return the offered tool of that name: a host tool, else a provider's own, else an MCP server's."""
    for pattern in (rf"(.*[_.-])?{HOST_SERVER}[_.-]+", "", r".*[_.-]"):
        for tool in tools:
            if re.fullmatch(pattern + re.escape(name), tool):
                return tool
    return name


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.model = model


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # The provider was interrupted, or a `Hold` was dropped.
            super().handle()

    def do_GET(self) -> None:
        status = 426 if "upgrade" in self.headers else 404  # 426 ends a WebSocket attempt at once.
        self._send_json(status, {})

    def do_POST(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
        except ValueError:
            return self._send_json(400, {})
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = ModelRequest(self.path.partition("?")[0], headers, body)
        for dialect in _DIALECTS:
            if dialect.serves(request):
                return self._reply(dialect, request)
            if (answer := dialect.aside(request)) is not None:
                return self._send_json(200, answer)
        return self._send_json(404, {})

    def _reply(self, dialect: Dialect, request: ModelRequest) -> None:
        model = self.server.model
        reply = model._next_reply(request)
        if isinstance(reply, HTTPError):
            return self._send_json(reply.status, dialect.error(reply.status, "A scripted failure"))
        events = dialect.events(request, model._blocks(reply, dialect.tool_names(request)))
        streams = request.body.get("stream") or request.path.endswith(":streamGenerateContent")
        return self._send(200, "text/event-stream" if streams else "application/json", events, model._delay)

    def _send_json(self, status: int, value: Mapping[str, Any]) -> None:
        self._send(status, "application/json", [json.dumps(value)])

    def _send(self, status: int, content_type: str, pieces: Iterable[str], delay: float = 0) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")  # So that a client can tell a break from the end.
        self.send_header("connection", "close")
        self.end_headers()
        for data in map(str.encode, pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
            if delay:
                time.sleep(delay)
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Print nothing into the notebook."""
