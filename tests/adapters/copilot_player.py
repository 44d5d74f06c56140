"""Stands in for Copilot CLI: agrees to every request, and answers a prompt with the events of a file."""

import json
import sys
from pathlib import Path

script = json.loads(Path(sys.argv[1]).read_text())


def send(**message):
    body = json.dumps(message)
    print(f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)


while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    request = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    send(id=request["id"], result={"protocolVersion": script["protocol"]})
    if request["method"] == "session.send":
        for event in script["events"]:
            send(method="session.event", params={"sessionId": request["params"]["sessionId"], "event": event})
