"""Serves the host's tools to one provider process: MCP on a loopback port, behind a token of its own."""

import base64
import hmac
import importlib
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread

from agentcell.driver import HOST_SERVER, MCPServer, Part, ToolResult, side_tasks

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

Handler = Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]

MAX_REQUEST_BYTES = 16 * 2**20
_BETWEEN_TURNS = ToolResult("", (Part("Tools can be called only during a turn."),), is_error=True)

for _library in ("mcp", "uvicorn"):  # With no handler, a dropped connection would print into the notebook.
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Endpoint:
    """The port listens at once, so the provider can start while `serve` is still importing `mcp`."""

    def __init__(self, tools: Sequence[Mapping[str, Any]]) -> None:
        self.handler: Handler | None = None
        """Set for the length of a turn."""
        self._tools = tools
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._authorization = f"Bearer {secrets.token_urlsafe(32)}"
        self._stopped = anyio.Event()
        url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        self.server = MCPServer(url, {"Authorization": self._authorization})

    def stop(self) -> None:
        self._stopped.set()

    async def serve(self) -> None:
        """Answer requests until `stop` is called."""
        with self._socket:
            await anyio.to_thread.run_sync(_import_libraries)
            import uvicorn
            from mcp.server.lowlevel import Server
            from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

            tools = Server(HOST_SERVER, on_list_tools=self._list_tools, on_call_tool=self._call_tool)
            # Stateless, so no session can expire under a long call. Answers are event streams, because
            # providers give up on a plain JSON answer after a minute.
            manager = StreamableHTTPSessionManager(
                tools, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
            )
            app = self._guard(manager.handle_request)
            server = uvicorn.Server(
                uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False)
            )

            async def exit_when_stopped() -> None:
                await self._stopped.wait()
                server.should_exit = server.force_exit = True

            async with manager.run(), side_tasks() as tasks:
                tasks.start_soon(exit_when_stopped)
                await server.serve([self._socket])

    def _guard(self, app: "ASGIApp") -> "ASGIApp":
        from starlette.responses import Response

        async def guarded(scope: "Scope", receive: "Receive", send: "Send") -> None:
            given = dict(scope["headers"]).get(b"authorization", b"")
            allowed = hmac.compare_digest(given, self._authorization.encode())
            await (app if allowed else Response(status_code=401))(scope, receive, send)

        return guarded

    async def _list_tools(self, _context: object, _params: object) -> Any:
        from mcp_types import ListToolsResult

        return ListToolsResult.model_validate({"tools": self._tools})

    async def _call_tool(self, _context: object, params: Any) -> Any:
        from mcp_types import CallToolResult

        result = await self.handler(params.name, params.arguments or {}) if self.handler else _BETWEEN_TURNS
        content = [_content(part) for part in result.parts or [Part("Done.")]]
        return CallToolResult.model_validate({"content": content, "isError": result.is_error})


def _import_libraries() -> None:
    for name in ("uvicorn", "mcp.server.lowlevel", "mcp.server.streamable_http_manager"):
        importlib.import_module(name)


def _content(part: Part) -> dict[str, str]:
    if part.data:
        return {"type": "image", "mimeType": part.mime, "data": base64.b64encode(part.data).decode()}
    return {"type": "text", "text": part.text}
