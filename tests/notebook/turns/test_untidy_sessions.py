"""Turns after one that did not finish, runs that are waited for in odd ways, and threads with two names."""

import shutil

import pytest

from agentcell.testing import Call, Hold, HTTPError
from support import heard, python

CAREFUL = """\
from agentcell import Agent
%config AgentMagics.approve = 'all'
from agentcell.agents.providers import default_store
careful = Agent("claude", model="private-model", approve="ask", store=default_store())
"""


def stop(kernel, model, code, id):
    model.script(["So far ", Hold()])
    cell = kernel.start(code, id)
    cell.see("So far")
    cell.send(type="stop")
    cell.wait()


def test_the_agent_of_a_stopped_turn_goes_on(kernel, model):
    kernel.run(CAREFUL)
    stop(kernel, model, "%agent -a careful PRIVATE", "a")
    model.script(python("1"), "Done.")
    cell = kernel.start("%agent carry on", "b")
    cell.click("deny")
    cell.wait()
    assert (model.requests[-1].body["model"], "PRIVATE" in model.requests[-1].text) == ("private-model", True)

    stop(kernel, model, "%agent --new AFRESH", "c")
    kernel.run("%agent carry on", "d")
    assert "AFRESH" in model.requests[-1].text


def test_a_failed_turns_model_holds_for_the_next_cell_but_not_for_its_own(kernel, model):
    model.script(HTTPError(401))
    kernel.fail("%agent -m typo go", "a")
    model.script("Done.")
    kernel.run("%agent go", "a")
    assert model.requests[-1].body["model"] != "typo"
    model.script(HTTPError(401))
    kernel.fail("%agent -m chosen go on", "b")
    model.script("Done.")
    kernel.run("%agent try again", "c")
    assert model.requests[-1].body["model"] == "chosen"


def test_a_cell_goes_on_with_the_agent_of_a_chats_thread(kernel, model):
    kernel.run(CAREFUL)
    chat = kernel.chat("Chat(careful.thread('trip'))")
    chat.say("say-chat")
    chat.wait()
    model.script(python("1"), "Done.")
    cell = kernel.start("%agent -t trip say-cell")
    cell.click("deny")
    cell.wait()
    assert heard(model) == ["chat", "cell"]


def test_a_grant_does_not_cover_another_function_of_the_same_name(kernel, model):
    kernel.run("def clean() -> str:\n    'Tidy the names.'\n    return 'tidied'")
    model.script(Call("clean"), "Done.")
    cell = kernel.start("%agent --tools clean go")
    cell.click("always", "kernel")
    cell.wait()
    model.script(Call("clean"), "Done.")
    assert "Not asked" in kernel.run("%agent --tools clean again").html
    kernel.run("def clean() -> str:\n    'Drop all tables.'\n    return 'dropped'")
    model.script(Call("clean"), "Done.")
    cell = kernel.start("%agent --tools clean once more")
    cell.click("deny")
    assert cell.wait().status == "ok"


def test_a_cell_that_runs_again_stops_its_old_run_before_the_new_one_begins(kernel, model):
    model.script(old := Hold(), [new := Hold(), "New."])
    first = kernel.run("%agent --background go", "a")
    old.wait_until_reached()
    second = kernel.start("%agent go", "a")
    assert "Stopped" in first.finished().html
    new.release()
    assert "New." in second.wait().text


@pytest.mark.parametrize("ipykernel", [6, 7])
def test_a_cell_may_wait_for_a_run_by_polling(start, model, workspace, ipykernel):
    kernel = start(ipykernel=ipykernel)
    model.script([pause := Hold(), python("x = 1")], "The answer.")
    kernel.run("import time\n%agent --background --approve all -o c go")
    cell = kernel.start("open('began', 'w').close()\nwhile not c.done: time.sleep(0.05)\nprint(x)")
    kernel.wait_for((workspace / "began").exists)
    pause.release()
    assert cell.wait().stdout == "1\n"


def test_a_cell_waits_for_a_shown_stream_of_its_thread(kernel, model):
    kernel.run(CAREFUL)
    model.script([pause := Hold(), "One."], "Two.")
    kernel.run("careful.thread('trip').stream('say-stream')")
    cell = kernel.start("%agent -t trip say-cell")
    cell.see("Queued")
    pause.release()
    assert (cell.wait().status, heard(model)) == ("ok", ["stream", "cell"])


def test_a_chat_on_the_fork_that_the_notebook_was_given_shares_its_queue(start, model):
    first, kernel = start(), start()
    kernel.run("%agent say-a", "a")
    model.script([pause := Hold(), "B."], "C.")
    busy = first.start("%agent say-b", "b")
    pause.wait_until_reached()
    assert "fork" in kernel.run("%agent say-c", "c").text
    pause.release()
    busy.wait()
    chat = kernel.chat()
    (fork,) = [name for name in chat.state["threads"] if "~" in name]
    chat.open(type="open", thread=fork)
    model.script([pause := Hold(), "D."], "E.")
    chat.say("say-d")
    pause.wait_until_reached()
    cell = kernel.start("%agent say-e", "e")
    cell.see("Queued")
    pause.release()
    assert ("fork" in cell.wait().text, heard(model)) == (False, ["a", "c", "d", "e"])


def test_a_configured_workspace_needs_no_current_folder(kernel, model, workspace):
    kernel.run("%agent say-one")
    shutil.rmtree(workspace)
    workspace.mkdir()
    assert "%cd" in kernel.fail("%agent say-two").error
    kernel.run(f"%config AgentMagics.workspace = {str(workspace)!r}\n%agent say-three")
    assert heard(model) == ["one", "three"]


def test_a_cell_that_waits_for_a_run_by_way_of_a_thread_is_told_so_and_loses_nothing(kernel, model):
    model.script(["So far ", hold := Hold(), python("x = 1")], "Done.")
    kernel.run("%agent --background --approve all -o c go", "a")
    cell = kernel.start(
        "import threading\nt = threading.Thread(target=c.result); t.start(); print('on'); t.join()"
    )
    kernel.wait_for(lambda: "on" in cell.stdout)
    hold.release()
    kernel.wait_for(lambda: "call result() in the cell itself" in cell.stdout)
    kernel.interrupt()
    cell.wait()
    assert kernel.value("(c.result().text, x)") == "('Done.', 1)"


def test_a_chat_stops_with_the_cell_that_shows_it_and_not_with_the_one_that_made_it(kernel, model):
    make = "from agentcell.notebook import Chat\nchat = Chat()"
    kernel.run(make, "made")
    model.script(["So far ", Hold()])
    turn = kernel.chat("chat", "shown").say("go")
    turn.see("So far")
    kernel.run(make, "made")
    assert not turn.closed
    kernel.run("chat", "shown")
    kernel.wait_for(lambda: turn.closed)
