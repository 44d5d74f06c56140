"""The three exports of a notebook that a real kernel has run, each run or read without agentcell."""

import json
import subprocess
import sys

import nbformat
import pytest

from agentcell import cli
from agentcell.errors import UsageError
from agentcell.testing import Call
from support import ROOT, python

SET_UP = """\
%load_ext agentcell
%matplotlib inline
import pandas as pd
sales = pd.DataFrame({"region": ["north", "south"], "profit": [10, -4]})
notes = []

def note(text: str, weight: float):
    "Take a note."
    notes.append((text, weight))
"""
HOSTILE = "<script>alert(1)</script>"
CHECK = "assert (train, total, count, notes, listed) == ([1], 6, 2, [('it\\'s \"so\"', 1.0)], ['sales'])"


@pytest.fixture
def notebook(open_page, model, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    model.script(
        python("train = [1]\nsales.proffit\ntrain = None"),
        python("%%time\ntotal = int(sales.profit.sum())\ntotal"),
        python("import asyncio\nawait asyncio.sleep(0)\nlisted = !echo sales\nsales.plot.bar();"),
        Call("note", {"text": 'it\'s "so"', "weight": 1}),
        f'The **total** is 6. {HOSTILE} """',
        Call("StructuredOutput", {"result": 2}),
    )
    sources = [SET_UP, "%%agent --tools note\nAdd up @sales", "%agent --type int -o count How many?", CHECK]
    page = open_page(*sources, AGENTCELL_APPROVE="all")
    page.run_all()
    page.close()
    return page.path


def export(path, to, *more):
    cli.execute(["export", str(path), "--to", to, *more])


def run(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_each_export_stands_without_agentcell(notebook, workspace):
    saved = nbformat.read(notebook, as_version=4)
    (failure,) = (output for output in saved.cells[1].outputs if output.get("name") == "stderr")
    failure.text = failure.text.replace("line", "LINE")  # A replay on another machine words it otherwise.
    nbformat.write(saved, notebook)
    for to in ("script", "notebook", "report"):
        export(notebook, to)
    (workspace / "agentcell.py").write_text("raise ImportError('not installed')")
    assert "6" in run("analysis.py")

    plain = nbformat.read("analysis.plain.ipynb", as_version=4)
    nbformat.validate(plain)
    prose = "\n".join(cell.source for cell in plain.cells if cell.cell_type == "markdown")
    assert "Add up" in prose
    assert "The **total** is 6." in prose
    assert '"agentcell"' not in json.dumps(plain)
    assert "image/png" in json.dumps(plain)
    run("-m", "jupyter", "execute", "analysis.plain.ipynb")

    report = (workspace / "analysis.html").read_text()
    assert "<strong>total</strong>" in report
    assert "data:image/png" in report
    assert HOSTILE not in report
    assert "Traceback" not in report

    (workspace / "agentcell.py").unlink()
    script = run("-m", "nbconvert", "--to", "agentcell_script", "--stdout", notebook)
    assert script.strip() == (workspace / "analysis.py").read_text().strip()


def test_the_code_is_exported_from_a_notebook_with_no_outputs(notebook, workspace, capsys):
    run("-m", "nbstripout", notebook)
    export(notebook, "script")
    assert "`count` is not set" in capsys.readouterr().err
    code = (workspace / "analysis.py").read_text()
    (workspace / "analysis.py").write_text(code.replace("count, notes", "2, notes"))
    run("analysis.py")


@pytest.mark.parametrize(("version", "expected"), [(1, "19999900000"), (2, ""), (3, "4 [")])
def test_a_notebook_of_each_format_is_exported(tmp_path, monkeypatch, version, expected):
    monkeypatch.chdir(tmp_path)
    export(ROOT / f"tests/notebook/replay/recording-{version}.ipynb", "script", "-o", "x.py")
    assert expected in run("x.py")
    assert "%%agent" not in (tmp_path / "x.py").read_text()


def test_no_file_is_lost_and_a_bad_one_is_named(tmp_path):
    sample = (ROOT / "tests/notebook/replay/recording-1.ipynb").read_text()
    (path := tmp_path / "a.ipynb").write_text(sample, encoding="utf-8-sig", newline="\r\n")
    (mine := tmp_path / "a.py").write_text("mine")
    for more, expected in [((), "exists already"), (("-o", str(path), "--force"), "the notebook itself")]:
        with pytest.raises(UsageError, match=expected):
            export(path, "script", *more)
    assert mine.read_text() == "mine"
    export(path, "script", "--force")
    assert "df.x.sum()" in mine.read_text()
    for content in ("", "[]", sample[:-200], sample.replace('"cell_type": "code"', '"cell_type": 5')):
        path.write_text(content)
        with pytest.raises(UsageError, match=r"not a notebook|is damaged"):
            export(path, "report")
