"""MCP's opening: what a provider asks its tool server before it sends a first prompt.

The answers are fixed, and `mcp` takes a second to import. Given from here, they do not make that prompt wait.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentcell.driver import HOST_SERVER

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
"""Those that begin with `initialize`, newest first."""
_LONGEST_BYTES = 2**16


class Opening:
    """An ASGI application that passes all other requests on to `rest`."""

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
