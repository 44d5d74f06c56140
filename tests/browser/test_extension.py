"""What the JupyterLab extension adds."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from agentcell.agents.providers import default_store
from agentcell.testing import Call, Hold
from kernels import WIDGET
from lab import PANEL
from support import eventually, python

LOAD = "%load_ext agentcell"


@pytest.mark.parametrize(("route", "ipykernel"), [("lab/tree", 7), ("notebooks", 6)])
def test_the_agent_reads_adds_and_edits_live_cells(lab, model, route, ipykernel):
    lab.write(LOAD, "rate = 1\nprint('out', 'put')", "%%agent\nTidy up", "'last'", ipykernel=ipykernel)
    lab.open(route=route)
    id = lab.save().cells[1].id
    model.script(
        Call("read_cells"),
        Call("edit_cell", {"id": id, "old": "rate = 2  # unsaved", "new": "rate = 3"}),
        Call("edit_cell", {"id": id, "old": "not there", "new": "x"}),
        Call("insert_cell", {"source": "## Result", "kind": "markdown"}),
        Call("insert_cell", {"source": "rate * 2"}),
        "Tidied.",
    )
    lab.edit(1, "rate = 2  # unsaved\nprint('out', 'put')")
    lab.run_all()
    card = lab.output(2).locator(".ac-card")
    expect(card).to_contain_text("-rate = 2  # unsaved\n+rate = 3")
    assert "# unsaved" in model.requests[-1].text
    assert "out put" in model.requests[-1].text
    expect(lab.page).to_have_title(re.compile("^● Agent is waiting"))
    lab.screenshot(f"edit-cell-{ipykernel}")
    lab.button("Always allow").click()
    expect(card).to_contain_text("## Result")
    lab.button("Always allow").click()
    expect(lab.output(2)).to_contain_text("Tidied.")
    assert "exactly once" in model.requests[-1].text
    assert lab.sources()[1:] == [
        "rate = 3\nprint('out', 'put')",
        "%%agent\nTidy up",
        "## Result",
        "rate * 2",
        "'last'",
    ]
    expect(lab.page).not_to_have_title(re.compile("waiting"))


def test_an_edit_is_exactly_the_diff_on_its_card(lab, model):
    lab.write(LOAD, "min = 10\nlen = 1\nx = 0\nx = 0", "", "%%agent\nEdit")
    lab.open()
    lab.page.evaluate(f"{PANEL}.model.cells.get(0).setMetadata('editable', false)")
    locked, id, empty = (cell.id for cell in lab.save().cells[:3])
    refused = [("n = 1", "n = 2"), ("en = 1", "$& $1"), ("10\nlen", "y"), ("x = 0", "x = 1"), ("", "first")]
    fitting = [
        (id, "len = 1\n", "n = 1\n$&\n"),
        (id, "n = 1", "n = 2"),
        (id, "x = 0\nx = 0", ""),
        (empty, "", "z"),
    ]
    edits = [(locked, LOAD, "z"), *((id, old, new) for old, new in refused), *fitting]
    model.script(
        *(Call("edit_cell", {"id": id, "old": old, "new": new}) for id, old, new in edits), "Edited."
    )
    lab.run_all()
    expect(lab.output(3).locator(".ac-card")).to_contain_text("-len = 1\n+n = 1\n+$&")
    assert model.requests[-1].text.count("do not stand in the cell exactly once") == len(refused)
    assert "That cell is read-only" in model.requests[-1].text
    lab.button("Always allow").click()
    expect(lab.finished(3)).to_contain_text("Edited.")
    assert lab.sources()[1:3] == ["min = 10\nn = 2\n$&", "z"]


@pytest.mark.parametrize("route", ["lab/tree", "notebooks"])
def test_what_is_typed_after_new_agent_cell_goes_into_it(lab, route):
    lab.write("kept = 1", "also = 2")
    lab.open(route=route)
    keyboard, typed = lab.page.keyboard, "add xx dd z"  # In command mode, these letters cut and delete cells.

    def by_key():
        keyboard.press("g")

    def by_palette():
        keyboard.press("Control+Shift+C")
        expect(lab.page.locator(".lm-CommandPalette-input")).to_be_focused()
        keyboard.type("New Agent Cell")
        expect(lab.page.locator(".lm-CommandPalette-item.lm-mod-active")).to_contain_text("New Agent Cell")
        keyboard.press("Enter")

    ways = [(".jp-InputPrompt", by_palette), (".cm-content", by_palette), (".jp-InputPrompt", by_key)]
    for count, (start, open) in enumerate(ways, 1):
        lab.cell(0).locator(start).click()
        open()
        keyboard.type(typed)
        assert lab.sources() == ["kept = 1", LOAD, *[f"%%agent\n{typed}"] * count, "also = 2"]

    lab.cell(0).locator(".jp-InputPrompt").click()
    keyboard.type("ga\nbx")
    keyboard.press("Backspace")
    assert lab.sources()[2] == "%%agent\na\nb"


def test_a_colleague_replays_keeps_the_code_and_asks_again(lab, model, home):
    model.script(python("1 / 0"), python("total = 6 * 7"), python("print(total)"), "It is 42.", "Still 42.")
    lab.write(LOAD, "%%agent\nCompute it")
    lab.open()
    lab.run_all()
    lab.button("Always allow").click()
    expect(lab.button("Keep as code")).to_be_visible()
    lab.save()
    lab.page.evaluate(f"{PANEL}.sessionContext.shutdown()")
    for file in home.rglob("threads.db*"):
        file.unlink()
    shutil.move(lab.folder / "analysis.ipynb", lab.folder / "received.ipynb")

    lab.open("received.ipynb", route="lab/workspaces/colleague/tree")
    lab.run_all()
    expect(lab.output(1)).to_contain_text("replayed")
    lab.button("Always allow").click()
    expect(lab.button("Ask again")).to_be_visible()
    expect(lab.output(1)).to_contain_text("It is 42.")
    assert len(model.requests) == 4
    lab.button("Keep as code").click()
    assert eventually(lambda: lab.sources()[2:3]) == ["total = 6 * 7\n\nprint(total)"]
    lab.screenshots("replayed")

    lab.restart()
    lab.run(0)
    lab.button("Ask again").click()
    expect(lab.output(1)).to_contain_text("Still 42.")
    expect(lab.button("Ask again")).to_be_hidden()


def test_fix_a_new_cell_completion_and_a_rename(lab, model):
    model.script("Divide by one.", "Hello.", "Goodbye.")
    lab.write("sales = 1\nsales / 0", "int('a later error')")
    lab.open()
    for index in (0, 1):
        lab.run(index)
        expect(lab.output(index)).to_contain_text("Error")
    lab.screenshots("fix")
    lab.button("Fix with agent").first.click()
    expect(lab.finished(2)).to_contain_text("Divide by one.")
    assert lab.sources()[:3] == [LOAD, "sales = 1\nsales / 0", "%%agent --fix"]
    assert "ZeroDivisionError" in model.requests[-1].text
    assert "a later error" not in model.requests[-1].text

    keyboard = lab.page.keyboard
    lab.cell(2).locator(".jp-InputPrompt").click()
    keyboard.press("g")
    expect(lab.cell(3).locator(".cm-content")).to_be_focused()
    keyboard.type("What's in @sal")
    keyboard.press("Tab")
    lab.page.locator(".jp-Completer-item", has_text="sales").wait_for()
    keyboard.press("Enter")
    expect(lab.cell(3).locator(".cm-content span")).to_have_text(["%%agent", "@sales"])
    lab.screenshots("prose")
    lab.run(3)
    expect(lab.finished(3)).to_contain_text("Hello.")

    lab.rename("renamed.ipynb")
    lab.restart()
    lab.edit(4, "%%agent\nAnd now?")
    lab.run(0)
    lab.run(4)
    expect(lab.output(4)).to_contain_text("Goodbye.")
    expect(lab.output(4)).to_contain_text("thread renamed.ipynb")
    assert "What's in @sales" in model.requests[-1].text


def test_a_waiting_approval_is_announced_and_survives_a_reload(lab, model):
    model.script(["Before. ", pause := Hold(), python("x = 1")], "After the reload.")
    lab.write(LOAD, "%%agent\nGo", *["pass\n" * 20] * 12)
    lab.open()
    lab.run(0)
    lab.run(1)
    expect(lab.output(1)).to_contain_text("Before.")
    expect(status := lab.button("● Agent is waiting")).to_be_hidden()
    lab.page.evaluate(f"{PANEL}.content.scrollToItem(13)")
    pause.release()
    expect(status).to_be_visible()
    expect(lab.page.locator(".lm-TabBar-tab[data-agentcell=waiting]")).to_be_visible()
    expect(lab.button("Allow")).not_to_be_in_viewport()
    status.click()
    expect(lab.button("Allow")).to_be_in_viewport()
    lab.screenshots("waiting")

    lab.page.reload()
    expect(status).to_be_visible()
    status.click()
    expect(lab.output(1)).to_contain_text("Before.")
    lab.button("Allow").click()
    expect(lab.button("Keep as code")).to_be_visible()
    expect(status).to_be_hidden()
    eventually(lambda: "After the reload." in (lab.folder / "analysis.ipynb").read_text())
    (output,) = lab.save().cells[1].outputs
    assert output.data.keys() == {"text/html", "text/markdown", "text/plain"}
    assert "After the reload." in output.data["text/plain"]


def test_a_run_outlives_its_tab(lab, model, workspace):
    model.script(
        python("print('ran', file=open('log', 'a'), flush=True)"), [pause := Hold(), "Nobody saw this."]
    )
    lab.write(LOAD, "%%agent\nGo")
    lab.open()
    lab.run(0)
    lab.run(1)
    expect(lab.button("Allow")).to_be_visible()
    eventually(lambda: WIDGET in (workspace / "analysis.ipynb").read_text())
    lab.close_tab()
    lab.open(kernel=False)
    lab.button("Allow").dblclick()
    eventually(lambda: len(model.requests) == 2)
    lab.close_tab()

    pause.release()
    eventually(lambda: default_store().threads())
    lab.open()
    expect(lab.finished(1)).to_contain_text("Nobody saw this.")
    assert "Nobody saw this." in lab.save().cells[1].outputs[0].data["text/plain"]
    assert (workspace / "log").read_text() == "ran\n"
