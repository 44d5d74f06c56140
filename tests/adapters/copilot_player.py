"""Stands in for Copilot CLI: agrees to every request, and answers a prompt with the events of a file.

At the event `wait`, it waits for the next request.
"""

import json
import sys
from pathlib import Path

script = json.loads(Path(sys.argv[1]).read_text())


def send(**message):
    body = json.dumps(message)
    print(f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)


def agree():
    header = sys.stdin.buffer.readline() or sys.exit()
    sys.stdin.buffer.readline()
    request = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    send(id=request["id"], result={"protocolVersion": script["protocol"]})
    return request


while request := agree():
    for event in script["events"] if request["method"] == "session.send" else ():
        if event["type"] == "wait":
            agree()
        else:
            send(method="session.event", params={"sessionId": request["params"]["sessionId"], "event": event})
