"""The MCP endpoint, which serves the host's tools to one provider process on a loopback port.

It speaks the few methods that a fixed list of tools needs, with no session that could expire. The `mcp`
package's server would do too, but its import takes a second, for which a first tool call would wait.
"""

import hmac
import json
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import anyio
import uvicorn
from sse_starlette import EventSourceResponse
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from agentcell.driver import HOST_SERVER, MCPServer, Part, ToolResult, parse_message, side_tasks
from agentcell.errors import SetupError

_ToolHandler = Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]

_MAX_REQUEST_BYTES = 16 * 2**20
_IDLE_SECONDS = 10**8
"""Only the provider hangs up. A call that it sends just as an idle connection closes fails, with no retry."""
_BETWEEN_TURNS = ToolResult("", (Part("Tools can be called only during a turn."),), is_error=True)
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
"""The versions of MCP that begin with `initialize`, newest first."""

# With no handler, a dropped connection would print into the notebook.
logging.getLogger("uvicorn").addHandler(logging.NullHandler())


class Endpoint:
    """The MCP server through which one provider process calls the host's tools. It has a token of its own.

    Its port listens from the moment it is made, so the provider can start before `serve` does.

    Raises:
        SetupError: The server's libraries are broken, or no port can be opened.
    """

    def __init__(self, tools: Sequence[Mapping[str, Any]]) -> None:
        self.handler: _ToolHandler | None = None
        """Set for the length of a turn."""
        self._tools = tools
        self._http = _http_server(self._application)
        try:
            self._socket = socket.create_server(("127.0.0.1", 0))
        except OSError as error:
            hint = "Check that 127.0.0.1 is up, and that this process may open more files."
            raise SetupError(f"Cannot open a port for the agent's tools: {error}. {hint}") from error
        self._authorization = f"Bearer {secrets.token_urlsafe(32)}"
        self._stopped = anyio.Event()
        url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        self.server = MCPServer(url, {"Authorization": self._authorization})

    def stop(self) -> None:
        self._stopped.set()

    async def serve(self) -> None:
        """Answer requests until `stop` is called."""

        async def exit_when_stopped() -> None:
            await self._stopped.wait()
            self._http.should_exit = self._http.force_exit = True

        with self._socket:
            async with side_tasks() as tasks:
                tasks.start_soon(exit_when_stopped)
                await self._http.serve([self._socket])

    async def _application(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            response = await self._respond(Request(scope, receive))
            await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        given = dict(request.headers.raw).get(b"authorization", b"")
        if not hmac.compare_digest(given, self._authorization.encode()):
            return Response(status_code=401)
        if request.method != "POST":  # There is no stream of notifications to get, and no session to end.
            return Response(status_code=405, headers={"allow": "POST"})
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > _MAX_REQUEST_BYTES:
                return Response(f"A call may have {_MAX_REQUEST_BYTES >> 20} MiB. Send less.", 413)
        match parse_message(body.decode(errors="replace")):
            case {"method": str(method), "id": int() | str() as id, **rest}:
                return self._answer(id, method, rest.get("params"))
            case {"method": str(), **rest} if "id" not in rest:  # A notification.
                return Response(status_code=202)
        return Response("That is no JSON-RPC request.", 400)

    def _answer(self, id: int | str, method: str, params: object) -> Response:
        match method, params:
            case "initialize", {"protocolVersion": wanted}:
                server = {
                    "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[0],
                    "capabilities": {"tools": {"listChanged": False}},
                    "serverInfo": {"name": HOST_SERVER, "version": ""},
                }
                return _json(id, result=server)
            case "ping", _:
                return _json(id, result={})
            case "tools/list", _:
                return _json(id, result={"tools": self._tools})
            case "tools/call", {"name": str(name), "arguments": dict(arguments)}:
                return EventSourceResponse(self._call(id, name, arguments))
            case "tools/call", {"name": str(name), **rest} if rest.get("arguments") is None:
                return EventSourceResponse(self._call(id, name, {}))
            case "initialize" | "tools/call", _:
                return _json(id, error={"code": -32602, "message": "Invalid params"})
        # After `server/discover`, this makes a provider of a later version initialize.
        return _json(id, error={"code": -32601, "message": "Method not found"})

    async def _call(self, id: int | str, name: str, arguments: Mapping[str, Any]) -> AsyncIterator[object]:
        """Answer in an event stream, because providers give up on plain JSON after a minute."""
        result = await self.handler(name, arguments) if self.handler else _BETWEEN_TURNS
        content = [_content(part) for part in result.parts or [Part("Done.")]]
        yield {
            "event": "message",
            "data": _reply(id, result={"content": content, "isError": result.is_error}),
        }


def _http_server(application: ASGIApp) -> uvicorn.Server:
    """Prepare a server. What can fail does so here, where the run hears of it."""
    try:
        config = uvicorn.Config(
            application, interface="asgi3", lifespan="off", ws="none", log_config=None, access_log=False
        )
        config.timeout_keep_alive = _IDLE_SECONDS
        config.load()
        return uvicorn.Server(config)
    except (Exception, SystemExit) as error:  # uvicorn exits on some failures, which would end the loop.
        advice = "Run `pip install --upgrade --force-reinstall uvicorn`, then restart Python."
        raise SetupError(f"Cannot start the server for the agent's tools: {error!r}. {advice}") from error


def _content(part: Part) -> dict[str, str]:
    if part.data:
        return {"type": "image", "mimeType": part.mime, "data": part.base64}
    return {"type": "text", "text": part.text}


def _reply(id: int | str, **fields: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": id, **fields})


def _json(id: int | str, **fields: object) -> Response:
    return Response(_reply(id, **fields), media_type="application/json")
