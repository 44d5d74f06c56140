import asyncio
import logging
import logging.handlers
import queue
import threading

import pytest

from agentcell.errors import UsageError
from agentcell.toolsy import background


class Finished(queue.Queue):
    def __call__(self, task_id, outcome):
        self.put((task_id, outcome))

    def outcome(self):
        return self.get(timeout=30)[1]


@pytest.fixture
def finished():
    return Finished()


async def count(to: int):
    for number in range(to):
        yield number


def crash():
    raise KeyError


def test_accepted_at_once_with_middleware_around_the_work(session_of, finished):
    release, seen = threading.Event(), []

    def work(items: list[int]):
        release.wait(30)
        return items

    async def watch(env, proceed):
        async for chunk in proceed():
            seen.append(chunk.text)
            yield chunk

    arguments = {"items": [1]}
    session = session_of(background(work, on_done=finished), middleware=[watch])
    # The caller's loop is gone before the work ends.
    accepted = asyncio.run(session.acall("work", arguments, id="c1")).decode(dict)
    assert (accepted["status"], seen) == ("accepted", [])
    arguments["items"].clear()
    release.set()
    task_id, outcome = finished.get(timeout=30)
    assert (task_id, outcome.id, outcome.decode(list), seen) == (accepted["task_id"], "c1", [1], ["[1]"])


def test_validation_and_policy_come_before_acceptance(session_of, raises_code):
    session = session_of(background(count), policies=[lambda env: False])
    assert session.call("count").error.fixable == ("to",)
    with raises_code("POLICY_DENIED"):
        session.call("count", {"to": 1})


def test_nesting_is_refused():
    with pytest.raises(UsageError, match="already"):
        background(background(count).replace(name="renamed"))


def test_a_thousand_chunks_are_collected_and_no_more(session_of, finished):
    session = session_of(background(count, on_done=finished))
    session.call("count", {"to": 1000})
    assert finished.outcome().decode(int) == 999
    session.call("count", {"to": 10**9})
    outcome = finished.outcome()
    assert (outcome.error.code, len(outcome.chunks)) == ("CHUNK_LIMIT_EXCEEDED", 1001)
    assert "more than 1,000 chunks" in outcome.error.message


def test_crashes_and_timeouts_reach_an_async_callback(session_of, finished):
    async def report(task_id, outcome):
        finished(task_id, outcome)

    async def hang():
        await asyncio.Event().wait()

    session = session_of(background(crash, on_done=report), background(hang, on_done=report, timeout=0))
    for name, code in [("crash", "INTERNAL"), ("hang", "TIMEOUT")]:
        session.call(name)
        assert finished.outcome().error.code == code


@pytest.mark.parametrize("on_done", [None, lambda task_id, outcome: 1 / 0])
def test_a_failure_with_nobody_to_hear_it_is_logged(session_of, monkeypatch, on_done):
    records = queue.Queue()
    handler = logging.handlers.QueueHandler(records)
    monkeypatch.setattr(logging.getLogger("agentcell.toolsy"), "handlers", [handler])
    accepted = session_of(background(crash, on_done=on_done)).call("crash").decode(dict)
    assert accepted["task_id"] in records.get(timeout=30).message
