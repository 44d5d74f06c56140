"""What the adapter sends and reads, against the schemas that the pinned CLI unpacks."""

import inspect
import json
import re
import sys

from jsonschema import Draft7Validator

from agentcell.driver import Wire
from agentcell.testing import Call
from agentcell_copilot import _connection, _turn

SAMPLING_SERVER = """
import json, sys
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for request in map(json.loads, sys.stdin):
    match request:
        case {"method": "initialize", "id": id, "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "poet", "version": "1"}}
            send(id=id, result={"protocolVersion": version, **about})
        case {"method": "tools/list", "id": id}:
            send(id=id, result={"tools": [{"name": "rhyme", "inputSchema": {"type": "object"}}]})
        case {"method": "tools/call", "id": call}:
            send(id="s", method="sampling/createMessage", params={"messages": [], "maxTokens": 9})
        case {"id": "s", "result": {"stopReason": "cancelled"}}:
            send(id=call, result={"content": [{"type": "text", "text": "SAMPLING-REFUSED"}]})
        case {"id": id}:
            send(id=id, error={"code": -32601, "message": "Unknown"})
"""


def methods(group):
    if "rpcMethod" in group:
        return {group["rpcMethod"]: group["params"]}
    return {name: params for member in group.values() for name, params in methods(member).items()}


def test_requests_and_events_are_those_of_the_pinned_cli(make, model, monkeypatch, tmp_path_factory):
    async def record(wire, message, send=Wire.send):
        sent.append(message)
        await send(wire, message)

    sent = []
    monkeypatch.setattr(Wire, "send", record)
    poet = {"command": sys.executable, "args": ["-c", SAMPLING_SERVER]}
    agent = make(
        model.driver("copilot"), mcp={"poet": poet}, approve=lambda request: request.ask.category != "shell"
    )
    plan = {"query": "INSERT INTO todos (id, title) VALUES ('a', 'Rhyme')", "description": "Plan"}
    model.script(
        [Call("rhyme"), Call("sql", plan), Call("bash", {"command": "ls", "description": "List"})], "Done."
    )
    agent.run(["Go", b"\x89PNG"])
    assert "SAMPLING-REFUSED" in model.requests[-1].text  # Unanswered, the CLI would wait for ever.
    model.script(*['{"n": 1}'] * 3)
    assert agent.map("Count", ["a", "b", "c"], output=dict[str, int], concurrency=1).errors == {}

    (schemas,) = (tmp_path_factory.getbasetemp() / "cache").glob("agentcell/copilot/pkg/*/*/schemas")
    api = json.loads((schemas / "api.schema.json").read_text())
    known = methods(api["server"]) | methods(api["session"])
    sdk = (schemas.parent / "copilot-sdk" / "index.js").read_text()
    create = re.search(r'(?s)sendRequest\("session.create", \{(.*?)\}\);', sdk)[1]
    options = {*re.findall(r"(\w+):", create), *api["definitions"]["SessionOpenOptions"]["properties"]}

    requests = [(message["method"], message["params"]) for message in sent if "method" in message]
    assert {"sessions.close", "session.plan.readSqlTodos"} <= dict(requests).keys()
    for name, refusal in _connection._REFUSALS.values():
        requests.append((f"session.ui.handlePending{name}", {"sessionId": "s", "requestId": "r", **refusal}))
    for method, params in requests:
        if method == "session.create":
            assert params.keys() <= options
        else:
            Draft7Validator({**known[method], "definitions": api["definitions"]}).validate(params)

    events = (schemas / "session-events.schema.json").read_text()
    source = inspect.getsource(_turn) + inspect.getsource(_connection)
    read = {name for line in re.findall(r"case .*", source) for name in re.findall(r'"(\w+\.\w+)"', line)}
    assert "session.idle" in read
    read = read - {"session.event"} | _connection._REFUSALS.keys()
    assert [name for name in read if f'"const": "{name}"' not in events] == []
