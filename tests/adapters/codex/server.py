"""An external MCP server: on stdio, or on the port that is its argument."""

import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("atlas", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def locate(city: str) -> str:
    return f"{city} is in {os.environ['COUNTRY']}"


if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
