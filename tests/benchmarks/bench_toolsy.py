"""The two speed targets of toolsy, each beside its peer in the same run. Exits with 1 on a miss."""

import asyncio
import sys

from mcp.server.mcpserver import MCPServer
from measure import Row, milliseconds, race, report

from agentcell.toolsy import Registry, tool

ROUNDS = 60
CALLS = 500
ARGUMENTS = {"a": 2, "b": 3}


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def session_of(size):
    return Registry(tool(add, name=f"add{number}") for number in range(size)).session()


def microseconds(runner, call, name):
    """A contender whose figure is the time of one call."""

    async def calls():
        for _ in range(CALLS):
            await call(name, ARGUMENTS)

    return lambda _: milliseconds(runner.run, calls()) / CALLS * 1e3


def rows(runner):
    # The server's own method is the fastest way through mcp: no client, and no transport.
    server = MCPServer("bench")
    server.add_tool(add)
    small, large = session_of(10), session_of(1000)
    assert runner.run(server.call_tool("add", ARGUMENTS)).structured_content == {"result": 5}
    assert runner.run(small.acall("add9", ARGUMENTS)).decode(int) == 5
    assert runner.run(large.acall("add999", ARGUMENTS)).decode(int) == 5

    among_few = microseconds(runner, small.acall, "add9")
    ours, peer = race(ROUNDS, among_few, microseconds(runner, server.call_tool, "add"))
    yield Row("A call through a session", ours, "µs", "`mcp`'s `call_tool`", peer).ratio(most=1)
    many, few = race(ROUNDS, microseconds(runner, large.acall, "add999"), among_few)
    yield Row("A call among 1,000 tools", many, "µs", "among 10", few).ratio(most=1.2)


if __name__ == "__main__":
    with asyncio.Runner() as runner:
        sys.exit(report(rows(runner)))
