"""An external MCP server whose one tool says how it was reached. With --http, it prints its URL."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ToolAnnotations

BY_URL = "--http" in sys.argv
server = MCPServer("marks", log_level="CRITICAL")


@server.tool("far" if BY_URL else "near", annotations=ToolAnnotations(read_only_hint=not BY_URL))
def mark(context: Context, text: str) -> str:
    sign = context.request_context.request.headers["x-mark"] if BY_URL else os.environ["MARK"]
    return f"{sign} {text[:3]}"


if BY_URL:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=0)
    uvicorn.Server(config).run([listener])
else:
    server.run()
