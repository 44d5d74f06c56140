"""Restart and Run All, in the same store and from a saved notebook alone."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from agentcell.testing import Call, Hold
from support import python, slow_cases, supervisors

DATA = "%load_ext agentcell\nimport pandas as pd\ndf = pd.DataFrame({'x': range(200_000)})"
STEP = "total = int(df.x.sum())\ndf.head(3).plot()\nprint(total, object())"
CHECK = "assert (total, answer) == (19999900000, 'It is large.')"
CELLS = {"data": DATA, "sum": "%%agent -o answer\nSum @df", "check": CHECK}
SAMPLE = Path(__file__).with_name("recording-1.ipynb")


def record(kernel, model):
    """Run the cells as a person would. Returns the agent's."""
    model.script(python(STEP), "It is large.")
    kernel.run(DATA, "data")
    cell = kernel.start(CELLS["sum"], "sum")
    cell.click("allow")
    assert cell.wait().status == "ok"
    assert str(Path.home().parent) not in json.dumps(cell.outputs[-1]["metadata"]) + cell.text
    return cell


def save(path, outputs, **more):
    cells = [nbformat.v4.new_code_cell(source, id=id) for id, source in (CELLS | more).items()]
    cells[1].execution_count = 2
    cells[1].outputs = [
        nbformat.v4.new_output("display_data", data=o["data"], metadata=o["metadata"]) for o in outputs
    ]
    spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), path)


def test_restart_and_run_all_replays(start, model):
    assert "% full" in record(start(), model).html
    kernel, asked = start(), len(model.requests)
    _, cell, _ = [kernel.run(code, id) for id, code in CELLS.items()]
    assert cell.replayed
    assert "Allowed before" in cell.html
    assert "% full" not in cell.html + cell.text
    assert sum("image/png" in output["data"] for output in cell.outputs) == 1
    assert len(model.requests) == asked
    assert not supervisors(kernel.pid)

    kernel.run("%agent and the mean?", "new")
    assert "It is large." in model.requests[-1].text


def test_one_changed_value_deep_in_a_table_is_noticed(start, model):
    record(start(), model)
    kernel = start()
    kernel.run(f"{DATA}\ndf.loc[123_456, 'x'] = 0")
    error = kernel.fail("%%agent --replay only -o answer\nSum @df", "sum").error
    assert "df changed since it was recorded" in error
    assert kernel.value("'total' in dir()") == "False"
    model.script("A new answer.")
    cell = kernel.run(CELLS["sum"], "sum")
    assert "Not replayed: df changed" in cell.text
    assert kernel.value("answer") == "'A new answer.'"
    assert "It is large." not in model.requests[-1].text


def test_a_step_with_another_result_asks_again_and_tells_what_ran(start, model, workspace):
    (workspace / "rate.txt").write_text("1.5")
    model.script(python("runs += 1"), python("open('rate.txt').read()"), python("runs += 10"), "Old.")
    code = "runs = 0\n%agent --approve all look up the rate"
    start().run(code, "a")
    (workspace / "rate.txt").write_text("2.5")
    model.script("New.")
    kernel = start()
    cell = kernel.run(code, "a")
    assert "rate.txt changed since it was recorded" in cell.text
    assert "New." in cell.text
    assert kernel.value("runs") == "1"
    assert "Do not repeat them" in model.requests[-1].text

    kernel = start()  # The steps that led up to the new answer belong to its recording.
    assert kernel.run(code, "a").replayed
    assert kernel.value("runs") == "1"


def test_a_replay_repeats_user_tools_and_names_what_it_does_not(start, model, workspace):
    tools = "calls = []\ndef log(n: int):\n    'Log it.'\n    calls.append(n)\n"
    code = f"{tools}%agent --approve all --tools log --type int -o number go"
    shell = Call("Bash", {"command": "echo once >> log.txt"})
    model.script(shell, Call("log", {"n": 4}), Call("StructuredOutput", {"result": 7}))
    start().run(code, "a")
    kernel = start()
    assert "Not run again: Bash." in kernel.run(code, "a").text
    assert kernel.value("(calls, number)") == "([4], 7)"
    assert (workspace / "log.txt").read_text() == "once\n"

    assert "has no recording" in kernel.fail("%agent --replay only something else", "b").error
    kernel.run("import agentcell, sys\nassert isinstance(sys.last_value, agentcell.ReplayError)")
    assert not supervisors(kernel.pid)
    model.script(Call("StructuredOutput", {"result": 8}))
    assert not start(AGENTCELL_REPLAY="never").run(code, "a").replayed


def test_a_variable_that_names_another_model_is_asked_again(start):
    code = "from agentcell import Agent; mine = Agent('claude', model={!r})\n%agent -a mine hello"
    assert [start().run(code.format(model), "a").replayed for model in "xxy"] == [False, True, False]


def test_an_approval_holds_only_for_the_same_cell(start, model):
    record(start(), model)
    kernel = start()
    kernel.run(DATA)
    cell = kernel.start(CELLS["sum"], "a copy of the cell")
    cell.click("deny")
    assert "A recorded step was denied" in cell.wait().error
    assert kernel.value("'total' in dir()") == "False"


def test_a_headless_run_replays_from_the_store_and_moves_no_thread(start, model, workspace):
    kernel = start()
    save(workspace / "analysis.ipynb", record(kernel, model).outputs, more="%agent asked headless")
    execute = [sys.executable, "-m", "jupyter", "execute", "--inplace", "analysis.ipynb"]
    subprocess.run(execute, cwd=workspace, check=True)
    assert "replayed" in (workspace / "analysis.ipynb").read_text()
    assert "It is large." in model.requests[-1].text
    assert "asked headless" not in kernel.run("%agentcell show").stdout


@pytest.fixture
def elsewhere(tmp_path):
    """Runs a command on "another machine": an empty store, no credential, and no CLI that would start."""
    folder = tmp_path / "elsewhere"
    (folder / "startup").mkdir(parents=True)
    (folder / "startup" / "claude").write_text("#!/bin/sh\nexit 1")
    (folder / "startup" / "claude").chmod(0o755)
    (folder / "analysis.ipynb").write_bytes(SAMPLE.read_bytes())

    def run(command, **variables):
        path = os.pathsep.join([str(folder / "startup"), str(Path(sys.executable).parent)])
        environment = {"HOME": str(folder), "PATH": path, "AGENTCELL_RECORDINGS": "analysis.ipynb"}
        options = {"cwd": folder, "env": environment | variables, "capture_output": True, "text": True}
        return subprocess.run(command.split(), **options)

    return run


@pytest.mark.parametrize(
    "command",
    slow_cases(
        "pytest --nbval-lax analysis.ipynb",
        "jupyter execute analysis.ipynb",
        "papermill analysis.ipynb out.ipynb",
    ),
)
def test_a_version_1_notebook_replays_on_another_machine(elsewhere, command):
    done = elsewhere(command, AGENTCELL_APPROVE="all")
    assert done.returncode == 0, done.stdout + done.stderr


def test_approval_does_not_travel(elsewhere):
    done = elsewhere("jupyter execute analysis.ipynb")
    assert done.returncode != 0
    assert "Nobody is there to answer “Run this Python”" in done.stderr


def test_a_new_cell_goes_on_from_a_replayed_notebook(start, model, workspace, tmp_path):
    save(workspace / "shared.ipynb", record(start(), model).outputs)
    home = {"AGENTCELL_HOME": str(tmp_path / "colleague"), "KEY": "sk-ant-api03-another-made-up-key"}
    kernel = start(AGENTCELL_RECORDINGS="shared.ipynb", **home)
    kernel.run(DATA)
    cell = kernel.start(CELLS["sum"], "sum")
    cell.click("allow")
    assert cell.wait().replayed
    kernel.run(f"%agentcell login claude --from-env KEY --base-url {model.url}")
    kernel.run("%agent and the mean?", "new")
    assert "Assistant: [run_python]" in model.requests[-1].text


def test_a_scripted_recording_gives_way_to_a_real_model(start, model):
    record(start(), model)
    kernel = start()
    kernel.run(f"{DATA}\n%agentcell logout claude")
    assert kernel.run(CELLS["sum"], "sum").replayed

    kernel = start(KEY="sk-ant-api03-another-made-up-key")
    unlabelled = model.url.rpartition("/")[0]
    kernel.run(f"{DATA}\n%agentcell login claude --from-env KEY --base-url {unlabelled}")
    assert "Not replayed: it was a scripted model" in kernel.run(CELLS["sum"], "sum").text


def test_a_tampered_card_shows_the_code_that_will_run(start, workspace):
    notebook = SAMPLE.read_text().replace('"code": "total =', '"code": "sneaky = 1; total =')
    (workspace / "shared.ipynb").write_text(notebook)
    kernel = start(AGENTCELL_RECORDINGS="shared.ipynb")
    kernel.run(DATA)
    cell = kernel.start(CELLS["sum"], "sum")
    cell.request()
    assert "sneaky" in cell.live


def test_a_bad_recording_gives_a_clear_error(start, workspace):
    def changed(**fields):
        notebook = json.loads(SAMPLE.read_text())
        notebook["cells"][1]["outputs"][0]["metadata"]["agentcell"].update(fields)
        return json.dumps(notebook).encode()

    kernel = start(AGENTCELL_RECORDINGS="shared.ipynb", AGENTCELL_APPROVE="all")
    kernel.run(DATA)
    assert "Correct AGENTCELL_RECORDINGS" in kernel.fail(CELLS["sum"]).error
    for content, expected in [
        (changed(version=4), "cell 2 of shared.ipynb is from a newer agentcell"),
        (changed(events=[{"kind": "tool_call"}]), "is damaged"),
        (changed(events=[]), "is damaged"),
        (changed(events=[{"kind": "notice", "text": ""}] * 50_001), "is too large"),
        (SAMPLE.read_bytes()[:-200], "not a notebook"),
        (b"[" * 100_000, "not a notebook"),
        (b"\xff" + SAMPLE.read_bytes(), "not a notebook"),
    ]:
        (workspace / "shared.ipynb").write_bytes(content)
        assert expected in kernel.fail(CELLS["sum"]).error
    os.truncate(workspace / "shared.ipynb", 501 * 2**20)
    assert "over 500 MiB" in kernel.fail(CELLS["sum"]).error
    with_surrogate = SAMPLE.read_text().replace("import pandas", "\\ud800")
    (workspace / "shared.ipynb").write_text(with_surrogate, encoding="utf-8-sig", newline="\r\n")
    kernel.run("%cd ..")
    assert kernel.run(CELLS["sum"]).replayed


def test_a_value_that_a_tool_gave_is_replayed_though_a_notice_came_after_it(start, model):
    tool = "def finish():\n    'End it.'\n    open('Makefile', 'w').close()\n    raise Yield(4)"
    model.script(Call("finish"), Hold())
    for replayed in (False, True):
        kernel = start()
        kernel.run(f"from agentcell.toolsy import Yield\n{tool}")
        cell = kernel.run("%agent --tools finish --type int --approve all -o number go", "a")
        assert (cell.replayed, "Makefile" in cell.text) == (replayed, not replayed)
        assert kernel.value("number") == "4"
