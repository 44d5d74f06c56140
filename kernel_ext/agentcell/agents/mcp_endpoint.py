"""The MCP endpoint, which serves the host's tools to one provider process on a loopback port.

Each `Endpoint` has a token of its own. It answers the handshake and the tool list by itself, so that a first
prompt does not wait for the `mcp` package to load, and passes tool calls to that package.
"""

import hmac
import importlib
import importlib.util
import json
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
import anyio.to_thread
import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentcell.driver import HOST_SERVER, MCPServer, Part, ToolResult, side_tasks
from agentcell.errors import SetupError

_ToolHandler = Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]

_MAX_REQUEST_BYTES = 16 * 2**20
_HEAD_START_SECONDS = 1
_IDLE_SECONDS = 10**8
"""Only the provider hangs up. A call that it sends just as an idle connection closes fails, with no retry."""
_BETWEEN_TURNS = ToolResult("", (Part("Tools can be called only during a turn."),), is_error=True)
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
"""The versions of MCP that begin with `initialize`, newest first."""
_LONGEST_BYTES = 2**16
_REINSTALL = "Run `pip install --upgrade --force-reinstall mcp uvicorn`, then restart Python."

for _library in ("mcp", "uvicorn"):  # With no handler, a dropped connection would print into the notebook.
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Endpoint:
    """An endpoint is the MCP server through which one provider process calls the host's tools.

    Its port listens from the moment it is made, so the provider can start before `serve` does.

    Raises:
        SetupError: The server's libraries are missing or broken, or no port can be opened.
    """

    _mcp: ASGIApp

    def __init__(self, tools: Sequence[Mapping[str, Any]]) -> None:
        self.handler: _ToolHandler | None = None
        """Set for the length of a turn."""
        self._http = _http_server(self._guard(_Handshake(tools, self._pass_to_mcp)))
        try:
            self._socket = socket.create_server(("127.0.0.1", 0))
        except OSError as error:
            hint = "Check that 127.0.0.1 is up, and that this process may open more files."
            raise SetupError(f"Cannot open a port for the agent's tools: {error}. {hint}") from error
        self._authorization = f"Bearer {secrets.token_urlsafe(32)}"
        self._called, self._ready, self._stopped = anyio.Event(), anyio.Event(), anyio.Event()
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
                tasks.start_soon(self._run_mcp)
                await self._http.serve([self._socket])

    async def _run_mcp(self) -> None:
        """Run the `mcp` package's server. If that fails, every tool call is answered with the reason."""
        # Importing it holds up every other thread, so that begins once the first prompt should be out.
        with anyio.move_on_after(_HEAD_START_SECONDS):
            await self._called.wait()
        try:
            await self._serve_calls()
        except Exception as error:
            problem = f"agentcell cannot run tools, because the mcp package failed: {error!r}. {_REINSTALL}"
            self._mcp = _FailedCalls(problem)
            self._ready.set()

    async def _serve_calls(self) -> None:
        await _load("mcp.server.lowlevel", "mcp.server.streamable_http_manager")
        from mcp.server.lowlevel import Server
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        # Stateless, so no session can expire under a long call. Answers are event streams, because
        # providers give up on a plain JSON answer after a minute.
        manager = StreamableHTTPSessionManager(
            Server(HOST_SERVER, on_call_tool=self._call_tool),
            stateless=True,
            max_request_body_size=_MAX_REQUEST_BYTES,
        )
        async with manager.run():
            self._mcp = manager.handle_request
            self._ready.set()
            await anyio.sleep_forever()

    async def _pass_to_mcp(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._called.set()
        await self._ready.wait()
        await self._mcp(scope, receive, send)

    def _guard(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            given = dict(scope["headers"]).get(b"authorization", b"")
            allowed = hmac.compare_digest(given, self._authorization.encode())
            await (app if allowed else Response(status_code=401))(scope, receive, send)

        return guarded

    async def _call_tool(self, _context: object, params: Any) -> Any:
        from mcp_types import CallToolResult

        result = await self.handler(params.name, params.arguments or {}) if self.handler else _BETWEEN_TURNS
        content = [_content(part) for part in result.parts or [Part("Done.")]]
        return CallToolResult.model_validate({"content": content, "isError": result.is_error})


def _http_server(app: ASGIApp) -> uvicorn.Server:
    """Prepare a server for `app`. What can fail does so here, where the run hears of it."""
    try:
        if importlib.util.find_spec("mcp") is None:
            raise ModuleNotFoundError("No module named 'mcp'")
        config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False)
        config.timeout_keep_alive = _IDLE_SECONDS
        config.load()
        return uvicorn.Server(config)
    except (Exception, SystemExit) as error:  # uvicorn exits on some failures, which would end the loop.
        raise SetupError(f"Cannot start the server for the agent's tools: {error!r}. {_REINSTALL}") from error


async def _load(*modules: str) -> None:
    """Import modules on a worker thread, so that the loop can go on listening to the provider."""
    for name in modules:
        await anyio.to_thread.run_sync(importlib.import_module, name)


def _content(part: Part) -> dict[str, str]:
    if part.data:
        return {"type": "image", "mimeType": part.mime, "data": part.base64}
    return {"type": "text", "text": part.text}


class _Handshake:
    """An ASGI application that answers MCP's handshake and tool list, and passes all else on to `rest`.

    Those answers are fixed, and `mcp` takes a second to import. From here they do not delay a first prompt.
    """

    def __init__(self, tools: Sequence[Mapping[str, Any]], rest: ASGIApp) -> None:
        self._tools = tools
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":  # There is no stream of notifications to get, and no session to end.
            return await Response(status_code=405, headers={"allow": "POST"})(scope, receive, send)
        start = await receive()
        while start.get("more_body") and len(start["body"]) < _LONGEST_BYTES:
            piece = await receive()
            start = {**piece, "body": start["body"] + piece.get("body", b"")}
        unread = [start]

        async def receive_from_start() -> Message:
            return unread.pop() if unread else await receive()

        return await (self._answer(start.get("body", b"")) or self._rest)(scope, receive_from_start, send)

    def _answer(self, body: bytes) -> Response | None:
        try:
            message = json.loads(body)
        except (ValueError, RecursionError):
            return None
        match message:
            case {"method": "server/discover", "id": int() | str() as id}:  # The provider then initializes.
                return _reply(id, error={"code": -32601, "message": "Method not found"})
            case {"method": "initialize", "id": int() | str() as id, "params": {"protocolVersion": wanted}}:
                server = {
                    "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[0],
                    "capabilities": {"tools": {"listChanged": False}},
                    "serverInfo": {"name": HOST_SERVER, "version": ""},
                }
                return _reply(id, result=server)
            case {"method": "notifications/initialized"}:
                return Response(status_code=202)
            case {"method": "tools/list", "id": int() | str() as id}:
                return _reply(id, result={"tools": self._tools})
        return None


class _FailedCalls:
    """An ASGI application that answers each tool call with an error, for the model and the user to see."""

    def __init__(self, problem: str) -> None:
        self._result = {"content": [_content(Part(problem))], "isError": True}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = _reply((await Request(scope, receive).json())["id"], result=self._result)
        except (ValueError, LookupError, TypeError):  # It is no request, so nobody waits for a result.
            response = Response(status_code=400)
        await response(scope, receive, send)


def _reply(id: int | str, **fields: object) -> Response:
    return Response(json.dumps({"jsonrpc": "2.0", "id": id, **fields}), media_type="application/json")
