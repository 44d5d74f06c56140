"""What only Claude Code has, on the real CLI."""

import base64
import json
import re
import struct
import threading
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentcell import Notice, ResumeError, Usage
from agentcell.driver import Part
from agentcell.testing import Call, ModelRequest, _messages
from agentcell_claude import Claude

KEY = "made-up-key-0123456789"


def allow_into(requests):
    return lambda request: requests.append(request) or True


@pytest.mark.parametrize(("everywhere", "changed"), [(False, 1), (True, 2)])
def test_an_edit_shows_the_diff_of_the_file(model, make, workspace, everywhere, changed):
    file = workspace / "notes.txt"
    file.write_text("above\nold one\nbetween\nold two\n")
    edit = {"file_path": str(file), "old_string": "old" if everywhere else "old one", "new_string": "new"}
    model.script(Call("Read", {"file_path": str(file)}), Call("Edit", edit | {"replace_all": everywhere}))
    make(approve=allow_into(requests := [])).run("Go")
    (request,) = requests  # Reading in the workspace is not asked.
    lines = request.ask.preview.text.splitlines()
    assert request.ask.title == "Change notes.txt"
    assert {" above", "-old one", " between"} <= set(lines)
    assert sum(line.startswith("+new") for line in lines) == file.read_text().count("new") == changed


def test_reading_outside_the_workspace_and_every_command_are_asked(model, make, tmp_path):
    (tmp_path / "outside.txt").write_text("OUTSIDE-TEXT")
    model.script(Call("Read", {"file_path": str(tmp_path / "outside.txt")}), Call("Bash", {"command": "ls"}))
    steps = make(approve="deny").run("Go").transcript.steps
    assert [len(step.decisions) for step in steps] == [1, 1]
    assert "OUTSIDE-TEXT" not in model.requests[-1].text


@pytest.mark.parametrize("accept", [True, False])
def test_a_plan_is_reviewed_and_accepting_it_approves_nothing_else(model, make, workspace, accept):
    def decide(request):
        asks.append(request.ask)
        request.approve() if accept and request.ask.type == "plan" else request.deny("MY-REASON")

    def write_plan(request):
        path = re.search(r"/\S+/plans/\S+\.md", request.text)[0]
        return Call("Write", {"file_path": path, "content": "1. Look\n2. Leap"})

    asks = []
    touch = Call("Bash", {"command": "touch made"})
    write = Call("Write", {"file_path": str(workspace / "made"), "content": "x"})
    model.script(Call("EnterPlanMode"), touch, write_plan, Call("ExitPlanMode"), write, "Done.")
    assert make(approve=decide).run("Go").text == "Done."
    assert [ask.tool for ask in asks] == ["Bash", "ExitPlanMode", "Write"]
    assert (asks[1].type, asks[1].preview) == ("plan", Part("1. Look\n2. Leap", "text/markdown"))
    assert ("approved your plan" in model.requests[-1].text) == accept
    assert not (workspace / "made").exists()


SUBAGENT = {"description": "Look", "prompt": "Look around", "subagent_type": "general-purpose"}


def test_a_subagent_is_asked_about_and_counted_but_gives_neither_answer_nor_plan(model, make):
    plan = Call("TodoWrite", {"todos": [{"content": "Look", "status": "pending", "activeForm": "Looking"}]})
    model.script(Call("Agent", SUBAGENT), [plan, Call("Bash", {"command": "ls"})], "SUBAGENT-WORDS", "Done.")
    result = make(approve=allow_into(requests := [])).run("Go")
    assert [request.tool for request in requests] == ["Bash"]
    assert [entry.kind for entry in result.transcript] == ["step", "step", "step", "text"]
    assert result.transcript.steps[0].result.parts == (Part("SUBAGENT-WORDS"),)
    assert (result.text, result.usage) == ("Done.", Usage(400, 80))


def test_a_subagent_gets_no_worktree_and_a_rule_has_every_page_asked(model, make):
    fetch = Call("WebFetch", {"url": model.url, "prompt": "Read it"})
    model.script(Call("Agent", SUBAGENT | {"isolation": "worktree"}), fetch, "Done.")
    result = make(approve="deny").run("Go")
    assert "isolation:* has been denied" in result.transcript.steps[0].result.parts[0].text
    # Left to itself, the CLI would ask about this address too, but not about the sites on a list of its own.
    (asked,) = (json.loads(line) for line in result.raw.stdout.splitlines() if "can_use_tool" in line)
    assert asked["request"]["matched_ask_rule"]["tool_name"] == "WebFetch"


class Direct(Claude):
    """Believes that it talks to the vendor."""

    async def connect(self, wire, setup):
        return await super().connect(wire, replace(setup, base_url=None))


@pytest.mark.parametrize(
    ("key", "header", "priced"),
    [
        ("ANTHROPIC_API_KEY", "x-api-key", True),
        ("ANTHROPIC_AUTH_TOKEN", "authorization", False),
        ("CLAUDE_CODE_OAUTH_TOKEN", "authorization", False),
    ],
)
def test_each_key_is_sent_and_only_an_api_key_has_a_cost(model, make, key, header, priced):
    result = make(Direct(base_url=model.url, credentials={key: KEY})).run("Hello")
    assert model.requests[-1].headers[header].endswith(KEY)
    assert (result.usage.cost is not None) == priced


def test_a_turn_costs_what_it_used_in_the_same_process_and_in_a_new_one(model, make):
    thread = make(model.driver(Direct())).thread("main")
    first, second = thread.run("Hello").usage, thread.run("Again").usage
    model.script(*[Call("Glob", {"pattern": "*"})] * 2, "Done.")
    third = thread.run("Look", spawn=True).usage  # More than all before it.
    assert first.cost > 0
    assert [second.cost, third.cost] == pytest.approx([first.cost, 3 * first.cost])
    assert (second.input_tokens, third.input_tokens) == (100, 300)


def test_the_rows_of_a_batch_are_each_counted_and_a_guessed_price_is_not_shown(model, make):
    rows = make(model.driver(Direct(model="unlisted"))).map("Greet", ["Ada", "Bob", "Eve"], concurrency=1)
    assert rows.usage == Usage(300, 60)


@pytest.mark.parametrize("damage", [{"files": {}}, {"state": {"session": "../../elsewhere"}}])
def test_a_checkpoint_that_the_cli_cannot_use_falls_back_on_the_transcript(model, make, store, damage):
    first = make().thread("main").run("ALPHA")
    turn = replace(store.turn(first.id), id="copy", thread="copy")
    store.commit(turn, replace(store.checkpoint(first.id), **damage), store.acquire("copy"))
    with pytest.raises(ResumeError):
        make().thread("copy", resume_only=True).run("BETA")
    result = make().thread("copy").run("BETA")
    assert isinstance(result.transcript[0], Notice)
    assert "User: ALPHA" in model.requests[-1].text


class _Bedrock(BaseHTTPRequestHandler):
    """Bedrock's streaming call: the Messages API's events, in AWS's binary frames."""

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.calls.append((self.path, self.headers["authorization"]))
        self.send_response(200)
        self.send_header("content-type", "application/vnd.amazon.eventstream")
        self.end_headers()
        request = ModelRequest(self.path, {}, body | {"stream": True})  # Bedrock has that in the path.
        for event in _messages.events(request, iter(["From Bedrock."])):
            data = event.partition("data: ")[2].strip().encode()
            self.wfile.write(_frame(json.dumps({"bytes": base64.b64encode(data).decode()}).encode()))

    def log_message(self, *_):
        pass


def _frame(payload):
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(struct.pack(f">B{len(k)}sBH", len(k), k, 7, len(v)) + v for k, v in fields.items())
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


@pytest.mark.parametrize(("region", "profile"), [("eu-west-1", "/model/eu."), (None, "/model/us.")])
@pytest.mark.real_cli
def test_a_bedrock_key_goes_to_bedrock_for_its_region(make, region, profile):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Bedrock) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            driver = Claude(base_url=url, region=region, credentials={"AWS_BEARER_TOKEN_BEDROCK": KEY})
            result = make(driver).run("Hello")
        finally:
            server.shutdown()
    path, authorization = server.calls[-1]
    assert (result.text, result.usage.cost, authorization) == ("From Bedrock.", None, f"Bearer {KEY}")
    assert path.startswith(profile)
    assert path.endswith("/invoke-with-response-stream")
