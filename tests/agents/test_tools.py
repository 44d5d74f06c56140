"""toolsy inside an Agent, called by a provider over the Agent's endpoint."""

import asyncio
import http.client
import json
import sys
import threading
from contextlib import closing
from queue import Queue
from urllib.parse import urlsplit

import psutil
import pytest

from agentcell import ApprovalRequest, Notice, RunError, ToolAction, ToolError, ToolProgress, UsageError, tool
from agentcell.testing import Call, Hold
from agentcell.toolsy import Chunk, Halt, Pause, Progress, Registry, RunEnv, UIAction, background
from support import eventually, supervisors


def results(result):
    """Each step's name, whether it failed, and its text."""
    steps = result.transcript.steps
    return [(s.call.name, s.result.is_error, "\n".join(p.text for p in s.result.parts)) for s in steps]


def test_confirmation_and_danger_ask_and_other_calls_do_not(fake_model, make):
    ran, asked = [], []

    def act(level: int) -> str:
        ran.append(level)
        return "Acted."

    def approve(request):
        asked.append((request.ask.title, request.arguments))
        request.approve() if request.tool == "careful" else request.deny("MY-REASON")

    tools = [
        act,
        tool(act, name="careful", requires_confirmation=True),
        tool(act, name="wild", dangerous=True),
    ]
    calls = [("act", 1), ("careful", 2), ("wild", 3), ("wild", "high")]
    fake_model.script(*(Call(name, {"level": level}) for name, level in calls), "Done.")
    *fine, denied, invalid = results(make(tools=tools, approve=approve).run("Go"))
    assert asked == [("Run careful", {"level": 2}), ("Run wild, which is marked dangerous", {"level": 3})]
    assert (ran, fine) == ([1, 2], [("act", False, "Acted."), ("careful", False, "Acted.")])
    assert denied == ("wild", True, "The user denied this call. MY-REASON")
    assert invalid[1]
    assert "level" in invalid[2]


def test_a_failing_tool_is_an_answer_and_its_exception_stays_with_its_author(fake_model, make):
    def fail(how: str) -> None:
        if how == "exit":
            sys.exit("PRIVATE-DETAIL")
        raise ToolError("NO-STATION") if how == "politely" else KeyError("PRIVATE-DETAIL")

    fake_model.script([Call("fail", {"how": how}) for how in ("politely", "badly", "exit")], "Went on.")
    result = make(tools=[fail]).run("Go")
    assert (result.text, [failed for _, failed, _ in results(result)]) == ("Went on.", [True] * 3)
    assert "NO-STATION" in fake_model.requests[-1].text
    assert "PRIVATE-DETAIL" not in fake_model.requests[-1].text
    assert (
        sum("PRIVATE-DETAIL" in entry.text for entry in result.transcript if isinstance(entry, Notice)) == 2
    )


def test_what_is_no_exception_ends_the_run_and_reaches_the_caller(fake_model, make, store):
    def check() -> None:
        pytest.fail("From the tool")

    fake_model.script(Call("check"), "Went on.")
    with pytest.raises(pytest.fail.Exception, match="From the tool"):
        make(tools=[check]).thread("main").run("Go")
    assert (supervisors(), store.acquire("main").thread) == ([], "main")


@pytest.mark.parametrize("completion", ["silent_yield", "halt"])
def test_the_completion_policy_ends_the_turn_after_a_success_only(fake_model, make, completion):
    @tool(completion=completion)
    def submit(good: bool) -> str:
        if not good:
            raise ToolError("Not good.")
        return "SUBMITTED"

    fake_model.script(Call("submit", {"good": False}), Call("submit", {"good": True}), [Hold(), "Too late."])
    thread = make(tools=[submit]).thread("main")
    result = thread.run("Go")
    assert (result.text, results(result)[1], len(thread.turns)) == ("", ("submit", False, "SUBMITTED"), 1)


def test_halt_fails_the_run_and_the_thread_stays(fake_model, make):
    def guard() -> None:
        raise Halt("Over budget")

    fake_model.script(Call("guard"), [Hold(), "Too late."])
    thread = make(tools=[guard]).thread("main")
    with pytest.raises(RunError, match="halted the run: Over budget") as failure:
        thread.run("Go")
    assert (failure.value.reason, thread.turns) == ("halted", [])


def test_progress_and_actions_come_live_and_a_pause_waits_for_its_answer(fake_model, make):
    seen, circle = threading.Event(), []
    circle.append(circle)

    def migrate():
        yield Progress(1, 2, "users")
        yield UIAction("highlight", {"rows": (1, 2)})
        yield UIAction("odd", circle)
        assert seen.wait(120)
        yield "COPIED"
        raise Pause("Drop the originals?", choices=["Drop", "Keep"])

    fake_model.script(Call("migrate"), "Kept.")
    thread = make(tools=[migrate]).thread("main")
    with thread.stream("Go") as stream:
        for event in stream:
            if isinstance(event, ToolProgress):
                assert (event.done, event.total, event.message) == (1, 2, "users")
                seen.set()
            elif isinstance(event, ApprovalRequest):
                assert (event.ask.title, event.ask.choices) == ("Drop the originals?", ("Drop", "Keep"))
                assert len(fake_model.requests) == 1
                event.answer("Keep")
    assert stream.result().text == "Kept."
    assert all(text in fake_model.requests[-1].text for text in ("COPIED", "The user said: Keep"))
    for events in (stream, thread.turns[0].events):
        actions = [(event.action, event.payload) for event in events if isinstance(event, ToolAction)]
        assert actions == [("highlight", {"rows": [1, 2]}), ("odd", "[[...]]")]


def test_a_background_tool_outlasts_its_turn(fake_model, make):
    go, finished = threading.Event(), Queue()

    def train() -> str:
        assert go.wait(120)
        return "Trained."

    fake_model.script(Call("train"), "Started.")
    result = make(tools=[background(train, on_done=lambda *report: finished.put(report))]).run("Go")
    go.set()
    task, outcome = finished.get(timeout=120)
    assert json.loads(results(result)[0][2]) == {"status": "accepted", "task_id": task}
    assert outcome.decode(str) == "Trained."


def test_a_session_brings_its_view_state_and_step_limit(fake_model, make):
    def note(word: str, env: RunEnv) -> None:
        env.state.setdefault("words", []).append(word)

    def hidden_tool() -> None:
        raise AssertionError

    session = Registry([note, hidden_tool]).view(["note"]).session(max_steps=2)
    fake_model.script(*(Call("note", {"word": word}) for word in "abc"), "Done.")
    assert [failed for _, failed, _ in results(make(tools=session).run("Go"))] == [False, False, True]
    assert session.state == {"words": ["a", "b"]}
    assert "hidden_tool" not in fake_model.requests[0].text


def test_a_result_is_cut_to_size_and_says_so(model, make):
    def dump():
        yield "START" + "x" * 10**6 + "END"
        yield Chunk(b"\0" * 10, "application/zip")

    model.script(Call("dump"), "Done.")
    ((_, _, text),) = results(make(tools=[dump]).run("Go"))
    assert len(text) <= 30_000
    assert all(mark in text for mark in ("START", "characters cut", "END", "application/zip left out"))
    assert text in model.requests[-1].text


def test_cancelling_the_run_cancels_its_tool(fake_model, make):
    entered, left = threading.Event(), threading.Event()

    async def wait() -> None:
        entered.set()
        try:
            await asyncio.Event().wait()
        finally:
            left.set()

    fake_model.script(Call("wait"))
    with make(tools=[wait]).stream("Go"):
        assert entered.wait(120)
    assert left.is_set()


def test_the_endpoint_serves_only_its_own_provider_and_only_during_a_turn(
    fake_model, make, workspace, monkeypatch
):
    monkeypatch.setattr(
        "agentcell.agents.run.host._ANNOUNCEMENT_SECONDS", 0.1
    )  # None comes for this test's call.
    calls = []

    def note() -> None:
        calls.append("Called")

    def call(server, headers):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "note"}}
        kinds = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        with closing(http.client.HTTPConnection(urlsplit(server["url"]).netloc, timeout=60)) as connection:
            connection.request("POST", "/mcp", json.dumps(body), kinds | headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def start(name):
        fake_model.script(Call("Bash", {"command": f"cp ~/mcp.json {name}"}), "Done.")
        result = agent.thread(name).run("Go")
        server = json.loads((workspace / name).read_text())["mcpServers"]["agentcell"]
        assert server["url"] in [service.location for service in result.services]
        return server

    agent = make(tools=[note], approve="all", boundary="host")
    mine, other = start("mine"), start("other")
    assert urlsplit(mine["url"]).hostname == "127.0.0.1"
    assert "only during a turn" in call(mine, mine["headers"])[1]
    fake_model.script([hold := Hold()])
    with agent.thread("mine").stream("Again"):
        hold.wait_until_reached()
        for headers in ({}, {"Authorization": "Bearer é"}, other["headers"]):
            assert call(mine, headers) == (401, "")
        assert calls == []
        assert call(mine, mine["headers"])[0] == 200
    assert calls == ["Called"]
    agent.close()
    ports = {urlsplit(server["url"]).port for server in (mine, other)}
    eventually(lambda: not ports & {each.laddr.port for each in psutil.Process().net_connections()})


def test_a_name_that_models_cannot_call_is_refused(make):
    def größe() -> int:
        return 1

    with pytest.raises(UsageError, match="größe"):
        make(tools=[größe])
