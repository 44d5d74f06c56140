"""The two speed targets of toolsy, each beside its peer in the same run. Exits with 1 on a miss."""

import asyncio
import statistics
import sys
import time

from mcp.server.mcpserver import MCPServer

from agentcell.toolsy import Registry, tool

ROUNDS = 60
CALLS = 200
ARGUMENTS = {"a": 2, "b": 3}


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def session_of(size):
    return Registry(tool(add, name=f"add{number}") for number in range(size)).session()


async def race(*contenders):
    """Give each one's median microseconds a call. They take turns, so that a busy machine slows all alike."""
    times = {contender: [] for contender in contenders}
    for number in range(ROUNDS):
        for call, name in contenders[:: 1 if number % 2 else -1]:
            started = time.perf_counter()
            for _ in range(CALLS):
                await call(name, ARGUMENTS)
            times[call, name].append((time.perf_counter() - started) / CALLS * 1e6)
    return [statistics.median(samples) for samples in times.values()]


async def main():
    # The server's own method is the fastest way through mcp: no client, and no transport.
    server = MCPServer("bench")
    server.add_tool(add)
    small, large = session_of(10), session_of(1000)
    assert (await server.call_tool("add", ARGUMENTS)).structured_content == {"result": 5}
    assert (await small.acall("add9", ARGUMENTS)).decode(int) == 5
    assert (await large.acall("add999", ARGUMENTS)).decode(int) == 5

    rows = [
        ("session against mcp call_tool", 1.0, *await race((small.acall, "add9"), (server.call_tool, "add"))),
        ("1,000 tools against 10", 1.2, *await race((large.acall, "add999"), (small.acall, "add9"))),
    ]
    print(f"{'':32}{'us/call':>9}{'peer':>9}{'ratio':>8}{'target':>8}")
    for label, target, ours, peer in rows:
        verdict = "ok" if ours <= peer * target else "MISS"
        print(f"{label:32}{ours:9.1f}{peer:9.1f}{ours / peer:8.2f}{target:8.2f}  {verdict}")
    return any(ours > peer * target for _, target, ours, peer in rows)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
