"""Runs that go on while the kernel does other things: `--background`, and `display` from Python."""

import pytest

from agentcell.testing import Call, Hold, HTTPError
from support import eventually, python

WAIT = "import os, time\nopen('began', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.01)\n"


@pytest.mark.parametrize("ipykernel", [6, 7])
def test_several_go_at_once_and_their_tools_run_between_cells(start, model, workspace, ipykernel):
    kernel = start(ipykernel=ipykernel)
    pause = Hold()
    model.script(["First. ", pause, python("order.append('agent'); print('from the agent')")])
    first = kernel.run("order = []\n%agent --background --approve all -o one say-first")
    first.see("First.")
    model.script(python("x = 1"), "Second is done.", "First is done.")
    second = kernel.run("%agent --background -o two say-second")
    second.click("allow")
    assert "Second is done." in second.finished().text

    own = kernel.start(f"{WAIT}order.append('user')")
    kernel.wait_for((workspace / "began").exists)
    pause.release()
    first.see("run_python")
    (workspace / "go").touch()
    assert "from the agent" in first.finished().text
    assert (own.wait().stdout, own.outputs) == ("", [])
    assert kernel.value("(order, one.result().text)") == "(['user', 'agent'], 'First is done.')"
    kernel.run("%agent say-third")
    assert "say-first" not in model.requests[-1].text


def test_stop_ends_the_agents_code_and_never_the_users(kernel, model, workspace):
    model.script(python("import time; open('sleeps', 'w').close(); time.sleep(600)"))
    cell = kernel.run("%agent --background --approve all go")
    kernel.wait_for((workspace / "sleeps").exists)
    cell.send(type="stop")
    assert "Stopped." in cell.finished().html

    model.script(["Waiting. ", pause := Hold(), python("ran = True")])
    cell = kernel.run("%agent --background --approve all again")
    cell.see("Waiting.")
    own = kernel.start(WAIT)
    kernel.wait_for((workspace / "began").exists)
    pause.release()
    cell.see("run_python")
    cell.send(type="stop")
    assert "Stopped." in cell.finished().html
    (workspace / "go").touch()
    assert own.wait().status == "ok"
    assert kernel.value("'ran' in dir()") == "False"


@pytest.mark.parametrize("stdin", [True, False])
def test_run_all_can_wait_for_one_and_replays_it(start, model, stdin):
    model.script(python("x = 42"), "It is set.")
    code = "%agent --background --approve all -o run set x\nprint(run.result().text, x)"
    for replayed in (False, True):
        cell = start().run(code, "a", stdin=stdin).finished()
        assert (cell.stdout, cell.replayed) == ("It is set. 42\n", replayed)


@pytest.mark.parametrize("ipykernel", [6, 7])
def test_a_stream_from_python_has_working_buttons(start, model, ipykernel):
    kernel = start(ipykernel=ipykernel)
    kernel.run("from agentcell import Agent\nagent = Agent('claude')")
    model.script(Call("Bash", {"command": "touch made"}), "Made **it**.", HTTPError(401))
    cell = kernel.start("stream = agent.stream('Make it')\ndisplay(stream)\nresult = stream.result()")
    cell.click("allow")
    assert "<strong>it</strong>" in cell.wait().finished().html
    assert kernel.run("result").html == kernel.run("stream").html == cell.html
    assert "%agentcell login claude" in kernel.run("agent.stream('Again')").finished().html


def test_a_thread_shows_its_branches(kernel, model):
    model.script("One.", "Two.", "By <bike>.", HTTPError(401))
    kernel.run(
        "from agentcell import Agent, SQLStore\n"
        "trip = Agent('claude', store=SQLStore('threads.db')).thread('trip')\n"
        "first = trip.run('Plan'); trip.run('Walk'); trip.fork('bike', at=first).run('Ride <b>')"
    )
    kernel.start("trip.run('Fly')").wait()
    cell = kernel.run("trip")
    assert cell.text.splitlines() == [
        "Thread trip · 2 turns",
        "● Plan",
        "    ● Ride <b> [bike]",
        "● Walk [trip]",
        "    ● Fly [failed]",
    ]
    assert "By &lt;bike&gt;." in cell.html
    assert "<b>" not in cell.html


@pytest.mark.parametrize(
    "code",
    ["%agent go", "%agent --background go", "display(agentcell.Agent('claude').stream('go'))"],
)
def test_a_finished_run_leaves_memory(kernel, model, code):
    model.script("Done.")
    kernel.run("import agentcell, gc")
    kernel.run(code).finished()
    count = "gc.collect()\nprint(sum(type(each) is agentcell.Result for each in gc.get_objects()))"
    assert eventually(lambda: kernel.run(count).stdout == "0\n")


@pytest.mark.parametrize("call", ["run('Wait')", "map('Wait', [1])"])
def test_its_steps_run_while_a_cell_waits_for_another_agent(kernel, model, call):
    model.script(["First. ", first := Hold(), python("x = 42")])
    background = kernel.run("%agent --background --approve all set x")
    background.see("First.")
    model.script([second := Hold(), "Waited."], "It is set.")
    waiting = kernel.start(f"from agentcell import Agent\nAgent('claude').{call}\nprint(x)")
    second.wait_until_reached()
    first.release()
    assert "It is set." in background.finished().text
    assert not waiting.reply
    second.release()
    assert waiting.wait().stdout == "42\n"
