"""One ordered stream, however it is read: blocking or async, by many, slowly, or not at all."""

import asyncio
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentcell import RunError, RunFinished, Runner, RunStarted, TextDelta, Usage, UsageError
from agentcell.testing import Call, Hold, Think
from fake_provider import Fake
from kernels import Kernel
from support import ROOT, eventually, supervisors


def test_run_is_a_drained_stream(fake_model, make, workspace):
    def count() -> int:
        return 3

    def facts(result):
        kinds = [entry.kind for entry in result.transcript]
        return result.text, kinds, result.usage, result.model, result.provider, result.metadata

    agent = make(tools=[count], metadata={"by": "ada"})
    fake_model.script(*[[Think("Hm."), "Counting.", Call("count")], "There are three."] * 2)
    ran = agent.run("Count")
    with agent.thread("main").stream("Count") as stream:
        events = list(stream)
        assert stream.done
    result = stream.result()

    assert facts(result) == facts(ran)
    assert facts(result)[:3] == ("There are three.", ["thinking", "text", "step", "text"], Usage(200, 40))
    assert [type(e) for e in events if isinstance(e, RunStarted | RunFinished)] == [RunStarted, RunFinished]
    assert (events[0].id, events[0].thread, events[0].scripted) == (result.id, "main", True)
    assert (events[-1].error, events[-1].reason) == ("", None)
    assert "".join(e.text for e in events if isinstance(e, TextDelta)) == "Counting.There are three."
    assert result.summary.startswith("count · 200 tokens in · 40 out · ")
    assert '{"done": true}' in result.raw.stdout
    services = {service.kind: service.location for service in result.services}
    assert (list(services), services["workspace"]) == (["provider", "workspace", "tools"], str(workspace))
    assert stream.result() is result
    assert list(stream) == events
    assert isinstance(agent, Runner)
    assert isinstance(agent.thread("main"), Runner)


def test_agents_run_side_by_side_in_a_coroutine_and_the_blocking_form_works_there_too(fake_model, make):
    both = threading.Barrier(2, timeout=120)

    def meet(request):
        both.wait()
        return "Left." if "LEFT-PROMPT" in request.text else "Right."

    async def streamed(agent):
        async with agent.stream("RIGHT-PROMPT") as stream:
            kinds = [event.kind async for event in stream]
            assert (kinds[0], kinds[-1]) == ("run_started", "run_finished")
            return await stream.aresult()

    async def main():
        async with make() as left, make() as right:
            results = await asyncio.gather(left.thread("main").arun("LEFT-PROMPT"), streamed(right))
            results.append(left.thread("main").run("Blocking"))
        return [result.text for result in results], supervisors()

    fake_model.script(meet, meet, "Blocked.")
    assert asyncio.run(main()) == (["Left.", "Right.", "Blocked."], [])


def test_both_forms_work_in_the_cells_of_a_kernel(fake_model, workspace):
    fake_model.script("One.", "Two.", "Three.")
    with closing(Kernel(workspace, PYTHONPATH=str(ROOT / "tests"))) as kernel:
        kernel.run("from agentcell import Agent, SQLStore")
        kernel.run(f"from fake_provider import FakeChat; driver = FakeChat(base_url={fake_model.url!r})")
        kernel.run("thread = Agent(driver, store=SQLStore('db')).thread('a')")
        assert kernel.run("print(thread.run('Blocking').text)").stdout == "One.\n"
        assert kernel.run("print((await thread.arun('Async')).text)").stdout == "Two.\n"
        kernel.run("stream = thread.stream('Across cells')")
        assert kernel.run("print(stream.result().text)").stdout == "Three.\n"


def test_a_run_does_not_wait_for_its_readers_and_each_gets_every_event(make):
    stream = make(Fake()).stream(">>> [say(f'{n} ') for n in range(5000)]")
    slow = iter(stream)
    first = next(slow)
    with ThreadPoolExecutor(3) as pool:
        passes = list(pool.map(list, [stream] * 3))
    assert passes == [[first, *slow]] * 3
    assert [int(event.text) for event in passes[0] if isinstance(event, TextDelta)] == list(range(5000))


def test_a_run_whose_stream_was_dropped_still_finishes_its_turn(fake_model, make):
    fake_model.script("Unread.")
    thread = make().thread("main")
    thread.stream("Hello")
    assert [turn.prompt for turn in eventually(lambda: thread.turns, 120)] == ["Hello"]


def test_cancelling_from_another_thread_keeps_what_was_said(fake_model, make):
    fake_model.script(["Partial ", Hold()])
    stream = make().stream("Hello")
    for event in stream:
        if isinstance(event, TextDelta):
            with ThreadPoolExecutor(2) as pool:
                pool.submit(stream.cancel), pool.submit(stream.cancel)
    assert (event.kind, event.reason, supervisors()) == ("run_finished", "cancelled", [])
    with pytest.raises(RunError) as failure:
        stream.result()
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (str(copy), copy.reason, copy.result.text) == (event.error, "cancelled", "Partial ")


def test_a_timeout_ends_the_run_and_not_the_thread(fake_model, make):
    fake_model.script([Hold()])
    thread = make().thread("main")
    with pytest.raises(RunError, match=r"Timed out after 0\.2 s") as failure:
        thread.run("Hello", timeout=0.2)
    assert (failure.value.reason, failure.value.result.usage, thread.turns) == ("timeout", None, [])


def test_cancelling_the_task_of_arun_ends_its_provider(fake_model, make):
    async def main():
        task = asyncio.create_task(make().arun("Hello"))
        await asyncio.to_thread(hold.wait_until_reached)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return supervisors()

    fake_model.script([hold := Hold()])
    assert asyncio.run(main()) == []


def test_giving_up_on_aresult_leaves_the_run_going(fake_model, make):
    async def main():
        stream = make().stream("Hello")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stream.aresult(), 0.01)
        hold.release()
        return await stream.aresult()

    fake_model.script([hold := Hold(), "Still here."])
    assert asyncio.run(main()).text == "Still here."


def test_an_interrupt_cancels_a_blocking_run(fake_model, make, store):
    def interrupt(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return Hold()

    fake_model.script(interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            make().thread("main").run("Hello")
    finally:
        signal.signal(signal.SIGINT, before)
    assert ([turn.events[-1].reason for turn in store.turns("main")], supervisors()) == (["cancelled"], [])


def test_a_blocking_call_on_the_background_loop_is_refused_instead_of_freezing_it(make):
    async def approve(request):
        with pytest.raises(UsageError, match="Await its async form"):
            inner.run(">>> hang()")
        request.deny((await inner.arun("Inner")).text)

    inner = make(Fake())
    assert make(Fake(), approve=approve).run(">>> say(ask()['text'])").text == "Inner"


def test_reasoning_in_the_middle_of_a_message_does_not_cut_it(fake_model, make):
    fake_model.script(["The first half", Think("Hm."), " and the second."])
    assert make().run("Go").text == "The first half and the second."
