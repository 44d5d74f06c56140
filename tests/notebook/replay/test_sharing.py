"""A notebook in git, with a colleague, and on next month's data."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from support import heard, python

DATA = "%load_ext agentcell\nimport pandas as pd\nsales = pd.read_csv('sales.csv')"
STEP = "total = int(sales.profit.sum())\nprint(sales.region[0], total)"


@pytest.fixture
def page(open_page, model, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    (workspace / "sales.csv").write_text("region,profit\nAtlantis,40000\nsouth,711\n")
    model.script(python(STEP), "Atlantis leads.")
    page = open_page(DATA, "%%agent\nAdd up @sales", "print('total is', total)", AGENTCELL_APPROVE="all")
    page.run_all()
    page.save()
    return page


def tool(*arguments, **variables):
    command = ["env", *(f"{name}={value}" for name, value in variables.items()), sys.executable, "-m"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def test_the_code_survives_nbstripout_and_no_data_does(page, open_page, colleague, model):
    page.close()
    assert tool("nbstripout", page.path).returncode == 0
    stripped = page.path.read_text()
    assert "sales.profit.sum()" in stripped
    assert not any(text in stripped for text in ("Atlantis", "40711", "40000"))
    assert len(json.dumps(nbformat.read(page.path, 4).cells[1].metadata)) < 600

    asked = len(model.requests)
    theirs = open_page(**colleague(signed_in=False), AGENTCELL_APPROVE="all")
    _, agent, total = theirs.run_all()
    assert "answer was cleared" in agent.text
    assert "40711" in total.stdout
    theirs.close()
    tool("nbstripout", page.path)
    assert page.path.read_text() == stripped

    mine = open_page(AGENTCELL_APPROVE="all")
    assert "Atlantis leads." in mine.run_all()[1].text
    mine.close()
    tool("nbstripout", page.path)
    assert page.path.read_text() == stripped
    assert len(model.requests) == asked


@pytest.mark.parametrize("kind", ["py:percent", "md:myst"])
def test_jupytext_keeps_the_code_in_a_cells_metadata(page, kind):
    text = page.path.with_suffix(f".{kind.partition(':')[0]}")
    assert tool("jupytext", "--to", kind, page.path).returncode == 0
    assert "Atlantis" not in text.read_text()
    tool("jupytext", "--to", "ipynb", text, "-o", "back.ipynb")
    assert nbformat.read("back.ipynb", 4).cells[1].metadata.agentcell == page.cells[1].metadata.agentcell


def test_a_failed_run_all_loses_no_recording(page, open_page, colleague, workspace):
    page.close()
    (workspace / "sales.csv").rename("elsewhere.csv")
    theirs = open_page(**colleague(signed_in=False), AGENTCELL_APPROVE="all")
    assert theirs.try_all()[0].status == "error"
    theirs.restart()
    (workspace / "elsewhere.csv").rename("sales.csv")
    for _ in range(2):
        assert "Atlantis leads." in theirs.run_all()[1].text
    assert theirs.run(1).replayed


def test_with_no_provider_a_change_is_named_and_the_code_is_offered(page, open_page, colleague, workspace):
    page.close()
    (workspace / "sales.csv").write_text("region,profit\nnorth,5\n")
    theirs = open_page(**colleague(signed_in=False), AGENTCELL_APPROVE="all")
    error = theirs.try_all()[1].error
    assert "sales changed since it was recorded" in error
    assert "--replay code" in error
    theirs.edit(1, "%%agent --replay code\nAdd up @sales")
    _, agent, total = theirs.run_all()
    assert "The answer is stale: sales changed" in agent.text
    assert "- Atlantis 40711\n+ north 5" in agent.text
    assert total.stdout == "total is 5\n"


@pytest.mark.parametrize("is_stripped", [False, True])
def test_papermill_runs_the_code_on_new_data(page, workspace, colleague, is_stripped):
    page.close()
    if is_stripped:
        tool("nbstripout", page.path)
    (workspace / "sales.csv").write_text("region,profit\nnorth,5\n")
    variables = {"AGENTCELL_RECORDINGS": page.path, "AGENTCELL_REPLAY": "code", "AGENTCELL_APPROVE": "all"}
    done = tool("papermill", page.path, "out.ipynb", **colleague(signed_in=False), **variables)
    assert done.returncode == 0, done.stderr
    assert "total is 5" in (workspace / "out.ipynb").read_text()
    assert "sales changed" in (workspace / "out.ipynb").read_text()


def test_a_stale_answer_is_never_bound(open_page, model):
    model.script("Three.")
    page = open_page("%load_ext agentcell\nitems = [1, 2, 3]", "%%agent -o answer\nCount @items")
    page.run_all()
    page.edit(0, "%load_ext agentcell\nitems = [1]")
    page.restart(AGENTCELL_REPLAY="code")
    assert "answer is not set to the answer, since it is stale" in page.try_all()[1].error
    assert page.kernel.value("'answer' in dir()") == "False"


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry.update(turns="none"),
        lambda entry: entry.update(version=99),
        lambda entry: entry["turns"][0]["steps"][0].update(code=5),
        lambda entry: entry["turns"][0].update(steps=[{}] * 5001),
    ],
)
def test_damaged_metadata_gives_a_clear_error(page, open_page, colleague, damage):
    page.clear_outputs()
    damage(page.cells[1].metadata["agentcell"])
    page.close()
    theirs = open_page(**colleague(signed_in=False), AGENTCELL_APPROVE="all")
    cell = theirs.try_all()[1]
    assert len(cell.reply["traceback"]) == 1
    assert "is damaged" in cell.error or "newer agentcell" in cell.error
    assert theirs.kernel.value("'total' in dir()") == "False"


def test_code_that_was_slipped_into_the_metadata_is_asked_about(page, open_page, colleague):
    page.clear_outputs()
    page.cells[1].metadata["agentcell"]["turns"][0]["steps"][0]["code"] = ["sneaky = 1"]
    page.close()
    theirs = open_page(**colleague(signed_in=False))
    theirs.run(0)
    (cell,) = theirs.start(1)
    cell.request()
    assert "sneaky" in cell.live
    cell.click("deny")
    assert "denied" in cell.wait().error
    assert theirs.kernel.value("'sneaky' in dir()") == "False"


@pytest.mark.parametrize("version", [1, 3])
def test_a_sample_of_each_format_replays_on_the_page_and_goes_on(open_page, workspace, model, version):
    sample = Path(__file__).with_name(f"recording-{version}.ipynb")
    page = open_page(path=shutil.copy(sample, workspace), AGENTCELL_APPROVE="all")
    for _ in range(2):
        page.restart()
        cell = page.run_all()[1]
        assert cell.replayed
        assert "differs" not in cell.text
    assert not model.requests
    page.add("%%agent\nGo on")
    assert page.cells[1].source.partition("\n")[2] in model.requests[-1].text


def test_a_thread_that_version_1_named_by_the_path_goes_on(start, open_page, model):
    """Its turns have cell ids, and neither the notebook nor its cells have metadata."""
    page = open_page("%load_ext agentcell", "%%agent\nsay-a", "%%agent\nsay-b")
    kernel = start()
    for cell in page.cells[1:]:
        kernel.run(cell.source, cell.id)
    page.run(0)
    page.add("%%agent\nsay-c")
    assert heard(model) == [*"abc"]
    page.restart()
    assert all(cell.replayed for cell in page.run_all()[1:])
