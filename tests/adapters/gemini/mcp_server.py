"""An external MCP server: on its standard streams, or on the listening socket whose descriptor is given."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("greeter", log_level="CRITICAL")


@server.tool()
def greet(name: str) -> str:
    return f"{os.environ['GREETING']} {name[:3]}"


if sys.argv[1:]:
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
