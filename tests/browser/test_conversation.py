"""The page as the conversation, in JupyterLab: random edits, kept recordings, new data and the export."""

import json

import nbformat
import pytest
from playwright.sync_api import expect

from editing import SET_UP, Person
from lab import PANEL, say
from support import eventually, python

DATA = "%load_ext agentcell\nimport pandas as pd\nsales = pd.read_csv('sales.csv')"


class LabPage:
    """A tab that can stand for a `Page`. It edits with JupyterLab's own commands."""

    def __init__(self, lab):
        self.lab = lab

    def insert(self, index, source):
        self._do(index - 1, "insert-cell-below")
        self.edit(index, source)

    def duplicate(self, index):
        self._do(index, "duplicate-below")

    def move(self, index, to):
        self.lab.page.evaluate(f"{PANEL}.content.moveCell({index}, {to})")

    def delete(self, index):
        self._do(index, "delete-cell")

    def edit(self, index, source):
        self.lab.edit(index, source)

    def run(self, index):
        assert self._do(index, "run-cell")

    def run_all(self):
        assert self._do(0, "run-all-cells")

    def say(self, index, text):
        runs = (output := self.lab.output(index)).get_by_text("tokens in")
        self.lab.page.evaluate(f"{PANEL}.content.scrollToItem({index})")
        output.get_by_label("Prompt").wait_for()
        before = runs.count()
        say(output, text)
        expect(runs).to_have_count(before + 1)

    def restart(self):
        self.lab.restart()

    def rename(self, name):
        self.lab.rename(name)

    def _do(self, index, command):
        self.lab.select(index)
        return self.lab.page.evaluate(f"jupyterapp.commands.execute('notebook:{command}')")


@pytest.mark.parametrize("seed", [1, 4])
def test_the_model_is_sent_the_page_above_the_cell(lab, model, seed):
    lab.write(SET_UP)
    lab.open()
    person = Person(LabPage(lab), model, seed)
    for _ in range(16):
        person.act()
    person.run_all()


@pytest.fixture
def page(lab, model, workspace):
    """A page with an answer, of whose steps the first fails half way."""
    (workspace / "sales.csv").write_text("region,profit\nAtlantis,40000\nsouth,711\n")
    model.script(
        python("best = sales.region[0]\nsales.proffit"),
        python("total = int(sales.profit.sum())\ntotal"),
        python("best"),
        "Atlantis leads.",
    )
    lab.write(DATA, "%%agent --approve all\nAdd up @sales", "total")
    lab.open()
    (page := LabPage(lab)).run_all()
    return page


def test_a_replay_changes_no_metadata_and_a_failed_run_all_loses_nothing(lab, page, model, workspace):
    def metadata():
        saved = lab.save()
        return json.dumps([saved.metadata, *(cell.metadata.get("agentcell") for cell in saved.cells)])

    before, asked = metadata(), len(model.requests)
    assert "Atlantis" not in before
    (workspace / "sales.csv").rename(workspace / "away.csv")
    page.restart()
    lab.run_all()
    expect(lab.output(1)).to_contain_text("The earlier answer is kept")
    assert "Atlantis leads." in json.dumps(lab.save().cells[1].outputs)
    (workspace / "away.csv").rename(workspace / "sales.csv")
    page.restart()
    page.run_all()
    expect(lab.output(1)).to_contain_text("Atlantis leads.")
    assert (metadata(), len(model.requests)) == (before, asked)


def test_a_change_above_is_marked_and_the_saved_code_runs_on_new_data(lab, page, workspace):
    page.insert(1, "%%agent\nHello")
    page.run(1)
    expect(lab.cell(2)).to_contain_text("The conversation above has changed")
    lab.screenshot("outdated")
    page.delete(1)

    (workspace / "sales.csv").write_text("region,profit\nnorth,5\n")
    lab.edit(0, f"{DATA}\n%agentcell logout claude")
    page.restart()
    lab.run_all()
    expect(lab.output(1)).to_contain_text("sales changed since it was recorded")
    lab.button("Run the saved code").click()
    expect(lab.output(1)).to_contain_text("The answer is stale: sales changed")
    expect(lab.output(1)).to_contain_text("for the earlier results.Atlantis leads.")
    lab.screenshots("stale")
    page.run(2)
    expect(lab.output(2)).to_contain_text("5")
    lab.edit(0, "1 / 0")
    lab.run_all()
    expect(lab.output(1)).to_contain_text("The earlier answer is kept")
    assert lab.save().cells[1].outputs[-1].metadata.agentcell_replay.stale


def test_the_file_menu_exports_and_keep_as_code_gives_one_cell_that_shows_each_result(lab, page):
    lab.save()
    lab.page.get_by_role("menuitem", name="File", exact=True).click()
    lab.page.get_by_text("Save and Export Notebook As").click()
    with lab.page.expect_download() as download:
        lab.page.get_by_role("menuitem", name="Agentcell_notebook").click()
    exported = nbformat.read(download.value.path(), as_version=4)
    assert any("Atlantis leads." in cell.source for cell in exported.cells if cell.cell_type == "markdown")

    lab.button("Keep as code").dblclick()
    eventually(lambda: len(lab.sources()) == 4)
    lab.command("notebook:clear-all-cell-outputs")
    lab.button("Keep as code").dblclick()
    eventually(lambda: len(lab.sources()) == 5)
    page.restart()
    page.run(0)
    for index in (2, 3):
        page.run(index)
        expect(lab.output(index)).to_contain_text("40711")
        expect(lab.output(index)).to_contain_text("Atlantis")
    assert len(lab.sources()) == 5
