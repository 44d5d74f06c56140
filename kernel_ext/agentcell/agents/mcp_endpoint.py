"""Serves the host's tools to one provider process: MCP on a loopback port, behind a token of its own."""

import hmac
import importlib
import json
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
import anyio.to_thread
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentcell.driver import HOST_SERVER, MCPServer, Part, ToolResult, side_tasks

Handler = Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]

MAX_REQUEST_BYTES = 16 * 2**20
_HEAD_START_SECONDS = 1
_IDLE_SECONDS = 10**8
"""Only the provider hangs up. A call that it sends just as an idle connection closes fails, with no retry."""
_BETWEEN_TURNS = ToolResult("", (Part("Tools can be called only during a turn."),), is_error=True)

for _library in ("mcp", "uvicorn"):  # With no handler, a dropped connection would print into the notebook.
    logging.getLogger(_library).addHandler(logging.NullHandler())
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
"""Those that begin with `initialize`, newest first."""
_LONGEST_BYTES = 2**16


class Endpoint:
    """The port listens at once, so the provider can start while `serve` is still importing its libraries."""

    _mcp: ASGIApp

    def __init__(self, tools: Sequence[Mapping[str, Any]]) -> None:
        self.handler: Handler | None = None
        """Set for the length of a turn."""
        self._tools = tools
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._authorization = f"Bearer {secrets.token_urlsafe(32)}"
        self._called, self._ready, self._stopped = anyio.Event(), anyio.Event(), anyio.Event()
        url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        self.server = MCPServer(url, {"Authorization": self._authorization})

    def stop(self) -> None:
        self._stopped.set()

    async def serve(self) -> None:
        """Answer requests until `stop` is called."""
        with self._socket:
            await _load("uvicorn")
            import uvicorn

            app = self._guard(_Handshake(self._tools, self._pass_to_mcp))
            config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False)
            config.timeout_keep_alive = _IDLE_SECONDS
            server = uvicorn.Server(config)

            async def exit_when_stopped() -> None:
                await self._stopped.wait()
                server.should_exit = server.force_exit = True

            async with side_tasks() as tasks:
                tasks.start_soon(exit_when_stopped)
                tasks.start_soon(self._run_mcp)
                await server.serve([self._socket])

    async def _run_mcp(self) -> None:
        """Importing it holds up every other thread, so it begins once the first prompt should be out."""
        with anyio.move_on_after(_HEAD_START_SECONDS):
            await self._called.wait()
        await _load("mcp.server.lowlevel", "mcp.server.streamable_http_manager")
        from mcp.server.lowlevel import Server
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        # Stateless, so no session can expire under a long call. Answers are event streams, because
        # providers give up on a plain JSON answer after a minute.
        manager = StreamableHTTPSessionManager(
            Server(HOST_SERVER, on_call_tool=self._call_tool),
            stateless=True,
            max_request_body_size=MAX_REQUEST_BYTES,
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


async def _load(*modules: str) -> None:
    """Import off the loop, which has a provider to listen to."""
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


def _reply(id: int | str, **fields: object) -> Response:
    return Response(json.dumps({"jsonrpc": "2.0", "id": id, **fields}), media_type="application/json")
