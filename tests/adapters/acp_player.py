"""An agent that plays the script in its environment, for what no real one does on demand.

The script maps a method to a list of plays, one for each request. A play is a list of messages, of which
the last is the response. Everything that the agent receives goes to stderr. MCP has the same framing, so this
can play an MCP server too.
"""

import json
import os
import sys

plays = json.loads(os.environ["SCRIPT"])
DEFAULTS = {"initialize": {"protocolVersion": 1}, "session/new": {"sessionId": "s"}}


def receive():
    line = sys.stdin.readline() or sys.exit()
    print(line, end="", file=sys.stderr, flush=True)
    return json.loads(line)


while True:
    request = receive()
    method = request.get("method")
    if method and "id" in request:
        default = [{"result": DEFAULTS.get(method, {"stopReason": "end_turn"})}]
        *messages, response = plays[method].pop(0) if plays.get(method) else default
        for message in [*messages, {"id": request["id"], **response}]:
            if message == "wait":
                receive()
            else:
                print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
