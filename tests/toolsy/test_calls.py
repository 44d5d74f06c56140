import asyncio
import contextvars
import datetime
import functools
import queue
import sys
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import anyio
import pytest

from agentcell.errors import UsageError
from agentcell.toolsy import Chunk, Halt, Pause, Progress, RunEnv, Session, ToolError, UIAction, Yield, tool

STEPS = [Progress(1, 2, "half"), UIAction("open", {"tab": 1}), Chunk(b"\x89PNG", mime="image/png"), {"n": 1}]


def sync_steps():
    yield from STEPS[:-1]
    return STEPS[-1]


async def async_steps():
    for step in STEPS:
        yield step


def raising(error, **options):
    def fail():
        raise error

    return tool(fail, **options)


@pytest.mark.parametrize("function", [sync_steps, async_steps])
def test_call_folds_what_execute_streams(session_of, function):
    session, seen = session_of(function), []
    outcome = session.call(function.__name__, on_chunk=seen.append)
    assert list(outcome.chunks) == seen == list(session.execute(function.__name__))
    assert (seen[0].progress, seen[1].control, seen[2]) == tuple(STEPS[:3])
    assert outcome.decode(dict[str, int]) == seen[3].decode(dict) == {"n": 1}
    assert (outcome.error, outcome.control) == (None, None)


@pytest.mark.anyio
@pytest.mark.parametrize("function", [sync_steps, async_steps])
async def test_async_and_blocking_forms_agree_inside_a_running_loop(session_of, function):
    session, name = session_of(function), function.__name__
    streamed = tuple([chunk async for chunk in session.execute(name)])
    assert streamed == (await session.acall(name)).chunks == session.call(name).chunks


def test_a_call_carries_its_id_and_attachments(session_of):
    def describe(env: RunEnv):
        return [env.call.id, env.call.arguments, [(a.mime, a.text) for a in env.call.attachments]]

    outcome = session_of(describe).call("describe", b"{ }", id="c1", attachments=[Chunk("a,b", "text/csv")])
    assert (outcome.id, outcome.name) == ("c1", "describe")
    assert outcome.decode(list) == ["c1", "{ }", [["text/csv", "a,b"]]]


@pytest.mark.parametrize(
    ("signal", "completion"),
    [(Pause("sure?"), "continue"), (Yield([1]), "silent_yield"), (Halt("no"), "halt")],
)
def test_a_signal_ends_the_call_and_sets_the_completion(session_of, signal, completion):
    outcome = session_of(raising(signal, completion="halt")).call("fail")
    assert (outcome.control, outcome.completion, outcome.error) == (signal, completion, None)


def test_the_result_of_a_yield_decodes(session_of):
    assert session_of(raising(Yield([1]))).call("fail").decode(list[int]) == [1]


def test_the_completion_policy_applies_only_to_a_success(session_of):
    session = session_of(tool(lambda x: x, name="finish", completion="halt"))
    assert session.call("finish", {"x": 1}).completion == "halt"
    assert session.call("finish", {}).completion == "continue"


@pytest.mark.parametrize("wrap", [lambda error: error, lambda error: ExceptionGroup("tasks", [error])])
def test_a_business_failure_is_a_value(session_of, raises_code, wrap):
    outcome = session_of(raising(wrap(ToolError("Sold out.", code="SOLD_OUT", retryable=True)))).call("fail")
    assert (outcome.error.code, outcome.error.retryable, outcome.result) == ("SOLD_OUT", True, None)
    assert (outcome.chunks[0].is_error, outcome.chunks[0].text) == (True, "Sold out.")
    with raises_code("SOLD_OUT"):
        outcome.decode(str)


def test_an_error_chunk_is_not_hidden_by_a_later_result(session_of):
    def mixed():
        yield Chunk("<b>no</b>", mime="text/html", is_error=True)
        yield 1

    assert session_of(mixed).call("mixed").error.message == "<b>no</b>"


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (ValueError("hunter2"), "INTERNAL"),
        (SystemExit("hunter2"), "INTERNAL"),
        (StopIteration("hunter2"), "INTERNAL"),
        (KeyboardInterrupt("hunter2"), "INTERNAL"),
        (TimeoutError("hunter2"), "TIMEOUT"),
    ],
)
def test_an_infrastructure_failure_raises_from_call_and_execute(session_of, raises_code, error, code):
    session = session_of(raising(error))
    for run in (lambda: session.call("fail"), lambda: list(session.execute("fail"))):
        with raises_code(code) as raised:
            run()
        assert "hunter2" not in raised.value.message
        assert "hunter2" in str(raised.value.__cause__.__cause__ or raised.value.__cause__)
        assert raised.value.retryable == (code == "TIMEOUT")


def test_an_infrastructure_failure_cannot_travel_as_a_chunk(session_of, raises_code):
    with raises_code("UNAVAILABLE"):
        session_of(tool(lambda: ToolError("Down.", code="UNAVAILABLE"), name="down")).call("down")


def test_an_async_tool_that_exits_leaves_the_loop_running(session_of, raises_code):
    async def leave():
        sys.exit(1)

    session = session_of(leave, async_steps)
    with raises_code("INTERNAL"):
        session.call("leave")
    assert session.call("async_steps").error is None


def test_a_blocking_call_inside_an_async_tool_is_refused(session_of, raises_code):
    async def nest():
        return session.call("async_steps")

    session = session_of(nest, async_steps)
    with raises_code("INTERNAL") as raised:
        session.call("nest")
    assert isinstance(raised.value.__cause__, UsageError)


def nested(depth):
    return functools.reduce(lambda inner, _: {"x": inner}, range(depth), 1)


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param("", id="empty"),
        pytest.param('{"x": ', id="cut"),
        pytest.param('{"x": 1} {}', id="trailing"),
        pytest.param('{"x": NaN}', id="nan"),
        pytest.param('{"x": "\ud800"}', id="surrogate"),
        pytest.param(b"\xff", id="not-utf8"),
        pytest.param('{"x": ' + "9" * 5000 + "}", id="long-number"),
        pytest.param('{"x": "' + "a" * 5_000_000 + '"}', id="huge"),
        pytest.param('{"x": ' + "[" * 100_000 + "]" * 100_000 + "}", id="deep-text"),
        pytest.param(nested(65), id="just-too-deep"),
        pytest.param(nested(600), id="deep-dict"),
        pytest.param({"x": object()}, id="not-json"),
    ],
)
def test_bad_json_is_a_typed_error_and_never_reaches_the_handler(session_of, raises_code, arguments):
    def store(x, env: RunEnv):
        env.state["x"] = x

    session = session_of(store)
    assert session.call("store", arguments).error.code == "SCHEMA_INVALID"
    with raises_code("SCHEMA_INVALID"):
        session.check("store", arguments)
    assert session.state == {}
    assert session.call("store", nested(64)).error is None


def test_check_runs_nothing(session_of):
    session = session_of(raising(AssertionError()), policies=[lambda env: False])
    session.check("fail", {})
    assert session.steps == 0


def test_text_decodes_as_a_string_first_and_then_as_json():
    assert Chunk("12").decode(str) == "12"
    assert Chunk("[12]").decode(list[int]) == [12]
    assert Chunk("2020-01-02").decode(datetime.date) == datetime.date(2020, 1, 2)
    assert Chunk(b"\x89", mime="image/png").decode(bytes) == b"\x89"


@pytest.mark.parametrize("value", ["word", [1], b"1", Progress(1)])
def test_decoding_to_the_wrong_type_fails(raises_code, value):
    with raises_code("DECODE_FAILED"):
        Chunk.of(value).decode(int)


def test_a_chunk_holds_only_text_or_bytes():
    with pytest.raises(UsageError, match=r"Chunk\.of"):
        Chunk({"a": 1})


@pytest.fixture
def endless():
    async def count():
        try:
            with anyio.CancelScope():  # It must be left by the task that entered it.
                while True:
                    count.made += 1
                    yield count.made
        finally:
            count.closed.set()

    count.made, count.closed = 0, threading.Event()
    return count


def test_leaving_a_with_block_has_stopped_the_call(session_of, endless):
    with session_of(endless).execute("count") as chunks:
        reader = iter(chunks)
        assert [next(reader).text, next(reader).text] == ["1", "2"]
    assert (endless.made, endless.closed.is_set(), list(reader)) == (2, True, [])


def test_leaving_a_bare_loop_stops_the_call(session_of, endless):
    for _ in session_of(endless).execute("count"):
        break
    assert endless.closed.wait(10)


@pytest.mark.anyio
async def test_leaving_early_closes_the_handler_through_careless_middleware(session_of, endless):
    async def careless(env, proceed):
        async for chunk in proceed():
            yield chunk

    async with session_of(endless, middleware=[careless, careless]).execute("count") as chunks:
        async for _ in chunks:
            break
    assert (endless.made, endless.closed.is_set()) == (1, True)


@pytest.mark.parametrize("run", [Session.call, lambda session, name: list(session.execute(name))])
def test_an_interrupt_cancels_a_blocking_call(session_of, monkeypatch, run):
    started, cancelled = threading.Event(), threading.Event()

    async def hang():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    def interrupted(future):
        started.wait(10)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Future, "result", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(session_of(hang), "hang")
    assert cancelled.wait(10)


def test_a_callback_that_raises_stops_the_call(session_of, endless):
    with pytest.raises(ZeroDivisionError):
        session_of(endless).call("count", on_chunk=lambda chunk: 1 / 0)
    assert (endless.made, endless.closed.is_set()) == (1, True)


def test_a_sync_generator_stays_on_one_thread_and_sees_context_variables(session_of):
    variable = contextvars.ContextVar("variable")
    variable.set("outer")

    def where():
        for _ in range(3):
            yield [threading.current_thread().name, variable.get()]

    ((thread, seen),) = {chunk.decode(tuple) for chunk in session_of(where).call("where").chunks}
    assert (thread.startswith("agentcell-tool"), seen) == (True, "outer")


def test_the_executor_runs_each_step_and_the_conversion_to_text(session_of):
    class Here:
        def __str__(self):
            return threading.current_thread().name

    def where():
        yield threading.current_thread().name
        yield Here()

    with ThreadPoolExecutor(1, "chosen") as executor:
        outcome = session_of(tool(where, executor=executor).replace(name="renamed")).call("renamed")
    assert [chunk.text for chunk in outcome.chunks] == ["chosen_0", "chosen_0"]


@pytest.mark.anyio
async def test_cancelling_returns_while_a_sync_handler_runs_and_closes_it_later(session_of):
    started, release, closed = threading.Event(), threading.Event(), threading.Event()

    def stuck():
        try:
            started.set()
            yield release.wait(10)
        finally:
            closed.set()

    task = asyncio.create_task(session_of(stuck).acall("stuck"))
    await asyncio.to_thread(started.wait, 10)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not closed.is_set()
    release.set()
    assert closed.wait(10)


@pytest.mark.anyio
async def test_cancelling_cancels_work_that_an_executor_has_not_begun(session_of):
    waiting = queue.Queue()

    class Busy(Executor):
        def submit(self, function):
            waiting.put(future := Future())
            return future

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(session_of(tool(sync_steps, executor=Busy())).acall, "sync_steps")
        future = await asyncio.to_thread(waiting.get, timeout=10)
        tasks.cancel_scope.cancel()
    assert future.cancelled()


def test_one_string_is_not_taken_for_its_letters():
    assert Pause("Go on?", choices="Yes").choices == ("Yes",)
    assert ToolError("No such city.", fixable="city").fixable == ("city",)
