"""Answers, Stop and interrupts while a cell blocks the kernel."""

import pytest

from agentcell.testing import Call, Hold
from support import IMPATIENT, heard, python

both_ipykernels = pytest.mark.parametrize("ipykernel", [6, 7])


@both_ipykernels
def test_buttons_work_with_cells_queued_behind(start, model, ipykernel):
    kernel = start(ipykernel=ipykernel)
    assert kernel.value("__import__('ipykernel').version_info[0]") == str(ipykernel)
    model.script(python("x = 1"), python("x = 2"), "Done.")
    cell, *queued = [kernel.start(code) for code in ("%agent go", "print(x)", "print(x + 1)")]
    first = cell.request()
    assert "Runs in your kernel, outside any boundary." in cell.live
    assert "Waiting for you" in cell.live
    cell.click("allow")
    cell.send(type="answer", request=first, action="allow", text="")  # A double click is not a second yes.
    cell.click("deny", "One is enough")
    assert [each.wait().stdout for each in queued] == ["1\n", "2\n"]
    assert "Denied: One is enough" in cell.html
    assert "One is enough" in model.requests[-1].text
    assert not cell.prompts


@both_ipykernels
@pytest.mark.parametrize("how", ["stop", "interrupt"])
def test_a_run_can_be_ended_at_every_stage(start, model, workspace, ipykernel, how):
    kernel = start(ipykernel=ipykernel)
    sleep = python("import time; open('began', 'w').close(); time.sleep(600)")
    stages = [
        ("--aside", Hold(), lambda cell: cell.see("Working")),
        ("", ["So far. ", Hold()], lambda cell: cell.see("So far.")),
        ("", python("ran = True"), lambda cell: cell.request()),
        ("--approve all", sleep, lambda cell: kernel.wait_for((workspace / "began").exists)),
    ]
    for options, reply, reach in stages:
        model.script(reply)
        cell, queued = kernel.start(f"%agent {options} -o answer say-abandoned"), kernel.start("ran = True")
        reach(cell)
        cell.send(type="stop") if how == "stop" else kernel.interrupt()
        assert len(cell.wait().reply["traceback"]) == 1, cell.error
        assert "Stopped" in cell.error
        assert "Stopped" in cell.html
        assert queued.wait().status == "aborted"
    assert kernel.value("{'ran', 'answer'} & set(dir())") == "set()"
    model.script("Ready.")
    assert "Ready." in kernel.run("%agent say-answer").text
    assert heard(model) == ["answer"]


def test_always_allow_covers_one_tool_for_one_cell_or_until_restart(kernel, model):
    kernel.run("def wipe() -> str:\n    'Wipe it.'\n    return 'wiped'")
    model.script(python("a = 1"), python("b = 2"), Call("wipe"), "Done.")
    cell = kernel.start("%agent --tools wipe go")
    cell.click("always", "cell")
    cell.see("Run wipe")
    cell.click("deny")
    assert "wiped" not in cell.wait().text

    model.script(python("c = 3"), "Done.", python("d = 4"), "Done.")
    kernel.start("%agent again").click("always", "kernel")
    kernel.run("%agent and again")
    assert kernel.value("a + b + c + d") == "10"


def test_a_card_shows_all_of_the_code_and_what_hides_in_it(kernel, model):
    model.script(python("x = 1  # \u202e\u200b\n" + "pass\n" * 8000 + "the_last_line = 1"), "Fine.")
    cell = kernel.start("%agent go")
    cell.request()
    assert "⟨U+202E⟩⟨U+200B⟩" in cell.live
    assert cell.live.count("pass") == 8000
    assert "the_last_line" in cell.live


def test_without_widgets_it_asks_through_input(start, model):
    kernel = start(widgets=False)
    kernel.run(IMPATIENT)
    question = Call("ask_user", {"question": "Which year?", "choices": ["2023", "2024"]})
    model.script(python("x = 1"), python("x = 2"), question, "Done.")
    cell = kernel.run("%agent go", answers=["hm?", "Y", "no, too big", "2"])
    assert len(cell.prompts) == 4
    assert "│ x = 1" in cell.prompts[0]
    assert "Denied: too big" in cell.text
    assert "The user said: 2024" in model.requests[-1].text
    assert kernel.value("x") == "1"


def test_with_no_stdin_it_never_waits(kernel, model):
    model.script(["Let me try.", python("x = 1")])
    cell = kernel.fail("%agent go", stdin=False)
    assert "--approve all" in cell.error
    assert "Let me try." in cell.text
    assert cell.comm is None
    model.script(python("x = 2"), Call("ask_user", {"question": "Sure?"}), "Done.")
    cell = kernel.run("%agent --approve all go", stdin=False)
    assert "approves all, kernel code too" in cell.html
    assert "Nobody is here" in model.requests[-1].text
    assert kernel.value("x") == "2"


def test_a_question_is_answered_on_its_card(kernel, model):
    model.script(Call("ask_user", {"question": "Which year?", "choices": ["2023", "2024"]}), "Thanks.")
    cell = kernel.start("%agent go")
    cell.see('value="2024"')
    cell.click("answer", "Both, please")
    assert "Which year? — Answered: Both, please" in cell.wait().html
    assert "Both, please" in model.requests[-1].text


def test_review_holds_data_until_the_person_has_seen_it(start, model):
    kernel = start(sales=True)
    model.script(python("print('salary', 4711 * 2)"), Call("inspect_variable", {"name": "sales"}), "Done.")
    cell = kernel.start("%agent --share review --approve all look at @sales")
    cell.request()
    assert "south" in cell.live
    assert not model.requests
    cell.click("deny")
    cell.request()
    assert "salary 9422" in cell.live
    cell.click("deny")
    cell.request()
    assert "south" not in model.requests[-1].text
    cell.click("allow")
    cell.wait()
    assert "south" in model.requests[-1].text
    assert "salary 9422" not in model.requests[-1].text + str(cell.outputs)


def test_updates_are_batched_and_carry_only_what_is_new(kernel, model):
    text = "".join(f"Paragraph {number} has a few words in it.\n\n" for number in range(1500))
    model.script([text, "The end. ", end := Hold()])
    cell = kernel.start("%agent go")
    cell.see("The end.")
    sent = sum(len(patch["html"]) for batch in cell.batches for patch in batch["patches"])
    assert cell.live.count("has a few words") == 1500
    assert sent < 1.5 * len(cell.live)
    assert [batch["number"] for batch in cell.batches] == list(range(1, len(cell.batches) + 1))

    shown, cell.blocks = cell.live, {}
    cell.send(type="resend")
    cell.see("The end.")
    assert cell.live == shown
    end.release()
