"""Several pages on one kernel, several notebooks in one page, and the saves that they make."""

import shutil

import nbformat
from playwright.sync_api import expect

from agentcell.testing import Call, Hold
from kernels import WIDGET
from lab import PANEL
from support import eventually, python

LOAD = "%load_ext agentcell"
WATCH_SAVES = """() => {
    const { contents } = jupyterapp.serviceManager, save = contents.save.bind(contents);
    window.saving = window.mostSaving = 0;
    contents.save = async (...args) => {
        window.mostSaving = Math.max(window.mostSaving, ++window.saving);
        await new Promise((resolve) => setTimeout(resolve, 300));  // As on a slow disk.
        return save(...args).finally(() => window.saving--);
    };
}"""


def in_file(lab, name="analysis.ipynb"):
    return eventually(lambda: (lab.folder / name).read_text())


def test_only_the_tab_that_ran_the_cell_answers_edits_and_saves(lab, model):
    lab.write(LOAD, "old = 1")
    lab.open()
    lab.run(0)
    stale, second = lab.sources(), lab.second_tab()
    second.add("only_in_the_second = 2")
    second.add("%%agent\nGo")
    model.script(
        Call("read_cells"), Call("insert_cell", {"source": "added = 3"}), [pause := Hold(), "Added."]
    )
    second.run(3)
    expect(second.button("Allow")).to_be_visible()
    assert "only_in_the_second" in model.requests[-1].text
    lab.button("Allow").click()  # The first tab has no such cell, and still shows the card.
    lab.screenshots("dock")
    pause.release()
    expect(second.finished(3)).to_contain_text("Added.")
    assert "Added, with the id" in model.requests[-1].text
    assert (lab.sources(), second.sources()[2:]) == (
        stale,
        ["only_in_the_second = 2", "%%agent\nGo", "added = 3"],
    )
    eventually(lambda: "Added." in in_file(lab))
    expect(lab.page.locator(".agentcell-dock")).to_contain_text("Added.")
    lab.button("Close").click()

    lab.edit(1, "%%agent\nFrom the stale tab")
    model.script("Stale.")
    lab.run(1)
    expect(lab.finished(1)).to_contain_text("Stale.")
    assert lab.page.evaluate(f"{PANEL}.model.dirty")
    for tab in (lab, second):
        expect(tab.page.locator(".jp-Dialog")).to_be_hidden()
    second.save()
    assert "only_in_the_second" in in_file(lab)
    assert "stale tab" not in in_file(lab)


def test_after_a_reload_the_new_page_takes_over_and_a_stale_tab_does_not(lab, model):
    lab.write(LOAD, "old = 1")
    lab.open()
    stale = lab.second_tab()
    lab.add("%%agent\nGo")
    model.script(Call("insert_cell", {"source": "added = 3"}), "Added.")
    lab.run_all()
    expect(lab.button("Allow")).to_be_visible()
    eventually(lambda: WIDGET in in_file(lab))
    lab.page.reload()
    lab.button("Allow").click()
    expect(lab.finished(2)).to_contain_text("Added.")
    assert (lab.sources()[2:], len(stale.sources())) == (["%%agent\nGo", "added = 3"], 2)
    eventually(lambda: "Added." in in_file(lab))


def test_saves_never_overlap_each_other_or_a_rename(lab, model):
    model.script("One.", "Two.", "Three.")
    lab.write(LOAD, "%agent one", "%agent two", "%agent three")
    lab.open()
    lab.page.evaluate(WATCH_SAVES)
    lab.run_all()
    lab.wait_until("window.saving > 0")
    lab.page.keyboard.press("Control+s")
    expect(lab.finished(3)).to_contain_text("Three.")
    eventually(lambda: "Three." in in_file(lab) and WIDGET not in in_file(lab))
    assert lab.page.evaluate("window.mostSaving") == 1
    expect(lab.page.locator(".jp-Dialog")).to_be_hidden()
    lab.page.evaluate(f"Promise.all([{PANEL}.context.save(), {PANEL}.context.rename('new.ipynb')])")
    assert [file.name for file in lab.folder.glob("*.ipynb")] == ["new.ipynb"]


def test_of_a_notebook_and_its_copy_the_one_that_waits_is_marked(lab, model):
    model.script(python("x = 1"))
    lab.write(LOAD, "%%agent\nGo")
    shutil.copy(lab.folder / "analysis.ipynb", lab.folder / "copy.ipynb")
    lab.open()
    lab.command("docmanager:open", path="copy.ipynb")
    lab.wait_until(f"{PANEL}.context.path === 'copy.ipynb'")
    lab.wait_until(f"{PANEL}.sessionContext.session?.kernel?.status === 'idle'")
    lab.run_all()
    expect(lab.page.locator(".lm-TabBar-tab[data-agentcell=waiting]")).to_have_text(["copy.ipynb"])
    eventually(lambda: WIDGET in in_file(lab, "copy.ipynb"))
    assert not nbformat.read(lab.folder / "analysis.ipynb", 4).cells[1].outputs
