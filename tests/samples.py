"""Samples of every stored format: what they hold, and a script that has the installed agentcell write them.

    tests/offline env PYTHONPATH=tests python tests/samples.py tests/released/COMMIT

Every answer in them is scripted. A release's samples stand for users' files, so they are never written again.
"""

import os
import shutil
import sys
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import nbformat
from pydantic import BaseModel

from agentcell import Agent, Skill, SQLStore, cli, tool, toolsy
from agentcell.testing import Call, HTTPError, ScriptedModel, Think
from kernels import Kernel
from support import ROOT, python

PROVIDERS = ("claude", "codex", "copilot", "gemini")
KEY = "sk-ant-api03-made-up-key-in-a-sample"


class Label(BaseModel):
    length: int


@tool(read_only=True)
def stock(item: str) -> dict[str, int]:
    """How much of an item is left."""
    return {item: 7}


ROWS = ["tea", {"name": "café", "tins": 2}]
BATCHES = {
    "text": {},
    "typed": {"output": Label},
    "tools": {"tools": True, "skills": [Skill("units", "For measurements.", "Use SI units.")]},
    "instructed": {"model": "small", "instructions": "Be brief."},
}

# A recording in a store belongs to a workspace, and a thread to a notebook's path. These are on any machine.
NOTEBOOK = {"notebook": "/sample/analysis.ipynb", "AGENTCELL_WORKSPACE": "/"}
CELLS = {
    "data": (
        "%load_ext agentcell\nimport numpy as np, pandas as pd, polars as pl\nfrom agentcell import Agent\n"
        "sales = pd.DataFrame({'region': ['north', 'south', None], 'profit': [10, -4, 7.5]})\n"
        "costs, grid = pl.DataFrame({'cost': [1, 2]}), np.arange(6).reshape(2, 3)\n"
        "rates = {'vat': 0.2, 'years': [2023, 2024]}\nmine = Agent('claude', workspace='/')\n"
        "def double(x: float) -> float:\n    'Twice as much.'\n    return 2 * x"
    ),
    "steps": "%%agent -o answer\nSum @sales, and look at @costs, @grid and @rates",
    "typed": "%%agent claude -m small --type list[int] --tools double -o numbers\nCount",
    "aside": "%agent --aside Why?",
    "fork": "%%agent --fork side\nAnother way",
    "named": "%%agent mine -t shared --new\nHello",
}
DISPLAYS = """\
from IPython.display import HTML, SVG, Latex
print('before'); display(HTML('<h3>Total</h3>'), SVG('<svg/>')); print('after')
display({'application/vnd.plotly.v1+json': {'data': []}}, raw=True); display(Latex('$x$'), sales)
sales.plot(); sales.style"""
SCRIPT = (
    [Think("A sum."), python("total = sales.profit.sum()\nprint(total)")],
    python(DISPLAYS),
    Call("query_table", {"name": "costs", "query": {}}),
    "It is 13.5.",
    Call("double", {"x": 2}),
    Call("StructuredOutput", {"result": [1, 2]}),
    *("Because.", "This way.", "Hello there."),
)


def shopping():
    return toolsy.Registry([stock]).session(codecs={"due": date})


def _write_notebook(model, target, folder):
    model.script(*SCRIPT)
    cells = [nbformat.v4.new_code_cell(source, id=id) for id, source in CELLS.items()]
    with closing(Kernel(folder, AGENTCELL_APPROVE="all", **NOTEBOOK)) as kernel:
        for cell in cells:
            outputs = kernel.run(cell.source, cell.id).outputs
            cell.outputs = [
                nbformat.v4.new_output("display_data", data=o["data"], metadata=o["metadata"])
                for o in outputs
            ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), target / "analysis.ipynb")


def _write_threads(model, store, folder):
    for provider in PROVIDERS:
        with Agent(model.driver(provider), tools=[stock], store=store, workspace=folder) as agent:
            model.script(Call("stock", {"item": "tea"}), "OLD-ANSWER", HTTPError(401))
            agent.thread(provider).run("OLD-PROMPT", metadata={"user": "ada"})
            list(agent.thread(provider).stream("This one fails"))


def _write_answers(model, store, folder):
    with Agent(model.driver(), tools=[stock], store=store, workspace=folder) as agent:
        for name, options in BATCHES.items():
            typed = [Call("StructuredOutput", {"length": length}) for length in (3, 4)]
            model.script(*(typed if "output" in options else [f"{name} 1", f"{name} 2"]))
            agent.map("Describe it.", ROWS, concurrency=1, **options)


def _write_toolsy(target):
    session = shopping()
    session.state.update(due=date(2020, 1, 2), note={"gift": True})
    (target / "snapshot.json").write_text(session.export_snapshot())
    call = toolsy.Call("stock", {"item": "tea"}, id="c1")
    outcome = session.call(call.name, call.arguments, id=call.id)
    (target / "history.json").write_text(toolsy.dump_history([call, outcome]))


def write(target):
    os.environ["PATH"] += f"{os.pathsep}{ROOT}/tests/clis/node_modules/.bin"
    with tempfile.TemporaryDirectory() as temporary, ScriptedModel() as model:
        home, folder = Path(temporary, "state"), Path(temporary, "work")
        folder.mkdir()
        os.environ.update(AGENTCELL_HOME=str(home), KEY=KEY)
        cli.execute(["login", "claude", "--from-env", "KEY", "--base-url", model.url])
        _write_notebook(model, target, folder)
        _write_threads(model, SQLStore(home / "threads.db"), folder)
        _write_answers(model, SQLStore(home / "threads.db"), folder)
        _write_toolsy(target)
        shutil.copy(home / "threads.db", target)
        shutil.copy(home / "logins" / "claude.json", target / "login.json")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
