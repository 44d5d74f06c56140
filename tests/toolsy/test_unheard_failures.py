"""What a handler raises reaches whoever waits for it, even if it is no `Exception`."""

import asyncio
import queue

import pytest

from agentcell.toolsy import background


class Abort(BaseException):
    pass


@pytest.mark.parametrize("kind", [Abort, asyncio.CancelledError])
def test_on_done_hears_of_it(session_of, kind):
    async def fail():
        raise kind

    done = queue.Queue()
    session_of(background(fail, on_done=lambda _, outcome: done.put(outcome))).call("fail")
    assert kind.__name__ in done.get(timeout=10).error.message


def test_a_blocking_reader_hears_of_it(session_of):
    def fail():
        raise Abort

    with pytest.raises(Abort):
        list(session_of(fail).execute("fail"))
