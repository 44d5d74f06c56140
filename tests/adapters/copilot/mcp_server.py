"""An MCP server whose one tool says how it was reached. With --http, it prints its URL."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("marks", log_level="ERROR")


@server.tool(structured_output=False)
def mark(context: Context) -> str:
    request = context.request_context.request
    return request.headers["x-mark"] if request else os.environ["MARK"]


if "--http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=0)
    uvicorn.Server(config).run([listener])
else:
    server.run()
