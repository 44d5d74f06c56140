"""At most 32 sync calls of a tool run at once, and waiting for a place never becomes a deadlock."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from agentcell.toolsy import background, tool

LIMIT = 32


class Gate:
    """A tool that blocks until it is opened, and notes the thread of each call."""

    def __init__(self):
        self.opened, self.threads, self._arrived = threading.Event(), [], threading.Semaphore(0)

    def wait(self) -> bool:
        self.threads.append(threading.current_thread())
        self._arrived.release()
        return self.opened.wait(60)

    def expect(self, calls):
        assert all(self._arrived.acquire(timeout=30) for _ in range(calls))


@pytest.fixture
def gate():
    yield (gate := Gate())
    gate.opened.set()


def tool_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("agentcell-tool")}


@pytest.mark.anyio
async def test_a_thousand_calls_take_turns(session_of, gate):
    session, before = session_of(gate.wait), tool_threads()
    calls = asyncio.gather(*(session.acall("wait") for _ in range(1000)))
    await asyncio.to_thread(gate.expect, LIMIT)
    assert len(tool_threads() - before) == LIMIT
    gate.opened.set()
    assert [outcome.decode(bool) for outcome in await calls] == [True] * 1000


def test_background_calls_are_accepted_at_once_and_take_turns(session_of, gate):
    done, before = queue.Queue(), tool_threads()
    session = session_of(background(gate.wait, on_done=lambda _, outcome: done.put(outcome)))
    for _ in range(200):
        assert session.call("wait").decode(dict)["status"] == "accepted"
    gate.expect(LIMIT)
    assert len(tool_threads() - before) == LIMIT
    gate.opened.set()
    assert all(done.get(timeout=30).decode(bool) for _ in range(200))


@pytest.mark.anyio
async def test_each_generator_stays_on_its_thread(session_of):
    def where():
        for _ in range(3):
            yield threading.get_ident()

    session = session_of(where)
    for outcome in await asyncio.gather(*(session.acall("where") for _ in range(200))):
        assert len({chunk.text for chunk in outcome.chunks}) == 1


@pytest.mark.anyio
async def test_abandoned_calls_hold_no_place_and_those_that_waited_never_run(session_of, gate):
    session = session_of(gate.wait, tool(lambda: "Free", name="other"))
    calls = [asyncio.create_task(session.acall("wait")) for _ in range(3 * LIMIT)]
    await asyncio.to_thread(gate.expect, LIMIT)
    assert (await session.acall("other")).decode(str) == "Free"
    for call in calls:
        call.cancel()
    later = asyncio.gather(*(session.acall("wait") for _ in range(LIMIT)))
    await asyncio.to_thread(gate.expect, LIMIT)
    gate.opened.set()
    await later
    assert len(gate.threads) == 2 * LIMIT


def test_background_calls_that_time_out_hold_no_place(session_of, gate):
    done = queue.Queue()
    session = session_of(background(gate.wait, timeout=0.2, on_done=lambda _, outcome: done.put(outcome)))
    for _ in range(LIMIT):
        session.call("wait")
    assert {done.get(timeout=30).error.code for _ in range(LIMIT)} == {"TIMEOUT"}
    assert session_of(tool(lambda: "Free", name="wait")).call("wait").decode(str) == "Free"


def test_tools_that_fill_every_place_can_call_tools(session_of):
    full = threading.Barrier(LIMIT, timeout=30)

    def leaf() -> int:
        return 1

    def nested(depth: int) -> int:
        full.wait()
        if depth:
            return session.call("nested", {"depth": depth - 1}).decode(int) + 1
        with ThreadPoolExecutor(1) as own:
            return own.submit(session.call, "leaf").result().decode(int)

    session = session_of(nested, leaf)
    with ThreadPoolExecutor(2 * LIMIT) as callers:
        outcomes = callers.map(lambda _: session.call("nested", {"depth": 2}), range(2 * LIMIT))
        assert {outcome.decode(int) for outcome in outcomes} == {3}


def test_more_streams_than_places_can_be_read_in_step(session_of):
    def count():
        yield from range(2)

    session = session_of(count)
    with ExitStack() as stack:
        streams = [stack.enter_context(session.execute("count")) for _ in range(LIMIT + 1)]
        assert [{chunk.text for chunk in row} for row in zip(*streams, strict=True)] == [{"0"}, {"1"}]


@pytest.mark.anyio
async def test_a_blocking_call_does_not_wait_for_the_loop_that_it_blocks(session_of, gate):
    session = session_of(gate.wait)
    calls = asyncio.gather(*(session.acall("wait") for _ in range(2 * LIMIT)))
    await asyncio.to_thread(gate.expect, LIMIT)
    gate.opened.set()
    assert session.call("wait").decode(bool)
    await calls
