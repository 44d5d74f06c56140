"""The tool endpoint, as the `mcp` package's client and plain HTTP see it."""

import http.client
import json
import time
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp
import pytest
import uvicorn
from mcp.client.streamable_http import streamable_http_client

from agentcell import _loop
from agentcell.agents import mcp_endpoint
from agentcell.driver import Part, ToolResult
from support import eventually

TOOLS = [{"name": "echo", "description": "Repeats.", "inputSchema": {"type": "object"}}]


@pytest.fixture
def served():
    async def echo(_name, arguments):
        return ToolResult("", (Part(f"{len(arguments['text'])} characters"),))

    async def make():
        return mcp_endpoint.Endpoint(TOOLS)

    served = _loop.wait(_loop.submit(make()))
    served.handler = echo
    serving = _loop.submit(served.serve())
    yield served
    _loop.call_soon(served.stop)
    _loop.wait(serving)


@pytest.fixture
def connection(served):
    with closing(http.client.HTTPConnection(urlsplit(served.server.url).netloc, timeout=60)) as connection:
        yield connection


@pytest.fixture
def post(served, connection):
    def post(body):
        connection.request("POST", "/mcp", body, served.server.headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    return post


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


def test_the_reference_client_lists_and_calls(served):
    async def mirror(_name, arguments):
        return ToolResult("", (Part(arguments["text"]), Part(data=b"\x89PNG", mime="image/png")), True)

    async def use():
        async with (
            httpx2.AsyncClient(headers=served.server.headers) as http,
            mcp.Client(streamable_http_client(served.server.url, http_client=http)) as client,
        ):
            return await client.list_tools(), await client.call_tool("echo", {"text": text})

    served.handler, text = mirror, "é\r\n\ndata: 😀\u2028"
    listed, result = anyio.run(use)
    assert [tool.name for tool in listed.tools] == ["echo"]
    assert (result.content[0].text, result.content[1].data, result.is_error) == (text, "iVBORw==", True)


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("resources/list", {}, -32601),
        ("tools/call", {}, -32602),
        ("tools/call", {"name": "x", "arguments": 1}, -32602),
    ],
)
def test_a_request_that_cannot_be_served_gets_an_error(post, method, params, code):
    assert json.loads(post(request(method, **params))[1])["error"]["code"] == code
    assert json.loads(post(request("ping"))[1])["result"] == {}


def test_half_a_character_is_replaced_as_on_the_wire(served, post):
    async def mirror(_name, arguments):
        return ToolResult("", (Part(arguments["text"].encode().hex()),))

    served.handler = mirror
    assert "61efbfbd" in post(request("tools/call", name="echo", arguments={"text": "a\ud800"}))[1]


def test_a_call_past_the_limit_is_refused(post):
    assert post(b" " * (16 * 2**20 + 1)) == (413, "A call may have 16 MiB. Send less.")


def test_a_call_ends_when_the_provider_hangs_up(served, connection):
    async def wait(_name, _arguments):
        try:
            states.append("begun")
            await anyio.sleep_forever()
        finally:
            states.append("ended")

    served.handler, states = wait, []
    connection.request("POST", "/mcp", request("tools/call", name="echo"), served.server.headers)
    with connection.getresponse():  # The answer begins at once, however long the tool takes.
        eventually(lambda: states == ["begun"])
    connection.close()
    eventually(lambda: states == ["begun", "ended"])
