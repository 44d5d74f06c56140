"""`try_python` in a real kernel, called by a real CLI."""

import json

import pytest

from agentcell.testing import Call, Hold
from support import eventually, is_running, last_result, provider_processes, python, sandboxes, tried

pytestmark = pytest.mark.sandbox

SLEEP = "import time; print('began', flush=True); time.sleep(600)"


def results(model):
    """The text of each tool result of the latest turn, as the model got it."""
    texts = []
    for message in model.requests[-1].body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        found = [block["content"] for block in blocks if block["type"] == "tool_result"]
        texts = [*texts, *found] if found or message["role"] != "user" else []
    return [x if isinstance(x, str) else "".join(part.get("text", "[image]") for part in x) for x in texts]


def ask(kernel, model, *steps, line="go"):
    """A turn in which nobody could answer a card. Returns the results of its steps."""
    model.script(*(tried(each) if isinstance(each, str) else each for each in steps), "Done.")
    kernel.run(f"%agent {line}", stdin=False)
    return [text.strip() for text in results(model)]


def test_no_provider_asks_for_it(start, model):
    kernel = start(sales=True)
    for name in ("claude", "codex", "copilot", "gemini"):
        driver = model.driver(name)
        made = (
            f"{type(driver).__name__}(base_url={driver.base_url!r}, credentials={dict(driver.credentials)!r})"
        )
        kernel.run(f"from {type(driver).__module__} import {type(driver).__name__}\n{name}_agent = {made}")
        model.script(tried("# Total\nprint('SUM', sales.profit.sum())"), "Done.")
        cell = kernel.run(f"%agent -a {name}_agent -t {name} go", stdin=False)
        assert cell.stdout == "SUM 13\n"
        assert "SUM 13" in model.requests[-1].text
        assert "on a copy" in cell.html


def test_copies_follow_the_kernel_and_its_own_variables_last_for_the_thread(start, model):
    kernel = start(sales=True, AGENTCELL_APPROVE="all")
    total = "int(sales.profit.sum())"
    first = ask(
        kernel,
        model,
        f"sales['profit'] = 1; own = pd.Series([5])\ndef total(): return {total}",
        "total()",
        python("sales.loc[0, 'profit'] = 20"),
        "total()",
        "sales = sales.head(1); total()",
    )
    assert first[1] == "3"
    assert "sales: changed 1 value in profit (such as 10 -> 20)" in first[2]
    assert first[3].startswith("[sales is a fresh copy")
    assert (first[3].split()[-1], first[4]) == ("23", "20")
    assert kernel.value(f"({total}, 'own' in dir())") == "(23, False)"
    assert ask(kernel, model, "total(), int(own.sum())")[0].endswith("(23, 5)")

    kernel.run("sales.loc[1, 'profit'] = 0; result = sales.copy()")
    assert ask(kernel, model, "total()", "result = 1", "result") == ["27", "Done.", "1"]
    kernel.run("del sales")
    assert "NameError" in ask(kernel, model, "len(sales)")[0]
    for line in ("-t other go", "--new go"):
        assert "name 'own' is not defined" in ask(kernel, model, "own", line=line)[0]


def test_it_gets_data_and_what_was_mentioned(start, model):
    kernel = start(sales=True)
    kernel.run("""
import dataclasses, sqlite3, matplotlib.pyplot as plt, numpy as np, polars as pl
tables = {"a": sales, "more": [np.arange(3), pl.DataFrame({"x": [4]})]}
figure = plt.figure(figsize=(1, 1)); plt.close()
limit, rate, con = 5, 2, sqlite3.connect(":memory:")
@dataclasses.dataclass
class Rule:
    times: int
    def apply(self, x): return x * self.times + limit
rule = Rule(3)
def scaled(x, by=10): return x * by * rate
""")
    found = ask(
        kernel,
        model,
        "int(tables['more'][0].sum() + tables['more'][1]['x'].sum()), rule.apply(len(tables['a']))",
        "figure",
        "scaled(1)",
        "con.execute('select 1')",
        "import duckdb; duckdb.sql('select sum(profit) from sales').fetchall()",
        line="use @rule, @limit, @scaled and @con",
    )
    assert (found[0], found[1][:7]) == ("(7, 14)", "[image]")
    assert found[2].endswith(
        "rate (int) is private, so it is not copied. Ask the user to mention @rate, or use run_python."
    )
    assert "con (sqlite3 Connection, a database) leads to data elsewhere" in found[3]
    assert found[4] == "[(13,)]"
    assert ask(kernel, model, "limit") == ["5"]
    kernel.run("limit = 'now a password'")
    assert "is private" in ask(kernel, model, "limit")[0]


def test_limits_and_crashes_are_errors_that_leave_the_kernel_alone(start, model):
    kernel = start(sales=True, AGENTCELL_TRY_MEMORY="300MB", AGENTCELL_TRY_TIMEOUT="1")
    kernel.run("import numpy as np; wide = np.zeros(25_000_000)")
    found = ask(
        kernel,
        model,
        "kept = 1; np.ones(10**8)",
        "wide.mean()",
        "kept",
        "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: print('more')",
        "import ctypes; ctypes.string_at(0)",
        "len(sales), 'kept' in dir()",
    )
    assert "MemoryError" in found[0]
    assert found[0].endswith("[try_python may use 300 MB. Delete variables, or try a sample.]")
    assert "takes 200 MB, and a copy may take 150 MB. Use query_table" in found[1]
    assert found[2] == "1"
    assert "It passed its limit of 1 s" in found[3]
    assert "crashed (Segmentation fault)" in found[4]
    assert found[5] == "(3, False)"
    assert len(sandboxes(kernel.pid)) == 1
    kernel.run("%config AgentMagics.try_memory = 4")
    assert "try_memory takes a size with its unit" in kernel.fail("%agent go").error
    kernel.run("%config AgentMagics.undo_memory = 'lots'")
    assert "undo_memory takes a size" in kernel.fail("%agent go").error


def test_the_kernel_is_free_while_it_runs_and_stop_keeps_its_variables(start, model):
    kernel = start(sales=True)
    model.script([starting := Hold(), tried(f"kept = len(sales)\n{SLEEP}")])
    chat = kernel.chat()
    turn = chat.say("go")
    starting.wait_until_reached()
    assert eventually(lambda: sandboxes(kernel.pid))  # Ahead of need.
    starting.release()
    kernel.wait_for(lambda: "began" in chat.history)
    assert kernel.value("1 + 1") == "2"
    turn.send(type="stop")
    chat.wait()
    assert "KeyboardInterrupt" in chat.history

    model.script(tried(f"kept += 1\n{SLEEP}"))
    cell = kernel.start("%agent again")
    kernel.wait_for(lambda: "began" in cell.stdout)
    kernel.interrupt()
    assert cell.wait().status == "error"
    assert ask(kernel, model, "kept") == ["4"]

    model.script(tried(f"while True:\n    try:\n        {SLEEP}\n    except BaseException: pass"))
    cell = kernel.start("%agent and again")
    kernel.wait_for(lambda: "began" in cell.stdout)
    cell.send(type="stop")
    assert cell.wait().status == "error"
    assert ask(kernel, model, "1")[0].startswith("[The sandbox has been restarted")

    model.script(
        tried(f"import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)\n{SLEEP}")
    )
    cell = kernel.run("%agent --background in the background")
    kernel.wait_for(lambda: "began" in cell.stdout)
    processes = provider_processes(kernel.pid)
    kernel.close()
    eventually(lambda: not any(map(is_running, processes)))


def test_its_outputs_are_a_plain_cells_in_order(start, model):
    kernel = start(sales=True)
    code = """
import logging, os, warnings, matplotlib.pyplot as plt
print("A"); display(sales); print("B", flush=True)
shown = display("first", display_id=True); shown.update("second")
sales.plot(); plt.show()
%time x = 1
!echo from the shell
await __import__("asyncio").sleep(0)
pd.DataFrame([range(10**6, 10**6 + 30)])
"""

    def shown(cell):
        own = [each for each in cell.sequence if 'class="agentcell' not in str(each.get("data", ""))]
        texts = (each.get("text") or each["data"]["text/plain"] + "\n" for each in own)
        lines = [line for line in "".join(texts).splitlines() if line and " time" not in line]
        return lines, [sorted(each["data"]) for each in own if each.get("data", {}).get("text/plain")]

    plain = kernel.run(code)
    model.script(
        tried(code), tried("import altair as alt\nalt.Chart(sales).mark_bar().encode(x='region')"), "Done."
    )
    lines, forms = shown(kernel.run("%agent go"))
    assert (lines[:-1], forms[:-1]) == shown(plain)
    assert forms[-1] == ["image/png", "text/plain"]
    assert '"type": "image"' in last_result(model.requests[-1])


def test_both_hear_of_a_chart_that_is_not_shown_and_the_model_of_a_file_that_is_hidden(start, model):
    kernel = start(sales=True)
    undrawable = "import altair as alt\nalt.Chart('sales.csv').mark_bar().encode(x='region:N')"
    model.script(tried(undrawable), tried("pd.read_csv('~/Downloads/a.csv')"), "Done.")
    shown = "".join(output.get("text", "") for output in kernel.run("%agent go").sequence)
    chart, file = results(model)
    assert ["A chart is not shown" in text for text in (shown, chart)] == [True, True]
    assert ["account, not a picture" in text for text in (shown, chart)] == [False, True]
    assert "A file elsewhere needs run_python" in file


def test_review_holds_its_results(start, model):
    kernel = start(sales=True)
    model.script(tried("print('SUM', sales.profit.sum())"), "Done.")
    cell = kernel.start("%agent --share review go")
    cell.request()
    assert "SUM 13" in cell.live
    cell.click("deny")
    assert "SUM 13" not in json.dumps(cell.wait().sequence) + model.requests[-1].text


@pytest.mark.parametrize("setting", [{"AGENTCELL_BOUNDARY": "host"}, {"AGENTCELL_TRY_MEMORY": "0"}])
def test_without_a_boundary_it_is_neither_offered_nor_advised(start, model, setting):
    kernel = start(sales=True, **setting)
    model.script(Call("list_variables"), "Done.")
    kernel.run("%agent go")
    assert "run_python" in json.dumps(model.requests[-1].body)
    assert "try_python" not in json.dumps(model.requests[-1].body)
    assert not sandboxes(kernel.pid)


def test_no_stale_or_private_value_passes_for_a_copy(start, model, workspace):
    (workspace / "helpers.py").write_text("RATE = 1\ndef rate(): return RATE\n")
    kernel = start(sales=True, AGENTCELL_APPROVE="all", AGENTCELL_TRY_MEMORY="300MB")
    kernel.run("""
import helpers, matplotlib.figure, numpy as np
from helpers import rate
from numpy import log
class Report:
    token, figure = "DECOY", matplotlib.figure.Figure()
report, tables, order, big = Report(), {"b": sales, "a": sales}, np.array([2, 1]), np.ones(10_000_000)
def total(): return int(sales.profit.sum())
""")
    found = ask(
        kernel,
        model,
        "order.sort(); helpers.rate(), rate(), float(log(1)), list(tables), total()",
        "report.token",
        python("tables = dict(sorted(tables.items())); sales['z'] = 1; features = ['profit']"),
        "order.tolist(), list(tables), total(), sales[features].shape",
        line="use @total",
    )
    assert found[0].startswith("[helpers is imported from its file here.")
    assert found[0].endswith("(1, 1, 0.0, ['b', 'a'], 13)")
    assert "report (Report) is private" in found[1]
    assert found[3].startswith("[order is a fresh copy")
    assert found[3].endswith("gone.]\n([2, 1], ['a', 'b'], 13, (3, 1))")

    (workspace / "helpers.py").write_text("RATE = 100\ndef rate(): return RATE\n")
    assert ask(kernel, model, "helpers.rate(), rate()")[0].endswith("(100, 100)")
    for number in range(4):  # A view that is kept holds on to its copy's memory.
        assert ask(kernel, model, f"view{number} = big[:5]; len(big)") == ["10000000"]

    pause = Hold()
    model.script(tried("len(tables), len(big)"), [pause, tried("len(tables)")], tried("len(big)"), "Done.")
    (chat := kernel.chat()).say("go")
    pause.wait_until_reached()
    kernel.run("tables = {'a': sales, 'note': 'x'}; del big")
    pause.release()
    chat.wait()
    assert ["NameError" in text for text in results(model)] == [False, True, True]

    ask(kernel, model, "cut = 2", python("made = 1"))
    kernel.run("%agentcell undo")
    assert ask(kernel, model, "'cut' in dir()")[0].endswith("are gone.]\nFalse")
