"""The MCP server that the proxy tests start."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

server = MCPServer("sample", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
async def add(id: int, more: int, ctx: Context) -> dict[str, int]:
    """Add two numbers."""
    await ctx.report_progress(1, 2, "adding")
    return {"sum": id + more}


@server.tool(annotations=ToolAnnotations(destructive_hint=False), structured_output=False)
def draw():
    return [os.environ.get("CAPTION", "untitled"), Image(data=b"\x89PNG", format="png")]


@server.tool()
def refuse():
    raise ToolError("Not today.")


@server.tool()
def pid() -> dict[str, int]:
    return {"pid": os.getpid()}


@server.tool()
def die():
    os._exit(1)


@server.tool()
async def hang(ctx: Context):
    await ctx.report_progress(0)
    await asyncio.Event().wait()


if __name__ == "__main__":
    if sys.argv[1:]:  # The descriptor of a listening socket.
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
