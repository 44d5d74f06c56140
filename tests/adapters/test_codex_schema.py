"""The adapter against the schema that the pinned Codex prints. A new pin that has drifted fails here."""

import ast
import json
import re
import subprocess
from importlib.resources import files

import anyio
import pytest
from jsonschema import Draft7Validator

from agentcell.driver import ProviderError, RPCError, Wire
from agentcell.testing import Call, Hold
from agentcell.toolsy import Yield
from agentcell_codex import Codex
from agentcell_codex._requests import Requests
from agentcell_codex._turn import Turn

pytestmark = pytest.mark.real_cli  # It writes the schemas.

ANSWERED = {
    "item/commandExecution/requestApproval",
    "item/fileChange/requestApproval",
    "item/tool/requestUserInput",
    "mcpServer/elicitation/request",
}
REFUSED = {
    *("applyPatchApproval", "execCommandApproval"),  # Of the first protocol.
    *("attestation/generate", "item/tool/call"),  # For clients that offer these.
    "item/permissions/requestApproval",  # It widens a sandbox, and there is none.
}
FATAL = {"account/chatgptAuthTokens/refresh"}

SHOWN = {
    "agentMessage",
    "reasoning",
    "commandExecution",
    "fileChange",
    "mcpToolCall",
    "sleep",
    "contextCompaction",
}
UNSHOWN = {
    *("userMessage", "functionCallOutput", "dynamicToolCall"),  # What a client sends or serves.
    *("plan", "enteredReviewMode", "exitedReviewMode"),  # Of modes that are never entered.
    *("hookPrompt", "collabAgentToolCall", "subAgentActivity", "webSearch", "imageView", "imageGeneration"),
}

FORM = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    """By the name of their file."""
    folder = tmp_path_factory.mktemp("schema")
    package, _, binary = Codex.spec.bundled.partition("/")
    command = [
        files(package) / binary,
        "app-server",
        "generate-json-schema",
        "--experimental",
        "--out",
        folder,
    ]
    subprocess.run(command, env={"HOME": str(folder)}, check=True, capture_output=True)
    return {file.stem: json.loads(file.read_text()) for file in folder.glob("*.json")}


def variants(schema, tag):
    return {option["properties"][tag]["enum"][0]: option["properties"] for option in schema["oneOf"]}


def check(value, schema):
    """Codex passes over a field that it does not know, and so does its schema. Here that is an error."""
    Draft7Validator(schema).validate(value)
    assert value.keys() <= {name for one in schema.get("oneOf", [schema]) for name in one["properties"]}


def name_of(reference):
    return reference["$ref"].rpartition("/")[2]


def test_every_kind_of_message_that_is_sent_is_valid(
    schemas, model, make, asking_server, workspace, monkeypatch
):
    async def record(wire, message):
        sent.append(json.loads(json.dumps(message)))
        await send(wire, message)

    def decide(request):
        if request.ask.type == "question":
            request.answer("Biscoe")
        elif request.ask.category == "edit":
            request.deny("Not that.")
        else:
            request.approve()

    def finish() -> None:
        raise Yield("Finished.")

    sent, send = [], Wire.send
    monkeypatch.setattr(Wire, "send", record)
    patch = json.dumps("*** Begin Patch\n*** Add File: new\n+text\n*** End Patch")
    question = {"id": "q", "header": "", "question": "Which?", "options": [{"label": "A", "description": ""}]}
    model.script(
        Call("exec", {"input": f"await tools.apply_patch({patch})"}),
        Call("request_user_input", {"questions": [question]}),
        Call("ask_back", {"method": "elicitation/create", "params": FORM}),
        Call("exec_command", {"cmd": "sleep 600", "yield_time_ms": 250}),
        Call("finish"),
        [Hold(), "Too late."],
    )
    servers = {"forms": asking_server}
    thread = make(model.driver("codex"), tools=[finish], mcp=servers, approve=decide).thread("main")
    first = thread.run("Go")
    assert [part.text for part in first.transcript.steps[1].result.parts] == ['{"action": "decline"}']
    (skill := workspace / ".agents" / "skills" / "new").mkdir(parents=True)  # It makes the thread reload.
    (skill / "SKILL.md").write_text("---\nname: new\ndescription: New\n---\n")
    model.script('{"result": 1}')
    assert thread.run(["Count", b"\x89PNG\r\n\x1a\n"], output=int).value == 1

    requests, definitions = (
        variants(schemas["ClientRequest"], "method"),
        schemas["ClientRequest"]["definitions"],
    )
    received = map(json.loads, first.raw.stdout.splitlines())
    asked = {message["id"]: message["method"] for message in received if {"id", "method"} <= message.keys()}
    for message in sent:
        match message:
            case {"id": _, "method": method, "params": params}:
                check(params, definitions[name_of(requests[method]["params"])] | {"definitions": definitions})
            case {"method": method}:
                assert method in variants(schemas["ClientNotification"], "method")
            case _:
                params = variants(schemas["ServerRequest"], "method")[asked[message["id"]]]["params"]
                check(message["result"], schemas[name_of(params).replace("Params", "Response")])
    assert set(asked.values()) == ANSWERED
    assert {message.get("method") for message in sent} >= source_words() & requests.keys()


def test_every_request_of_codex_gets_an_answer_or_ends_the_turn(schemas, tmp_path):
    async def ask():
        requests = Requests(None, Turn(None, tmp_path, 0, set()), tell=None)
        for method in REFUSED | FATAL:
            with pytest.raises(RPCError if method in REFUSED else ProviderError):
                await requests.answer(method, {})

    assert variants(schemas["ServerRequest"], "method").keys() == ANSWERED | REFUSED | FATAL
    anyio.run(ask)


def test_every_kind_of_item_is_shown_or_cannot_come(schemas):
    assert (
        variants(schemas["ServerNotification"]["definitions"]["ThreadItem"], "type").keys() == SHOWN | UNSHOWN
    )
    assert source_words() >= SHOWN


def test_every_method_field_and_value_that_the_source_names_is_in_the_schema(schemas):
    known = set(re.findall(r'"([\w/]+)"', json.dumps(schemas["codex_app_server_protocol.schemas"])))
    named = {word for word in source_words() if re.fullmatch(r"[a-z]+([A-Z/][a-zA-Z]+)+", word)}
    assert named - known == set()


def source_words():
    """The strings in the modules that speak the wire."""
    names = ("_connection", "_requests", "_settings", "_tools", "_turn")
    trees = (ast.parse((files("agentcell_codex") / f"{name}.py").read_text()) for name in names)
    return {str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
