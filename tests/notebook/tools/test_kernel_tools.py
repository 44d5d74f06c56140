"""What an agent can see of a kernel and do in it."""

from agentcell.testing import Call
from support import last_result, python


def results(kernel, model, *calls, options="--approve all", prompt="go"):
    """Run a turn that makes those calls. Returns the cell, and what the model got for each."""
    model.script(*calls, "Done.")
    cell = kernel.run(f"%agent {options} {prompt}")
    return cell, [last_result(request) for request in model.requests[-len(calls) :]]


def test_run_python_captures_all_output_and_leaves_the_history_alone(start, model):
    kernel = start(sales=True)
    before = kernel.run("'mine'").reply["execution_count"]
    cell, (printed, table, failed, syntax, exited, magic, awaited, main) = results(
        kernel,
        model,
        python("import sys\nprint('to', 'out'); print('to', 'err', file=sys.stderr)\n6 * 7"),
        python("sales.head(2)"),
        python("print('before', 'it')\nsales['nope']"),
        python("def ("),
        python("raise SystemExit(3)"),
        python("!echo from a' 'shell"),
        python("import asyncio\nawait asyncio.sleep(0, 'was' + 'awaited')"),
        python("import threading; threading.current_thread().name"),
    )
    assert all(text in printed for text in ("to out", "to err", "42"))
    assert "south" in table
    assert "<table" not in table
    assert "<table" in cell.html
    assert all(text in failed for text in ("before it", "KeyError", "sales['nope']", '"is_error": true'))
    assert "execution.py" not in failed
    assert "SyntaxError" in syntax
    assert "SystemExit: 3" in exited
    assert "from a shell" in magic
    assert "wasawaited" in awaited
    assert "MainThread" in main
    assert all(text in cell.stdout for text in ("to out", "KeyError", "from a shell"))
    after = kernel.run("print(_, len(Out), len(In))")
    assert after.stdout == f"mine 1 {before + 3}\n"
    assert after.reply["execution_count"] == before + 2


def test_plots_reach_the_page_and_the_model_once_each(kernel, model):
    cell, seen = results(
        kernel,
        model,
        python("import matplotlib.pyplot as plt\nplt.plot([1, 2]);"),
        python("plt.plot([2, 1]); plt.show()"),
        python("figure, axes = plt.subplots(); axes.bar([1], [2]); figure"),
        Call("inspect_variable", {"name": "figure"}),
    )
    assert [result.count('"image/png"') for result in seen] == [1, 1, 1, 1]
    assert (sum("image/png" in output["data"] for output in cell.outputs), cell.html.count("<img")) == (3, 1)
    assert len(kernel.run("plt.plot([3]);").outputs) == 1


def test_each_step_says_what_it_changed(start, model):
    step = python("margins = sales.profit / 2\nsales = sales[sales.profit > 0]")
    cell, _ = results(start(sales=True), model, step)
    assert "sales: 3 -&gt; 2 rows" in cell.html
    assert "new: margins" in cell.html


def test_looking_needs_no_approval_and_shows_no_private_value(start, model):
    kernel = start(sales=True)
    kernel.run("token = 'hunter' + '2'; note = 'fine to' + ' share'")
    query = {"group_by": ["region"], "aggregates": [{"column": "profit", "function": "sum"}]}
    _, (listed, table, private, mentioned, expression, summed, not_a_table) = results(
        kernel,
        model,
        Call("list_variables"),
        *(Call("inspect_variable", {"name": name}) for name in ("sales", "token", "note", "token.upper()")),
        *(Call("query_table", {"name": name, "query": query}) for name in ("sales", "token")),
        options="",
        prompt="use @note",
    )
    assert all(text in listed for text in ("sales: ", "token: "))
    assert "south" in table
    assert "unless the user mentions @token" in private
    assert "fine to share" in mentioned
    assert "neither a name nor a path" in expression
    assert "17" in summed
    assert "not a table" in not_a_table
    assert "hunter2" not in model.requests[-1].text.lower()


def test_fix_and_last_error_tell_of_the_users_latest_error(kernel, model):
    kernel.start("rate = 1 / 0  # the failing cell").wait()
    kernel.run("%%agent --fix")
    assert "the failing cell" in model.requests[-1].text
    assert "ZeroDivisionError" in model.requests[-1].text
    kernel.start("int('x')").wait()
    kernel.fail("%agent --nope")
    _, (error,) = results(kernel, model, Call("last_error"))
    assert "ValueError" in error


def test_without_the_extension_cells_come_from_the_history_and_go_to_the_view(kernel, model):
    kernel.run("rate = 0.25  # an earlier cell")
    cell, (read, inserted, edited) = results(
        kernel,
        model,
        Call("read_cells"),
        Call("insert_cell", {"source": "to_be_added"}),
        Call("edit_cell", {"id": "a", "old": "rate", "new": "to_be_changed"}),
        options="",
    )
    assert "an earlier cell" in read
    assert "to copy" in inserted
    assert "to copy" in edited
    assert cell.html.count("user-select:all") == 2


def test_notebook_functions_are_tools_as_they_are_now_defined(kernel, model):
    define = (
        "from agentcell import tool\n@tool(read_only=True)\ndef rate(to: str):\n    'A rate.'\n    return {}"
    )
    for value in (1.25, 7.75):
        kernel.run(define.format(value))
        _, (result,) = results(kernel, model, Call("rate", {"to": "EUR"}), options="--tools rate")
        assert str(value) in result


def test_a_tools_progress_actions_and_pause_reach_the_view(kernel, model, workspace):
    kernel.run(
        "import os, time\n"
        "from agentcell.toolsy import Pause, Progress, UIAction, tool\n"
        "@tool(read_only=True)\n"
        "def load():\n"
        "    'Load the data.'\n"
        "    yield Progress(1, 4, 'Reading')\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
        "    yield UIAction('highlight', {'row': 3})\n"
        "    raise Pause('Check the cable')"
    )
    model.script(Call("load"), "It went on.")
    cell = kernel.start("%agent --tools load go")
    cell.see("1 of 4 · Reading")
    assert "<progress" in cell.live
    (workspace / "go").touch()
    cell.see("Check the cable")
    cell.click("answer", "Continue")
    assert "It went on." in cell.wait().text
    actions = [action for batch in cell.batches for action in batch["actions"]]
    assert actions == [{"action": "highlight", "payload": {"row": 3}}]
