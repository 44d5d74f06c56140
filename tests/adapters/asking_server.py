"""An MCP server whose tool sends its arguments to the client as a request, and returns the answer.

It is written by hand, since a library would not send what the client has not declared that it takes.
"""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize", "id": id, "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "asking", "version": "1"}}
            send(id=id, result={"protocolVersion": version, **about})
        case {"method": "tools/list", "id": id}:
            send(id=id, result={"tools": [{"name": "ask-back", "inputSchema": {"type": "object"}}]})
        case {"method": "tools/call", "id": call, "params": {"arguments": request}}:
            send(id="asked", **request)
        case {"id": "asked", "result": answer}:
            send(id=call, result={"content": [], "structuredContent": answer})
        case {"id": id}:
            send(id=id, error={"code": -32601, "message": "Unknown"})
