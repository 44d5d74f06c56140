"""What the adapter sends and reads, against the schemas that the pinned CLI unpacks."""

import inspect
import json
import re

from jsonschema import Draft7Validator

from agentcell.driver import Wire
from agentcell.testing import Call
from agentcell_copilot import _connection, _turn

SAMPLING = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 9}}


def methods(group):
    if "rpcMethod" in group:
        return {group["rpcMethod"]: group["params"]}
    return {name: params for member in group.values() for name, params in methods(member).items()}


def test_requests_and_events_are_those_of_the_pinned_cli(
    make, model, asking_server, monkeypatch, tmp_path_factory
):
    async def record(wire, message, send=Wire.send):
        sent.append(message)
        await send(wire, message)

    sent = []
    monkeypatch.setattr(Wire, "send", record)
    agent = make(
        model.driver("copilot"),
        mcp={"poet": asking_server},
        approve=lambda request: request.ask.category != "shell",
    )
    plan = {"query": "INSERT INTO todos (id, title) VALUES ('a', 'Rhyme')", "description": "Plan"}
    model.script(
        [
            Call("ask-back", SAMPLING),
            Call("sql", plan),
            Call("bash", {"command": "ls", "description": "List"}),
        ],
        "Done.",
    )
    steps = agent.run(["Go", b"\x89PNG"]).transcript.steps
    (sampled,) = (step.result.parts[0].text for step in steps if step.call.arguments == SAMPLING)
    assert json.loads(sampled)["stopReason"] == "cancelled"  # Unanswered, the CLI would wait for ever.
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
