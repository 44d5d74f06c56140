"""The manual's examples. A page runs as one script, or as a notebook if it has `ipython` blocks.

A `py` block needs a provider that is not pinned here, and does not run.
"""

import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from distributed import LocalCluster

from agentcell import cli
from agentcell.agents.providers import default_store
from agentcell.testing import Call
from kernels import Kernel
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOTEBOOKS = [page for page in PAGES if "```ipython" in page.read_text(encoding="utf-8")]
BLOCK = re.compile(r"^```i?python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SHELL_BLOCK = re.compile(r"^```sh\n(.*?)^```$", re.DOTALL | re.MULTILINE)
BUILDING = re.compile(r"^(make|pip|PATH=|llama-server).*\n", re.MULTILINE)
STAND_INS = {
    "postgresql://analyst@db.example.org/agents": "database_url",
    "postgresql+psycopg://analyst@db.example.org/shop": "engine_url",
    "http://localhost:8080/v1": "local_model_url",
    "tcp://scheduler.example.org:8786": "scheduler_address",
    "https://example.org/mcp": "mcp_url",
    "atlas-mcp": "mcp_command",
    "/mnt/surveys": "surveys",
}
"""What an example names, and the fixture that takes its place."""
KEY = "sk-ant-api03-made-up-key-for-a-scripted-model"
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
        if tool.get("name") == "StructuredOutput":
            return Call(tool["name"], example(schema := tool["input_schema"], schema.get("$defs")))
    return "A scripted answer."


def commands_of(page):
    blocks = SHELL_BLOCK.findall(page.read_text(encoding="utf-8"))
    return [commands for block in blocks if (commands := BUILDING.sub("", block))]


def pages_with_new_commands():
    """The tutorial repeats commands of other pages, and those take seconds."""
    seen = set()
    for page in PAGES:
        lines = {line.partition("#")[0].strip() for block in commands_of(page) for line in block.splitlines()}
        if lines - seen:
            yield page
        seen |= lines


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


@pytest.fixture
def engine_url(database_url):
    return database_url.replace("postgresql:", "postgresql+psycopg:")


@pytest.fixture
def local_model_url(model):
    return model.url


@pytest.fixture
def scheduler_address(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with LocalCluster(n_workers=1, threads_per_worker=3, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def mcp_command(workspace):
    source = (ROOT / "tests/adapters/asking_server.py").read_text()
    (command := workspace / "atlas").write_text(f"#!{sys.executable}\n{source}")
    command.chmod(0o700)
    return command


@pytest.fixture
def surveys(tmp_path_factory):
    return tmp_path_factory.mktemp("surveys")


@pytest.fixture
def as_run(request, model, workspace, signed_in, monkeypatch):
    """Sets up what a reader is taken to have. Gives an example's code, with the stand-ins in it."""
    model.script(*[reply] * 1000)
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("MODEL_URL", model.url)
    cli.execute(["login", "codex", "--from-env", "MY_KEY", "--base-url", model.url])
    shutil.copy(ROOT / "docs/screenshot.png", workspace / "chart.png")
    (skill := workspace / "skills" / "charts").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Use for any chart.\n---\nLabel the axes.\n")
    names = re.compile("|".join(map(re.escape, STAND_INS)))
    return lambda code: names.sub(lambda name: str(request.getfixturevalue(STAND_INS[name[0]])), code)


@pytest.mark.parametrize(
    "page", sorted({*filter(script_of, PAGES)} - {*NOTEBOOKS}), ids=lambda page: page.name
)
def test_the_examples_of_a_page_run(as_run, workspace, tmp_path, page):
    (script := tmp_path / f"{page.stem}_md.py").write_text(as_run(script_of(page)), encoding="utf-8")
    command = [sys.executable, script]
    done = subprocess.run(command, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", NOTEBOOKS, ids=lambda page: page.name)
def test_the_cells_of_a_page_run(as_run, workspace, page):
    with closing(Kernel(workspace)) as kernel:
        for code in [FIRST_CELL, *BLOCK.findall(page.read_text(encoding="utf-8"))]:
            cell = kernel.start(as_run(code)).wait()
            assert cell.status == "ok", f"{code}\n{cell.error}"


@pytest.mark.parametrize("page", list(pages_with_new_commands()), ids=lambda page: page.name)
def test_the_commands_of_a_page_run(as_run, workspace, page):
    shutil.copy(ROOT / "tests/notebook/replay/recording-1.ipynb", workspace / "analysis.ipynb")
    (workspace / ".env").write_text(f"ANTHROPIC_API_KEY={KEY}\n")
    subprocess.run(["git", "init", "--quiet"], cwd=workspace, check=True)
    for thread in (str(workspace / "sales.ipynb"), "trip", "trip-by-bike"):
        default_store().name(thread, None)
    for commands in commands_of(page):
        command = ["sh", "-ec", as_run(commands)]
        done = subprocess.run(command, cwd=workspace, input=KEY, capture_output=True, text=True)
        assert done.returncode == 0, f"{commands}\n{done.stdout}{done.stderr}"


def test_every_block_is_found_at_its_line(tmp_path):
    (page := tmp_path / "page.md").write_text("A\n```python\none\n```\n```py\nno\n```\n```python\ntwo\n```\n")
    assert script_of(page).split("\n") == ["", "", "one", "", "", "", "", "", "two", ""]
