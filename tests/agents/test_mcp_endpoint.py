"""The tool endpoint's opening, which is answered without the `mcp` package."""

import http.client
import json
import time
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import pytest
import uvicorn

from agentcell import _loop
from agentcell.agents import mcp_endpoint
from agentcell.driver import Part, ToolResult
from agentcell.testing import Call

TOOLS = [{"name": "echo", "description": "Repeats.", "inputSchema": {"type": "object"}}]


@pytest.fixture
def post():
    async def echo(_name, arguments):
        return ToolResult("", (Part(f"{len(arguments['text'])} characters"),))

    async def make():
        return mcp_endpoint.Endpoint(TOOLS)

    def post(body):
        kinds = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        connection.request("POST", "/mcp", body, {**kinds, **served.server.headers})
        response = connection.getresponse()
        return response.status, response.read().decode()

    served = _loop.wait(_loop.submit(make()))
    served.handler = echo
    serving = _loop.submit(served.serve())
    with closing(http.client.HTTPConnection(urlsplit(served.server.url).netloc, timeout=60)) as connection:
        yield post
    _loop.call_soon(served.stop)
    _loop.wait(serving)


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})


@pytest.mark.parametrize(("wanted", "given"), [("2025-06-18", "2025-06-18"), ("2099-01-01", "2025-11-25")])
def test_the_opening_is_valid_mcp(post, wanted, given):
    from mcp_types import InitializeResult, ListToolsResult

    assert json.loads(post(request("server/discover"))[1])["error"]["code"] == -32601
    answer = json.loads(post(request("initialize", protocolVersion=wanted))[1])
    assert (answer["id"], InitializeResult.model_validate(answer["result"]).protocol_version) == (7, given)
    assert post('{"jsonrpc": "2.0", "method": "notifications/initialized"}') == (202, "")
    listed = ListToolsResult.model_validate(json.loads(post(request("tools/list"))[1])["result"])
    assert [tool.name for tool in listed.tools] == ["echo"]


@pytest.mark.parametrize("length", [1, 3_000_000])
def test_a_call_arrives_whole_even_in_pieces(post, length):
    body = request("tools/call", name="echo", arguments={"text": "x" * length}).encode()
    for sent in (body, iter([body[:9], body[9:]])):
        assert f"{length} characters" in post(sent)[1]


@pytest.mark.parametrize(
    "body", [b"", b"\xff", b"[" * 60_000, b'{"method": "tools/list", "id": []}'], ids=len
)
def test_what_is_no_request_is_refused(post, body):
    assert post(body)[0] == 400


@pytest.fixture
def impatient_uvicorn(monkeypatch):
    """By default, it now closes an idle connection at once instead of after five seconds."""
    monkeypatch.setattr(uvicorn, "Config", partial(uvicorn.Config, timeout_keep_alive=0))


def test_a_connection_stays_open_while_the_model_thinks(impatient_uvicorn, post):
    call = request("tools/call", name="echo", arguments={"text": "xx"})
    post(call)
    time.sleep(0.1)
    assert "2 characters" in post(call)[1]


def test_only_a_call_waits_for_mcp(model, make, monkeypatch):
    loaded, load = [], mcp_endpoint._load

    async def noted(*modules):
        loaded.extend(modules)
        await load(*modules)

    def note() -> str:
        return "Noted"

    monkeypatch.setattr(mcp_endpoint, "_HEAD_START_SECONDS", None)
    monkeypatch.setattr(mcp_endpoint, "_load", noted)
    thread = make(tools=[note]).thread("main")
    thread.run("Hello")
    assert "mcp__agentcell__note" in model.requests[-1].text
    assert "mcp.server.lowlevel" not in loaded
    model.script(Call("note"), "Done.")
    thread.run("Take a note")
    assert "Noted" in model.requests[-1].text
