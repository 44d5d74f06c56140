"""Runs that meet each other in one kernel: in a thread's queue, on the main thread, and over an output."""

import re

import pytest

from agentcell.testing import Call, Hold
from support import IMPATIENT, heard, python

both_ipykernels = pytest.mark.parametrize("ipykernel", [6, 7])
WAIT = "import os, time\nopen('began', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
BREAK_RENDERING = "from agentcell.notebook.views import html\nhtml._progress = lambda progress: 1 / 0"
SCAN = """\
import os, time
from agentcell import tool
from agentcell.toolsy import Progress, UIAction
@tool(read_only=True)
def scan():
    'Scan the files.'
    name = os.fsdecode(b'caf\\xe9')
    yield Progress(1, 2, name)
    while not os.path.exists('go'): time.sleep(0.01)
    yield UIAction(name, {name: name})
    yield name
"""


@both_ipykernels
def test_a_background_run_that_is_shown_again_can_be_waited_for(start, model, ipykernel):
    kernel = start(ipykernel=ipykernel)
    model.script([pause := Hold(), Call("list_variables")], python("x = 1"), "The answer.")
    first = kernel.run("%agent --background -o c go", "a")
    second, waiting = kernel.run("c", "b"), kernel.start("print(c.result().text)", "c")
    pause.release()
    second.click("allow")
    assert waiting.wait().stdout == "The answer.\n"
    assert "The answer." in first.finished().text
    assert second.finished().html == first.html


@pytest.mark.parametrize(
    "code",
    [
        "%agent say-front",
        "%agent --each [1] say-front",
        "s = Agent('claude').stream('say-front')\ns.result()",
    ],
    ids=["cell", "each", "stream"],
)
def test_a_background_run_is_served_while_another_waits_for_its_model(kernel, model, code):
    kernel.run("from agentcell import Agent")
    model.script([first := Hold(), python("x = 1")], [second := Hold(), "Front."], "Behind.")
    behind = kernel.run("%agent --background --approve all go")
    first.wait_until_reached()
    front = kernel.start(code.replace("\ns.", "\ndisplay(s); s."))
    second.wait_until_reached()
    first.release()
    assert "Behind." in behind.finished().text
    assert not front.reply
    second.release()
    assert front.wait().status == "ok"


def test_stop_ends_only_its_own_runs_step(kernel, model, workspace):
    model.script([first := Hold(), python(WAIT)], [second := Hold(), "Front."])
    behind = kernel.run("%agent --background --approve all go")
    first.wait_until_reached()
    front = kernel.start("%agent go")
    second.wait_until_reached()
    first.release()
    kernel.wait_for((workspace / "began").exists)
    behind.send(type="stop")
    assert "Stopped" in behind.finished().html
    second.release()
    assert "Front." in front.wait().text


def test_a_step_can_wait_for_another_run_but_not_for_its_own(kernel, model):
    model.script(
        [pause := Hold(), python("c.result()")], python("print(c.result().text)"), "Inner.", "Outer."
    )
    kernel.run("%agent --background --approve all -o c go")
    pause.wait_until_reached()
    cell = kernel.start("%agent --approve all wait for it")
    cell.see("run_python")
    pause.release()
    assert cell.wait().stdout == "Inner.\n"
    assert "cannot wait for its own run" in model.requests[-2].text


@both_ipykernels
def test_cells_and_chat_prompts_make_one_conversation_in_order(start, model, ipykernel):
    kernel = start(ipykernel=ipykernel)
    chat = kernel.chat()
    model.script(python("x = 1"), "One.", [pause := Hold(), "Two."], "Three.", "Four.")
    first = chat.say("say-chat")
    first.request()
    second, fourth = kernel.start("%agent say-cell about @x", "a"), kernel.start("%agent say-last", "b")
    second.see("Queued")
    third = chat.say("say-more")
    third.see("Queued")
    first.click("allow")
    pause.wait_until_reached()
    assert "x: int" in model.requests[-1].text  # The cell's mention is read when its turn has come.
    pause.release()
    assert "fork" not in fourth.wait().text + second.text
    assert heard(model) == ["chat", "cell", "more", "last"]
    assert len(re.findall("say-", kernel.run("%agentcell show").stdout)) == 4


@pytest.mark.parametrize("how", ["stop", "interrupt"])
def test_a_queued_turn_can_be_taken_back(kernel, model, how):
    chat = kernel.chat()
    model.script([pause := Hold(), "One."], "Two.")
    chat.say("say-first")
    queued, cell = chat.say("say-never"), kernel.start("%agent say-never")
    cell.see("Queued")
    pause.wait_until_reached()  # In the moment of its start, a provider is still in the kernel's group.
    cell.send(type="stop") if how == "stop" else kernel.interrupt()
    assert "Stopped" in cell.wait().error
    assert cell.text == "Nothing was asked."
    queued.send(type="stop")
    assert kernel.wait_for(lambda: chat.returned) == ["say-never"]
    pause.release()
    kernel.run("%agent say-second")
    assert heard(model) == ["first", "second"]


@both_ipykernels
def test_prompts_that_are_sent_during_the_users_cell_all_get_their_turn(start, model, workspace, ipykernel):
    kernel = start(ipykernel=ipykernel)
    chat = kernel.chat()
    kernel.start(WAIT)
    kernel.wait_for((workspace / "began").exists)
    for text in ("say-one", "say-two"):
        chat.send(type="send", text=text, provider="")
    last = kernel.start("%agent say-three")
    (workspace / "go").touch()
    last.wait()
    assert heard(model) == ["one", "two", "three"]


def test_another_thread_does_not_wait_but_a_fork_does(kernel, model):
    model.script([pause := Hold(), "One."], "Other.", "Forked.")
    kernel.chat().say("say-chat")
    pause.wait_until_reached()
    assert "Other." in kernel.run("%agent -t other say-other").text
    fork = kernel.start("%agent --fork side say-fork")
    fork.see("Queued")
    pause.release()
    fork.wait()
    assert heard(model) == ["chat", "fork"]


def test_running_a_cell_again_stops_the_run_that_it_showed(kernel, model):
    model.script(*[python("ran = True")] * 4)
    old = kernel.run("%agent --background go", "a")
    old.request()
    new = kernel.run("%agent --background go", "a")
    assert "Stopped" in old.finished().html
    new.request()

    (chat := kernel.chat(id="b")).say("go").request()
    kernel.chat(id="b")
    kernel.wait_for(lambda: "Stopped" in chat.history)

    turn = (chat := kernel.chat("chat = Chat(); chat", "c")).say("go")
    turn.request()
    kernel.run("chat", "c")  # The same chat, and so the same card.
    turn.click("allow")
    chat.wait()
    assert ("Done" in chat.history, kernel.value("ran"), bool(new.card)) == (True, "True", True)


def test_a_request_whose_output_is_gone_is_asked_by_the_next_cell(kernel, model):
    model.script(python("x = 1"), python("x = 2"), "Done.")
    cell = kernel.run("%agent --background -o c count up")
    cell.request()
    cell.send(type="shown", shown=False)
    (prompt,) = kernel.run("pass", answers=["y"]).prompts
    assert all(text in prompt for text in ("'count up' waits for you", "x = 1"))
    assert kernel.run("print(c.result().text, x)", answers=["y"]).stdout == "Done. 2\n"


@both_ipykernels
def test_a_page_that_comes_late_can_answer_what_the_prompt_asks(start, model, ipykernel):
    kernel = start(ipykernel=ipykernel, widgets=False)
    kernel.run(IMPATIENT)
    model.script(python("x = 1"), "Done.")
    cell = kernel.start("%agent go")
    kernel.wait_for(lambda: cell.prompts)
    kernel.connect(cell)
    cell.click("allow")
    assert (cell.wait().status, kernel.value("x")) == ("ok", "1")


def test_a_file_name_that_is_not_utf_8_is_shown_and_stored(kernel, model, workspace):
    kernel.run(SCAN)
    model.script(Call("scan"), python("x = 1"), "Done.")
    cell = kernel.start("%agent --tools scan go")
    cell.see("1 of 2 · caf?")
    (workspace / "go").touch()
    cell.click("allow")
    assert (cell.wait().status, cell.prompts) == ("ok", [])
    assert "caf?" in kernel.run("%agentcell show").stdout


@pytest.mark.parametrize("line", ["", "--background -o c"])
def test_a_view_that_fails_says_so_and_its_question_is_typed(kernel, model, workspace, line):
    kernel.run(f"{SCAN}{BREAK_RENDERING}")
    model.script(Call("scan"), python("x = 1"), "Done.")
    cell = kernel.start(f"%agent --tools scan {line} go\nif {bool(line)}: c.result()", answers=["y"])
    cell.see("This view failed (ZeroDivisionError")
    (workspace / "go").touch()
    assert "Done." in cell.wait().finished().text
    assert "The live view failed" in cell.prompts[0]
    assert kernel.value("x") == "1"


def test_a_widget_that_cannot_be_made_leaves_a_notice_and_a_prompt(kernel, model):
    kernel.run("import sys; sys.modules['anywidget'] = None")
    model.script(python("x = 1"), "Done.")
    cell = kernel.start("%agent go")
    kernel.wait_for(lambda: cell.prompts)
    assert "The live view failed (ModuleNotFoundError" in cell.text
    kernel.type("y")
    assert "Done." in cell.wait().text


def test_a_cell_within_a_step_is_not_the_end_of_the_users_cell(start, model):
    kernel = start(widgets=False)
    kernel.run(IMPATIENT)
    model.script(python("%%capture\nx = 1"), python("x += 1"), "Done.")
    cell = kernel.run(
        "get_ipython().run_cell_magic('capture', '', 'pass')\n%agent say-one", answers=["y", "y"]
    )
    assert (len(cell.prompts), kernel.value("x")) == (2, "2")

    chat = kernel.chat()
    kernel.complete("pri")
    model.script(python("%%capture\nx = 3"), "Done.", "Still here.")
    chat.say("say-two").click("allow")
    chat.say("say-three")
    chat.wait()
    assert heard(model) == ["one", "two", "three"]


def test_an_interrupt_while_a_prompt_is_read_gives_it_back_and_frees_its_thread(kernel, model, workspace):
    kernel.run(f"class Slow:\n    def __repr__(self): exec({WAIT!r})\nslow = Slow()")
    chat = kernel.chat()
    chat.say("about @slow")
    kernel.wait_for((workspace / "began").exists)
    kernel.interrupt()
    assert kernel.wait_for(lambda: chat.returned) == ["about @slow"]
    kernel.run("%agent say-next")
    assert heard(model) == ["next"]


def test_a_chat_that_replaces_another_shows_what_that_one_never_sent(kernel, model):
    model.script(Hold())
    old = kernel.chat(id="a")
    old.say("say-running")
    old.say("a long thought").see("Queued")
    new = kernel.chat(id="a")
    assert kernel.wait_for(lambda: new.state["error"]) == "Not sent: a long thought"


def test_a_box_that_was_left_open_cannot_allow_a_later_request(start, model):
    kernel = start(widgets=False)
    kernel.run(IMPATIENT)
    model.script(python("x = 1"), python("x = 2"), "Done.")
    cell = kernel.start("%agent go")
    kernel.wait_for(lambda: cell.prompts)
    kernel.connect(cell)
    cell.click("allow")
    cell.answers += ["y", "#1 no"]
    cell.send(type="shown", shown=False)
    assert "begin this answer with #1" in cell.wait().prompts[-1]
    assert kernel.value("x") == "1"
