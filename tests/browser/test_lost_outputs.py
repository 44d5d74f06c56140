"""Runs whose kernel ends or whose output goes away while a card waits."""

import nbformat
import pytest
from playwright.sync_api import expect

from agentcell.testing import Call
from kernels import WIDGET
from lab import PANEL, say
from support import eventually, heard, python

LOAD = "%load_ext agentcell"
CHAT = "from agentcell.notebook import Chat\nChat()"


def test_a_restart_during_a_card_leaves_a_stopped_run_with_its_text(lab, model):
    model.script(["Chatting. ", python("y = 2")], ["So **far**. ", python("x = 1")])
    lab.write(LOAD, CHAT, "%%agent -t other\nGo")
    lab.page.set_viewport_size({"width": 1100, "height": 1200})
    lab.open()
    lab.run(0)
    lab.run(1)
    say(lab.output(1), "Hello")
    expect(lab.button("Allow")).to_be_visible()
    lab.output(1).get_by_label("Prompt").fill("Half a thought")
    lab.run(2)
    expect(lab.button("Allow")).to_have_count(2)
    lab.restart()
    for place, texts in ((lab.finished(2), ("So far.", "x = 1")), (lab.output(1), ("Chatting.", "y = 2"))):
        for text in ("Stopped", "Not answered", *texts):
            expect(place).to_contain_text(text)
    expect(lab.output(1).get_by_role("alert")).to_contain_text("kernel has ended")
    expect(lab.output(1).get_by_label("Prompt")).to_have_value("Half a thought")
    expect(lab.button("Send")).to_be_disabled()
    for name in ("Allow", "Stop", "● Agent is waiting"):
        expect(lab.button(name)).to_be_hidden()
    lab.screenshots("restarted")

    eventually(lambda: "Not answered" in (lab.folder / "analysis.ipynb").read_text())
    lab.close_tab()
    lab.open()
    expect(lab.finished(2)).to_contain_text("So far.")
    expect(lab.output(1)).to_contain_text("Run this cell again")
    expect(lab.page.get_by_text("model not found")).to_be_hidden()


def test_a_widget_whose_kernel_ended_with_no_page_open_says_so(lab, model):
    model.script(python("x = 1"))
    lab.write(LOAD, "%%agent\nGo")
    lab.open()
    lab.run_all()
    eventually(lambda: WIDGET in (lab.folder / "analysis.ipynb").read_text())
    lab.close_tab()
    lab.end_kernels()
    lab.open()
    expect(lab.output(1)).to_contain_text("Stopped: the kernel ended")


@pytest.mark.parametrize("has_cell", [True, False])
def test_a_chats_card_returns_after_a_reload_with_or_without_a_save(lab, model, has_cell):
    """If the reloaded page lacks the chat's cell, its turns are set aside in a thread of their own."""
    model.script(python("x = 1"), "One.", python("x = 2"), "Two.", "Three.")
    lab.write(LOAD, CHAT, "%%agent\nsay-cell", "%agentcell threads")
    unsaved = nbformat.read(lab.folder / "analysis.ipynb", as_version=4)
    if not has_cell:
        unsaved.cells[1] = nbformat.v4.new_code_cell("pass")
    lab.open()
    lab.run(0)
    lab.run(1)
    say(lab.output(1), "say-saved")
    eventually(lambda: WIDGET in (lab.folder / "analysis.ipynb").read_text())
    lab.open(kernel=False)
    lab.output(1).get_by_role("button", name="Allow", exact=True).click()
    expect(lab.output(1)).to_contain_text("One.")

    lab.command("docmanager:toggle-autosave")
    lab.wait_until("!jupyterapp.commands.isToggled('docmanager:toggle-autosave')")
    lab.run(1)
    expect(lab.output(1)).to_contain_text("One.")
    nbformat.write(unsaved, lab.folder / "analysis.ipynb")
    say(lab.output(1), "say-unsaved")
    expect(lab.button("Allow")).to_be_visible()
    lab.open(kernel=False)
    dock = lab.page.locator(".agentcell-dock")
    expect(dock).to_contain_text("x = 2")
    lab.run(2)
    expect(lab.output(2)).to_contain_text("Queued")
    lab.screenshots("queued")
    lab.button("Allow").click()
    expect(dock).to_contain_text("Two.")
    expect(lab.finished(2)).to_contain_text("Three.")
    assert heard(model) == (["saved", "unsaved", "cell"] if has_cell else ["cell"])
    lab.run(3)
    expect(lab.output(3)).to_contain_text("say-cell")
    assert ("say-unsaved" in lab.output(3).inner_text()) != has_cell


def test_a_card_stays_in_reach_when_its_cell_is_moved_cleared_or_cut(lab, model):
    errors = []
    lab.page.on("pageerror", lambda error: errors.append(error))
    lab.page.on("console", lambda message: "TypeError" in message.text and errors.append(message.text))
    model.script(python("x = 1"), Call("insert_cell", {"source": "added = 1"}), "Done.")
    lab.write(LOAD, "%%agent --background\nGo", "1 / 0")
    lab.open()
    lab.run_all()
    dock = lab.page.locator(".agentcell-dock")
    expect(lab.output(1)).to_contain_text("x = 1")
    expect(lab.button("Fix with agent")).to_be_visible()
    lab.select(1)
    lab.command("notebook:move-cell-down")
    expect(lab.output(2)).to_contain_text("x = 1")
    lab.command("notebook:clear-cell-output")
    expect(dock).to_contain_text("x = 1")
    lab.button("Allow").click()
    expect(dock).to_contain_text("added = 1")
    for _ in range(2):
        lab.select(1)
        lab.command("notebook:cut-cell")
    lab.wait_until(f"{PANEL}.model.cells.length === 1")
    lab.button("Allow").click()
    expect(dock).to_contain_text("Done.")
    assert (lab.sources(), errors) == ([LOAD, "added = 1"], [])
