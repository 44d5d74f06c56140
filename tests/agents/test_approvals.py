"""Each request is answered once at most, and silence is never a yes."""

import asyncio
import json
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from agentcell import ApprovalClosedError, ApprovalRequest, ApprovalResolved, RunError, UsageError
from agentcell.testing import Call
from fake_provider import Fake
from support import eventually, supervisors

ASK = ">>> say(str(ask()['allowed']))"
TOUCH = Call("Bash", {"command": "touch made"})


def requests(stream):
    return (event for event in stream if isinstance(event, ApprovalRequest))


def decisions(stream):
    return [(event.answer, event.by) for event in stream if isinstance(event, ApprovalResolved)]


def failure_of(stream):
    with pytest.raises(RunError) as failure:
        stream.result()
    return failure.value


def test_each_kind_of_request_takes_its_own_kind_of_answer(make):
    program = ">>> say(json.dumps([ask(kind) for kind in ('permission', 'question', 'plan')]))"
    with make(Fake()).stream(program) as stream:
        asked = requests(stream)
        permission = next(asked)
        with pytest.raises(UsageError, match="not a question"):
            permission.answer("yes")
        permission.approve()
        question = next(asked)
        with pytest.raises(UsageError, match="This is a question"):
            question.approve()
        question.answer("MY-ANSWER")
        next(asked).deny("MY-REASON")
        assert list(asked) == []
    heard = [(answer["allowed"], answer["text"]) for answer in json.loads(stream.result().text)]
    assert heard == [(True, ""), (True, "MY-ANSWER"), (False, "MY-REASON")]
    assert [(answer.allowed, by) for answer, by in decisions(stream)] == [
        (allowed, "user") for allowed, _ in heard
    ]


def test_claudes_permission_question_and_plan_are_answered_from_the_stream(model, make, workspace):
    def write_plan(request):
        return Call(
            "Write", {"file_path": re.search(r"/\S+/plans/\S+\.md", request.text)[0], "content": "Count."}
        )

    options = [{"label": label, "description": ""} for label in ("Biscoe", "Dream")]
    question = {"question": "Which?", "header": "Island", "options": options, "multiSelect": False}
    model.script(
        TOUCH,
        Call("AskUserQuestion", {"questions": [question]}),
        Call("EnterPlanMode"),
        write_plan,
        Call("ExitPlanMode"),
        "Done.",
    )
    with make().stream("Go") as stream:
        asked = requests(stream)
        permission = next(asked)
        assert (permission.tool, permission.arguments["command"]) == ("Bash", "touch made")
        assert not (workspace / "made").exists()
        permission.approve()
        question = next(asked)
        assert question.ask.choices == ("Biscoe", "Dream")
        question.answer("MY-ANSWER")
        plan = next(asked)
        assert (plan.ask.type, plan.ask.preview.text) == ("plan", "Count.")
        plan.deny("MY-REASON")
        assert list(asked) == []
    assert (stream.result().text, (workspace / "made").exists()) == ("Done.", True)
    assert all(text in model.requests[-1].text for text in ("MY-ANSWER", "MY-REASON"))
    assert [(answer.allowed, by) for answer, by in decisions(stream)] == [(True, "user")] * 2 + [
        (False, "user")
    ]


def test_with_nobody_to_answer_the_run_fails_and_nothing_runs(fake_model, make, workspace):
    fake_model.script(TOUCH, "Went on.")
    with pytest.raises(RunError, match=r"Nobody is there to answer.*--approve") as failure:
        make().run("Go")
    (step,) = failure.value.result.transcript.steps
    assert (failure.value.reason, [each.answer for each in step.decisions]) == ("approval_denied", [None])
    assert (list(workspace.iterdir()), len(fake_model.requests)) == ([], 1)


def test_of_racing_answers_exactly_one_counts(make):
    together = threading.Barrier(8, timeout=60)

    def answer(request, allow):
        together.wait()
        with suppress(ApprovalClosedError):
            request.approve() if allow else request.deny()
            return [allow]
        return []

    winners = []
    program = ">>> [say(f\"{ask()['allowed']} \") for _ in range(50)]"
    with make(Fake()).stream(program) as stream, ThreadPoolExecutor(8) as pool:
        for request in requests(stream):
            (won,) = filter(None, pool.map(answer, [request] * 8, [True, False] * 4))
            winners += won
    assert [answer.allowed for answer, _ in decisions(stream)] == winners
    assert [entry.text for entry in stream.result().transcript[1::2]] == [f"{won} " for won in winners]
    assert len(winners) == 50


@pytest.mark.parametrize("ending", ["cancel", "close", "crash"])
def test_an_answer_after_the_end_is_refused(fake_model, make, workspace, ending):
    fake_model.script(TOUCH, "Went on.")
    stream = (agent := make()).stream("Go")
    for request in requests(stream):
        crash = supervisors()[0].terminate
        {"cancel": stream.cancel, "close": agent.close, "crash": crash}[ending]()
        assert request.tool == "Bash"
    assert not request.is_open
    with pytest.raises(ApprovalClosedError):
        request.approve()
    assert failure_of(stream).reason == ("provider_crash" if ending == "crash" else "cancelled")
    assert (decisions(stream), list(workspace.iterdir())) == ([(None, "user")], [])


def test_a_reader_that_left_does_not_hang_the_run(make):
    stream = make(Fake(), timeout=None).stream(ASK)
    request = next(requests(stream))
    assert failure_of(stream).reason == "approval_denied"
    assert not request.is_open


def test_a_reader_that_itself_waits_for_the_result_does_not_hang_the_run(make):
    agent = make(Fake(), timeout=None)
    events = iter(stream := agent.stream(ASK))
    next(events)
    assert failure_of(stream).reason == "approval_denied"

    async def main():
        events = aiter(stream := agent.stream(ASK))
        await anext(events)
        await stream.aresult()

    with pytest.raises(RunError, match="Nobody is there"):
        asyncio.run(main())


def test_a_dropped_stream_does_not_hang_the_run(make, store):
    make(Fake(), timeout=None).thread("main").stream(ASK)
    (turn,) = eventually(lambda: store.turns("main"))
    assert turn.events[-1].reason == "approval_denied"


def test_one_may_wait_while_another_thread_or_task_answers(make):
    agent = make(Fake())
    asked = requests(stream := agent.stream(ASK))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: [request.approve() for request in asked])
        assert stream.result().text == "True"

    async def main():
        waiting = asyncio.ensure_future((stream := agent.stream(ASK)).aresult())
        async for event in stream:
            if isinstance(event, ApprovalRequest):
                event.approve()
        return await waiting

    assert asyncio.run(main()).text == "True"


@pytest.mark.parametrize(
    ("mode", "kind", "allowed"),
    [
        ("all", "permission", True),
        ("all", "plan", True),
        ("all", "question", False),
        ("deny", "permission", False),
        ("deny", "plan", False),
        ("deny", "question", False),
    ],
)
def test_a_mode_decides_on_the_record_and_answers_no_question(make, mode, kind, allowed):
    stream = make(Fake(), approve=mode).stream(f">>> say(str(ask({kind!r})['allowed']))")
    assert stream.result().text == str(allowed)
    assert [(answer.allowed, by) for answer, by in decisions(stream)] == [(allowed, "policy")]


def test_sandboxed_allows_nothing_where_there_is_no_boundary(make):
    stream = make(Fake(), approve="sandboxed", boundary="host").stream(ASK)
    assert failure_of(stream).reason == "approval_denied"


async def approves_later(request):
    await asyncio.sleep(0)
    return True


@pytest.mark.parametrize(
    ("callback", "allowed"),
    [
        (ApprovalRequest.approve, True),
        (lambda request: True, True),
        (approves_later, True),
        (lambda request: False, False),
        (lambda request: request.deny() or True, False),
    ],
)
def test_a_callback_decides_in_place_of_the_stream(make, callback, allowed):
    stream = make(Fake(), approve=callback).stream(ASK)
    assert list(requests(stream)) == []
    assert stream.result().text == str(allowed)
    assert [by for _, by in decisions(stream)] == ["callback"]


@pytest.mark.parametrize(
    ("callback", "reason"),
    [
        (lambda request: None, "approval_denied"),
        (lambda request: "no", "approval_denied"),
        (lambda request: 1 / 0, "agent_error"),
        (lambda request: request.approve() or 1 / 0, "agent_error"),
        (lambda request: sys.exit(), "agent_error"),
    ],
)
def test_a_callback_that_fails_or_says_nothing_is_no_yes(make, callback, reason):
    failure = failure_of(make(Fake(), approve=callback).stream(ASK))
    assert (failure.reason, failure.result.text) == (reason, "")
    assert "approve callback" in str(failure)


def test_callbacks_that_wait_hold_up_no_other_run(make):
    waiting = threading.Barrier(42, timeout=120)  # anyio's shared pool has 40 threads.
    agent = make(Fake(), approve=lambda request: waiting.wait() >= 0)
    streams = [agent.stream(ASK) for _ in range(41)]
    eventually(lambda: waiting.n_waiting == 41, 120)
    assert agent.thread("main").run("Stored").text == "Stored"
    waiting.wait()
    assert {stream.result().text for stream in streams} == {"True"}
