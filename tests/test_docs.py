"""The manual's examples. A page runs as one script, or as a notebook if it has `ipython` blocks.

A `py` block is a sketch that needs what a test cannot have, such as a cluster, and does not run.
"""

import re
import subprocess
import sys
from contextlib import closing

import pytest

from agentcell.testing import Call
from kernels import Kernel
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOTEBOOKS = [page for page in PAGES if "```ipython" in page.read_text(encoding="utf-8")]
BLOCK = re.compile(r"^```i?python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FIRST_CELL = """\
%load_ext agentcell
import pandas as pd
df = orders = sales = pd.DataFrame({"region": ["north", "south"], "profit": [10, -4]})
"""


def script_of(page):
    """Each line keeps its number, so that a traceback points into the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


def example(schema, definitions):
    """Some value of a JSON Schema."""
    match schema:
        case {"$ref": reference}:
            return example(definitions[reference.rpartition("/")[2]], definitions)
        case {"const": value} | {"enum": [value, *_]}:
            return value
        case {"anyOf": [first, *_]} | {"oneOf": [first, *_]}:
            return example(first, definitions)
        case {"type": "object"}:
            return {name: example(each, definitions) for name, each in schema.get("properties", {}).items()}
        case {"type": "array"}:
            return [example(schema.get("items", {}), definitions)] * schema.get("minItems", 1)
        case {"type": "integer" | "number"}:
            return schema.get("minimum", 1)
        case {"type": "boolean"}:
            return True
    return "An example"


def reply(request):
    for tool in request.body.get("tools", []):
        if tool["name"] == "StructuredOutput":
            return Call(tool["name"], example(schema := tool["input_schema"], schema.get("$defs")))
    return "A scripted answer."


@pytest.mark.usefixtures("signed_in")
@pytest.mark.parametrize(
    "page", sorted({*filter(script_of, PAGES)} - {*NOTEBOOKS}), ids=lambda page: page.name
)
def test_the_examples_of_a_page_run(model, workspace, tmp_path, page):
    model.script(*[reply] * 1000)
    (script := tmp_path / f"{page.stem}_md.py").write_text(script_of(page), encoding="utf-8")
    command = [sys.executable, script]
    done = subprocess.run(command, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.usefixtures("signed_in")
@pytest.mark.parametrize("page", NOTEBOOKS, ids=lambda page: page.name)
def test_the_cells_of_a_page_run(model, workspace, page):
    model.script(*[reply] * 1000)
    with closing(Kernel(workspace)) as kernel:
        for code in [FIRST_CELL, *BLOCK.findall(page.read_text(encoding="utf-8"))]:
            cell = kernel.start(code).wait()
            assert cell.status == "ok", f"{code}\n{cell.error}"


def test_every_block_is_found_at_its_line(tmp_path):
    (page := tmp_path / "page.md").write_text("A\n```python\none\n```\n```py\nno\n```\n```python\ntwo\n```\n")
    assert script_of(page).split("\n") == ["", "", "one", "", "", "", "", "", "two", ""]
