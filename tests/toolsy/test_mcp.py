import socket
import subprocess
import sys
from pathlib import Path

import mcp_types
import psutil
import pytest
from mcp.server import Server

from agentcell.errors import UsageError
from agentcell.toolsy import Chunk, MCPTools, Progress, Registry

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


@pytest.fixture(scope="module")
def session():
    with MCPTools(COMMAND, env={"CAPTION": "a plot"}) as tools:
        yield Registry(tools).session()


def test_hints_become_flags(session):
    add, draw, refuse = (session.manifests[name] for name in ["add", "draw", "refuse"])
    assert (add.description, add.input_schema["required"]) == ("Add two numbers.", ["id", "more"])
    assert (add.read_only, add.idempotent, add.dangerous) == (True, True, False)
    assert (draw.read_only, draw.dangerous, refuse.dangerous) == (False, False, True)


def test_progress_and_structured_results(session):
    outcome = session.call("add", {"id": 1, "more": 2})
    assert outcome.chunks == (Chunk.of(Progress(1, 2, "adding")), Chunk.of({"sum": 3}))


def test_text_and_images(session):
    assert session.call("draw").chunks == (Chunk("a plot"), Chunk(b"\x89PNG", mime="image/png"))


def test_failures_on_either_side_are_values(session):
    assert session.call("add", {"id": "one"}).error.fixable == ("id", "more")
    assert "Not today." in session.call("refuse").error.message


@pytest.mark.anyio
async def test_async_use_and_closing(session_of, raises_code):
    async with MCPTools(COMMAND, prefix="far_") as tools:
        session = session_of(*tools)
        pid = (await session.acall("far_pid")).decode(dict)["pid"]
    assert not psutil.pid_exists(pid)
    with raises_code("UNAVAILABLE"):
        await session.acall("far_pid")


def test_over_http_and_closing_under_a_running_call(session_of, raises_code):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen([*COMMAND, str(listener.fileno())], pass_fds=[listener.fileno()]) as server,
    ):
        try:
            with MCPTools(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as tools:
                session = session_of(*tools)
                assert session.call("add", {"id": 1, "more": 2}).decode(dict) == {"sum": 3}
                chunks = iter(session.execute("hang"))
                assert next(chunks).progress == Progress(0)
            with raises_code("UNAVAILABLE"):
                next(chunks)
        finally:
            server.kill()


def test_a_server_that_dies_is_an_infrastructure_failure(session_of, raises_code):
    with MCPTools(COMMAND) as tools:
        for name in ("die", "pid"):
            with raises_code("UNAVAILABLE"):
                session_of(*tools).call(name)


@pytest.mark.parametrize(
    ("command", "timeout"),
    [
        (["no-such-program"], 30),
        ([sys.executable, "-c", "pass"], 30),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], 0.2),
    ],
)
def test_a_server_that_does_not_come_up(raises_code, command, timeout):
    tools = MCPTools(command, timeout=timeout)
    with raises_code("UNAVAILABLE"), tools:
        pytest.fail("It connected.")
    with pytest.raises(UsageError):
        list(tools)


def test_every_page_is_read_and_an_unusable_tool_is_left_out(caplog):
    async def list_tools(context, params):
        if params and params.cursor:
            return mcp_types.ListToolsResult(
                tools=[mcp_types.Tool(name="good", input_schema={"type": "object"})]
            )
        schema = {"type": "object", "$ref": "https://example.invalid/schema.json"}
        return mcp_types.ListToolsResult(
            tools=[mcp_types.Tool(name="bad", input_schema=schema)], next_cursor="2"
        )

    with MCPTools(Server("paged", on_list_tools=list_tools)) as tools:
        assert [tool.manifest.name for tool in tools] == ["good"]
    assert "'bad'" in caplog.text
