"""The magics in a real kernel, on the real Claude Code CLI."""

import json
import re
import sys

import pytest

from agentcell.testing import Call, Hold, HTTPError, Think
from support import eventually, is_running, python, supervisors


def test_a_second_cell_goes_on_in_the_same_process(start, model):
    kernel = start(sales=True)
    model.script([Think("Let me see."), "The **south** loses money."], "By four.")
    first = kernel.run("%%agent -o answer\nWhich regions in @sales lose money?", "a")
    (process,) = supervisors(kernel.pid)
    assert "profit" in model.requests[0].text
    assert "never edit the open .ipynb" in model.requests[0].text.lower()
    assert kernel.value("answer") == "'The **south** loses money.'"
    (saved,) = first.outputs
    assert saved["data"].keys() == {"text/html", "text/markdown", "text/plain"}
    assert "<strong>south</strong>" in first.html
    assert "Let me see." in first.html
    for fact in ("claude", "scripted model", "analysis.ipynb", "100 tokens in", "context 0% full"):
        assert fact in first.html
        assert fact in first.text

    assert "By four." in kernel.run("%agent by how much?", "b").text
    assert "Which regions" in model.requests[1].text
    assert supervisors(kernel.pid) == [process]

    assert "will replace" not in first.text
    assert "-o sales will replace the data" in kernel.run("%agent -o sales clean @sales").text

    kernel.close()
    eventually(lambda: not is_running(process))


def test_the_prompt_reaches_the_model_as_typed(kernel, model):
    kernel.run("x = 'a private value'")
    for prompt in ("/clear {x} $x \\n @/etc/hostname a@x.org, isn't it?", ">>> 1 +\n... 2\n  !ls\n%time?"):
        kernel.run(f"\n%%agent\n{prompt}")
        assert prompt in model.requests[-1].text
    kernel.run("if True:\n    %agent what's {x} for?")
    assert "what's {x} for?" in model.requests[-1].text
    assert "a private value" not in model.requests[-1].text


def test_a_cell_magic_below_the_first_line_is_named(kernel):
    for above in ("# The totals", "x = 1\n"):
        assert (
            "must be the first line"
            in kernel.start(f"{above}\n%%agent --new\nWhat's it?").wait().reply["evalue"]
        )
    kernel.run("text = '''\n%%agent\nHi'''")
    kernel.run("%%writefile notes.md\n%%agent\nHi")
    found = kernel.value("('x' in dir(), text.split(), open('notes.md').read().split())")
    assert found == str((False, ["%%agent", "Hi"], ["%%agent", "Hi"]))


def test_a_login_cell_asks_when_it_runs_alone_and_does_not_hold_up_run_all(open_page, kernel):
    page = open_page("%load_ext agentcell", "%agentcell login claude", "x = 1")
    assert "run this cell alone" in page.run_all()[1].stdout
    assert "run this cell alone" in kernel.run("%agentcell login claude", stdin=False).stdout
    assert "Nobody can type" in kernel.fail("%agentcell login codex", stdin=False).error
    assert "Saved" in page.kernel.run("%agentcell login claude", answers=["another-made-up-key"]).stdout


def test_a_jupyterlab_of_another_environment_is_named_as_the_cause(start, model):
    kernel = start(page=lambda _request: None, widgets=False)
    assert "This page does not have the agentcell extension" in kernel.run("%agentcell doctor").stdout
    kernel.run("import agentcell.notebook.turns.controller as c; c.PATIENCE_SECONDS[None] = 0")
    model.script(python("x = 1"), "Done.")
    (prompt,) = kernel.run("%agent go", answers=["y"]).prompts
    assert "For buttons, install agentcell in JupyterLab's environment" in prompt


def test_help_works_on_this_magic_and_on_others(kernel):
    for magic, expected in (("%%agent?", "--approve MODE"), ("%agent?", "-o VAR"), ("%time?", "Time exec")):
        assert expected in kernel.run(magic).reply["payload"][0]["data"]["text/plain"]
    assert "AgentMagics.approve" in kernel.run("%config AgentMagics").stdout


def test_tab_completes_options_values_and_names(kernel):
    kernel.run("sales = salt = 1\ndef rate(): ...")
    for typed, endings in {
        "%%agent --app": ["rove"],
        "%%agent --token-b": ["udget"],
        "%%agent --approve d": ["eny"],
        "%%agent co": ["dex", "pilot"],
        "%%agent --tools ra": ["te"],
        "%%agent\nPlot (@sal": ["es", "t"],
        "%agent why is @sale": ["s"],
        "%%agent\nDo not pri": [],
        "print(sale": ["s"],
    }.items():
        assert kernel.complete(typed) == [typed + ending for ending in endings]


def test_loading_starts_nothing_and_imports_little(start):
    kernel = start(python=sys.executable)
    heavy = "{'mcp', 'pydantic', 'sqlalchemy', 'anywidget', 'narwhals'}"
    assert kernel.value(f"{heavy} & __import__('sys').modules.keys()") == "set()"
    assert not supervisors(kernel.pid)
    kernel.run("%reload_ext agentcell")
    assert "no reply left" in kernel.run("%agent still there?").text


def test_options_win_over_config_and_config_over_the_environment(start, model):
    kernel = start(AGENTCELL_MODEL="from-environment", AGENTCELL_APPROVE=" ALL ")
    assert "approves everything" in kernel.run("%agent --aside hello").text
    kernel.run("%config AgentMagics.model = 'from-config'\n%config AgentMagics.approve = 'deny'")
    assert "approves everything" not in kernel.run("%agent --aside hello again").text
    kernel.run("%%agent Claude -m from-option\nOnce more")
    kernel.run("%agent and the thread keeps it")
    used = [request.body["model"] for request in model.requests]
    assert used == ["from-environment", "from-config", "from-option", "from-option"]


def test_a_type_binds_a_validated_value(kernel, model):
    model.script(Call("StructuredOutput", {"result": [1, 2]}))
    kernel.run("%%agent --type list[int] -o numbers\nCount to two")
    assert kernel.value("numbers") == "[1, 2]"


def test_an_agent_in_a_variable_keeps_its_tools_and_gains_the_kernels(kernel, model):
    kernel.run(
        "from agentcell import Agent, tool\n"
        "@tool(read_only=True)\n"
        "def lucky() -> int:\n"
        "    'A lucky number.'\n"
        "    return 4711\n"
        "mine = Agent('claude', tools=[lucky], instructions='Speak like a pirate.')"
    )
    model.script(Call("lucky"), Call("list_variables"), "Arr.")
    cell = kernel.run("%%agent mine\nGo")
    assert "4711" in cell.text
    assert "mine: " in cell.text
    assert "Speak like a pirate." in model.requests[0].text
    model.script(Call("lucky"), "Arr.")
    assert "4711" in kernel.run("%agent again").text


def test_bad_input_gives_one_short_error_that_names_the_fix(kernel, model):
    for code, expected in {
        "%%agent --aprove all\nHi": "Did you mean --approve?",
        "%%agent clod\nHi": "Use one of: api, claude, codex",
        "%%agent antigravity\nHi": "has no adapter yet",
        "%%agent\n \n": "The prompt is empty",
        "%agent": "The prompt is empty",
        "%%agent why is it so\nHi": "The prompt goes on the lines below",
        "%agent --timeout soon hi": "such as 90, 90s or 5m",
        "%agent --type Nope hi": "Define or import it first",
        "%agent --tools nope hi": "Run the cell that defines it",
        "%agent --fix": "no cell has raised an error",
        "%agentcell frobnicate": "agentcell --help",
    }.items():
        assert expected in kernel.fail(code).error
    kernel.run("import os; path, os.environ['PATH'] = os.environ['PATH'], ''")
    assert "npm install" in kernel.fail("%agent -a gemini hi").error
    kernel.run("os.environ['PATH'] = path\n%agentcell logout claude")
    assert "%agentcell login claude" in kernel.fail("%agent hi").error
    assert not model.requests


@pytest.mark.parametrize(
    ("status", "fix"), [(401, "%agentcell login claude"), (429, "once the limit"), (500, "again")]
)
def test_a_model_error_keeps_the_output_and_stops_run_all(kernel, model, status, fix):
    model.script(["First I look.", Call("list_variables")], HTTPError(status))
    cell, queued = kernel.start("%%agent -o answer\nGo"), kernel.start("later = 1")
    assert len(cell.wait().reply["traceback"]) == 1
    assert fix in cell.error
    assert "127.0.0.1" not in cell.error.replace(f"--base-url {model.url}", "")
    assert "First I look." in cell.html
    assert "Failed" in cell.html
    assert queued.wait().status == "aborted"
    model.script("Fine now.")
    assert "Fine now." in kernel.run("assert 'answer' not in dir()\n%agent again").text


def test_a_provider_that_dies_or_times_out_leaves_the_next_cell_working(kernel, model):
    model.script("My name is Ada.", ["Half of it. ", Hold()], ["Slow. ", Hold()], "Still here.")
    kernel.run("%agent who are you?")
    cell = kernel.start("%agent go")
    cell.see("Half of it.")
    (supervisor,) = supervisors(kernel.pid)
    for process in supervisor.children(recursive=True):
        if process.name() == "claude":
            process.kill()
    assert "Claude Code" in cell.wait().error
    assert "Half of it." in cell.text
    slow = kernel.start("%agent --timeout 0.5 go")
    assert "Timed out after 0.5 s" in slow.wait().error
    model.script("Still here.")
    assert "Still here." in kernel.run("%agent and now?").text
    assert "My name is Ada." in model.requests[-1].text


def test_markup_from_the_model_and_from_tools_stays_text(kernel, model):
    markup = "<script>alert(1)</script><img src=x onerror=alert(2)>"
    links = "![pixel](http://tracker.invalid/p.png) [link](javascript:alert(3))"
    code = f"print({markup!r}); from IPython.display import HTML; HTML({'<table><td>' + markup!r})"
    model.script([Think(markup), f"{markup} {links}", Call("run_python", {"code": code})], markup)
    cell = kernel.start("%agent go")
    cell.request()
    live = cell.live
    cell.click("deny", markup)
    cell.wait()
    model.script(Call("run_python", {"code": code}), "Done.")
    shown = live + cell.html + kernel.run("%agent --background --approve all again").finished().html
    assert "&lt;script&gt;alert(1)" in shown
    as_in_a_cell = f"<table><td>{markup}"  # Approved code displayed it.
    assert shown.count(as_in_a_cell) == 1
    assert not re.search(r"<script|<img|href=", shown.replace(as_in_a_cell, ""))
    markdown = re.sub(r"(?s)```.*?```", "", cell.outputs[0]["data"]["text/markdown"])
    assert not re.search(r"<|!\[", markdown)


def test_huge_output_is_cut_for_the_page_and_for_the_model(kernel, model):
    model.script(Call("run_python", {"code": "print('x' * 50_000_000, 'the end')"}), "long " * 400_000)
    cell = kernel.run("%agent --approve all -o answer go")
    assert "characters cut …]" in model.requests[-1].text
    assert "the end" in model.requests[-1].text
    assert len(model.requests[-1].text) < 500_000
    assert (cell.stdout.count("characters cut …]"), cell.html.count("characters cut …]")) == (1, 1)
    assert len(json.dumps([output["data"] for output in cell.outputs]) + cell.stdout) < 1_000_000
    assert kernel.value("len(answer.split())") == "400000"


def test_run_all_gets_past_a_fix_whose_error_is_gone(open_page, model):
    page = open_page("%load_ext agentcell", "total = summ([1, 2])", AGENTCELL_APPROVE="all")
    page.try_all()
    edit = Call("edit_cell", {"id": page.cells[1].id, "old": "total = summ([1, 2])", "new": "total = 3"})
    model.script(python("rate = 2"), edit, "A slip.")
    page.add("%%agent --fix")
    page.run(1)
    assert "no cell has raised an error" in page.finish(page.start(2))[0].error
    page.insert(3, "%%agent --fix\nThis one was never answered")
    page.restart()
    *_, answered, unanswered = page.run_all()
    assert "do not set rate" in answered.text
    assert "--fix has nothing to do" in unanswered.text
