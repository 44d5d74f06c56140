"""Exports of untidy notebooks, which are built here without a kernel."""

import ast
import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from agentcell.notebook.export.convert import code_of_last_cell, convert
from support import ROOT

SAMPLE = json.loads((ROOT / "tests/notebook/replay/recording-3.ipynb").read_text())
RECORDING = SAMPLE["cells"][1]["outputs"][-1]["metadata"]["agentcell"]
ERROR = new_output("error", ename="DifferenceError", evalue="", traceback=[])


def answered(prompt, answer, **marks):
    """The output of a turn that has no step."""
    changes = {"run_started": {"prompt": prompt}, "text_delta": {"text": answer}, "run_finished": {}}
    last = {event["kind"]: event for event in RECORDING["events"]}
    events = [last[kind] | change for kind, change in changes.items()]
    metadata = {"agentcell": RECORDING | {"events": events, "traces": {}}, **marks}
    return new_output("display_data", {"text/plain": ""}, metadata=metadata)


def cleared(source, *steps, call=0, **more):
    """A cell whose metadata holds one turn. A step is its code, or its code and the line of its error."""
    pairs = ((step, None) if isinstance(step, str) else step for step in steps)
    saved = [{"code": code.split("\n"), "error_line": line} for code, line in pairs]
    turn = {"id": "a", "key": "b", "call": call, "steps": saved}
    return new_code_cell(source, metadata={"agentcell": {"version": 3, "turns": [turn]}}, **more)


def notebook(*cells):
    return new_notebook(cells=[new_code_cell(each) if isinstance(each, str) else each for each in cells])


def run(*cells, name="a.ipynb"):
    """The variables that the script leaves, and its notes."""
    text, notes = convert(notebook(*cells), "script", name)
    exec(compile(text.encode(), "script", "exec"), variables := {})
    if loop := variables.get("_loop"):
        loop.close()
    return variables, "\n".join(notes)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["pip install nothing", "ls", "pwd", "cd data", "import os\nx = os.listdir()"], ["a.csv"]),
        (["ls = [1]", "ls", "time = 2", "time * 2", "x = ls"], [1]),
        ([cleared("%%agent\nGo", "pip list", "not Python at all", "x = 1")], 1),
        ([cleared("%%agent\nGo", ("import math, nowhere", 1), "x = math.floor(1.5)")], 1),
        ([cleared("%%agent\nGo", ("x = 1\n1 / 0\nx = 2", 2))], 1),
        ([cleared("%%capture --no-stderr\n%%agent\nGo", "x = 1")], 1),
        ([cleared("x = %agent Go", "x = 1")], None),
        ([cleared("%agent Go", "x = 1", call=-1, outputs=[answered("Go", "Yes")])], 1),
        (["x = 1", "global x\nx += 1"], 2),
        (["x = !for f in a b; do echo $f; done", "f = 1"], ["a", "b"]),
        (["%time f = 1", "x = !echo $f"], ["1"]),
        (["def g():\n    y = !echo $f\n    return y", "f = 1\nx = g()"], ["1"]),
        (["import asyncio\ny = 1", "await asyncio.sleep(0)\ndel y\nmatch 3:\n    case x: pass"], 3),
    ],
)
def test_the_script_gives_the_notebooks_value(tmp_path, monkeypatch, cells, expected):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.csv").touch()
    monkeypatch.chdir(tmp_path)
    assert run(*cells, name="geocoding: 2.ipynb")[0]["x"] == expected


def test_agentcell_is_taken_out_of_an_import_of_several():
    variables, notes = run("import math, agentcell", "agentcell.Agent()")
    assert ("math" in variables, "agentcell" in variables, notes) == (True, False, "")


@pytest.mark.parametrize(
    ("marks", "more", "note", "value"),
    [
        ({}, [], "", "Yes"),
        ({"agentcell_replay": {"stale": True}}, [], "is stale", None),
        ({"agentcell_kept": True}, [], "may be stale", "Yes"),
        ({"agentcell_kept": True, "agentcell_replay": {"stale": True}}, [], "is stale", None),
        ({"agentcell_kept": True}, [ERROR], "may be stale", None),
    ],
)
def test_an_answer_that_the_last_run_did_not_confirm_is_marked(marks, more, note, value):
    cell = new_code_cell("%%agent -o x\nGo", outputs=[answered("Go", "Yes", **marks), *more])
    variables, notes = run("x = 'earlier'", cell)
    assert variables.get("x") == value
    assert note in notes if note else not notes
    assert note in convert(notebook(cell), "report", "a.ipynb").text
    assert note in code_of_last_cell(notebook(cell))


def test_a_function_gets_the_answers_from_the_cells_that_call_it():
    calls = [new_code_cell("x += ask()", outputs=[answered("Go", answer)]) for answer in "ab"]
    variables, notes = run("x = ''\ndef ask():\n    %agent -o said Go\n    return said", *calls)
    assert (variables["x"], notes) == ("ab", "")


def test_no_note_stands_above_a_cell_magic_in_the_kept_code():
    code = code_of_last_cell(notebook(cleared("%%agent\nGo", "%%time\nx = 1")))
    assert code.startswith("# ")
    assert ast.unparse(ast.parse(code)) == "x = 1"


def test_what_will_fail_has_a_note():
    failed = new_code_cell("%agent Go\n1 / 0", outputs=[answered("Go", "Yes"), ERROR])
    notes = convert(notebook("1", "_ + 1", failed), "script", "a.ipynb").notes
    assert [note[:18] for note in notes] == ["Cell 2: `_` is IPy", "Cell 3: This cell "]


PIECES = [*"\n\r\f\v\0\x1b\x85\u2028\u202e\\'\"#%!{} ", '"""', "%%", "import os", "coding: utf-7", "\x1b[A"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=12).map("".join)


@seed(1)
@settings(max_examples=40, deadline=None, database=None)
@given(prompt=TEXTS, answer=TEXTS)
def test_no_prompt_and_no_answer_becomes_code(prompt, answer):
    prompt, answer = f"Go {prompt}.", f"It is {answer}."
    cell = new_code_cell(f"%%agent -o x\n{prompt}", outputs=[answered(prompt, answer)])
    script = convert(notebook(new_markdown_cell(answer), cell), "script", prompt).text
    assert ast.unparse(ast.parse(script.encode())) == f"x = {answer!r}"
    assert [line for line in script.splitlines() if line.startswith("# %%")] == ["# %% [markdown]", "# %%"]


def test_the_script_prints_a_styled_table_as_formatted(capsys):
    run("import pandas as pd\npd.DataFrame({'a': [1234.5]}).style.format('€{:,.0f}')")
    assert "€1,234" in capsys.readouterr().out
