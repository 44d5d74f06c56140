"""Steps that fork, start threads, clear, flood or show a secret."""

import json
import re

import pytest

from agentcell.testing import Hold
from support import last_result, python

KEY = "'sk-ant-api03-made-up' + '-key-for-a-scripted-model'"
BEGAN = "open('began', 'w').close()\n"


def step(kernel, model, code, **options):
    model.script(python(code), "Done.")
    cell = kernel.run("%agent --approve all --replay never go", **options)
    return cell, last_result(model.requests[-1])


def test_clears_and_limits_mean_the_same_to_the_page_and_the_model(kernel, model):
    cell, told = step(kernel, model, "for n in range(120): display(n)")
    assert "Only the first 100" in told
    assert sum(output.get("text", "").count("Only the first 100") for output in cell.sequence) == 1
    _, told = step(kernel, model, "import ipywidgets\nprint('RESULT')\nipywidgets.Output().clear_output()")
    assert "RESULT" in told
    code = "from IPython.display import clear_output\nh = display(6 * 7, display_id=True)\nclear_output()"
    cell, _ = step(kernel, model, code)
    assert "42" not in [output["data"]["text/plain"] for output in cell.outputs]
    assert "after" in step(kernel, model, "!echo hi | grep 'pip install'\nprint('after')")[1]
    assert "The pipe hides" in step(kernel, model, "!./pip install missing 2>&1 | tail -1")[1]


def test_a_traceback_has_the_users_frames_and_of_libraries_only_the_last(kernel, model):
    kernel.run("import pandas as pd\ndef pick(row): return row['missing']")
    cell, told = step(kernel, model, "pd.DataFrame({'a': [1]}).apply(pick, axis=1)")
    shown = "".join(output.get("text", "") for output in cell.sequence)
    assert re.findall(r"line \d+, in (\S+)", shown) == ["<module>", "pick", "get_loc"]
    assert told.count("KeyError: 'missing'") == 1


def test_a_whole_table_does_not_flood_the_page(kernel, model):
    kernel.run(
        "import pandas as pd\nhtml = '<table>' + '<td>1' * 100_001\npd.options.display.max_rows = None"
    )
    table = "display({'text/html': html, 'text/plain': 'FIRST' + 'x' * 10**6}, raw=True)"
    cell, _ = step(kernel, model, f"{table}\npd.Series(['y' * 40] * 10_000, name='LAST')")
    assert all(word in json.dumps(cell.outputs) for word in ("FIRST", "only as text", "LAST"))
    assert len(json.dumps(cell.outputs)) < 400_000


def test_large_images_are_left_out_before_they_overfill_a_request(kernel, model):
    noise = "import os, PIL.Image\nnoise = PIL.Image.frombytes('RGB', (1050, 1050), os.urandom(3_307_500))"
    show = "display(*[{'image/png': noise._repr_png_()}] * 4, raw=True)"
    _, told = step(kernel, model, f"{noise}\n{show}")
    assert "1 more images left out" in told


def test_a_step_hears_its_subprocess_and_not_a_thread_that_another_started(start, model, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # With it, a kernel does not watch its file descriptors.
    kernel = start()
    for _ in range(4):
        assert "LAST" in step(kernel, model, "import os\nos.write(1, b'LAST');")[1]
    kernel.run(
        "import threading\ndef tick():\n    print('PRIVATE'); threading.Timer(0.05, tick).start()\ntick()"
    )
    _, told = step(kernel, model, "threading.Timer(0, print, ['OWN']).start(); threading.Event().wait(0.4)")
    assert ("OWN" in told, "PRIVATE" in told) == (True, False)

    kernel.run("import subprocess as s; mine = s.Popen('while sleep 0.05; do echo SERVER; done', shell=True)")
    _, told = step(
        kernel,
        model,
        "s.run('echo CHILD; sleep 0.4', shell=True); s.Popen('sleep 1; echo LATE', shell=True);",
    )
    kernel.run("mine.kill()")
    assert [word in told for word in ("CHILD", "SERVER", "LATE")] == [True, False, False]


def test_a_nested_cells_value_and_nested_progress_bars_reach_the_model_in_order(kernel, model):
    cell, told = step(kernel, model, "get_ipython().run_cell('6 * 7')\nprint('after')")
    assert told.index("42") < told.index("after")
    assert "42" in [output["data"]["text/plain"] for output in cell.outputs]
    assert "42" in step(kernel, model, "%%capture --no-display\n6 * 7")[1]
    assert "42" not in step(kernel, model, "%%capture\n6 * 7")[1]
    code = "from tqdm import trange\nfor _ in trange(20):\n    for _ in trange(5, leave=0): pass"
    _, told = step(kernel, model, code)
    assert (told.count("%|"), "20/20" in told) == (1, True)


def test_what_a_forked_child_prints_is_part_of_its_step(kernel, model):
    code = f"import multiprocessing as mp\npool = mp.Pool(2)\npool.map(print, [6 * 7, 'é' * 3000, {KEY}]);"
    cell, told = step(kernel, model, code)
    assert cell.text.index("42") < cell.text.rindex("Done.")
    for text in (cell.stdout, told):
        assert ("42" in text, text.count("é"), "[redacted]" in text) == (True, 3000, True)
    kernel.run("pool.map(print, ['later']); pool.close(); pool.join()")
    kernel.wait_for(lambda: "later" in cell.stdout)  # Under the cell that forked, as without an agent.


def test_a_secret_stays_masked_in_a_replay_and_in_a_chart_under_review(start, model):
    model.script(python(f"print({KEY})"), "Done.")
    start().run("%agent --approve all show", id="first")
    cell = (kernel := start()).run("%agent --approve all show", id="first")
    assert (cell.replayed, cell.stdout) == (True, "[redacted]\n")
    model.script(python(f"display({{'application/vnd.chart+json': {{'k': {KEY}}}}}, raw=True)"), "Done.")
    cell = kernel.start("%agent --new --share review go")
    cell.click("allow")
    cell.request()
    assert "vnd.chart" not in json.dumps(cell.sequence)
    cell.click("allow")
    assert '"k": "[redacted]"' in json.dumps(cell.wait().sequence)


def test_a_step_that_is_stopped_under_review_keeps_its_outputs_from_the_model_alone(kernel, model, workspace):
    model.script(python(f"print('so', 'far')\n{BEGAN}import time; time.sleep(600)"), "Done.")
    cell = kernel.start("%agent --approve all --share review go")
    kernel.wait_for((workspace / "began").exists)
    cell.send(type="stop")
    assert cell.wait().stdout.startswith("so far\n")
    kernel.run("%agent carry on")
    assert "so far" not in model.requests[-1].text


def test_a_result_that_was_withheld_stays_out_of_a_replay(start, model):
    model.script(python("print('WITH' + 'HELD')"), "Done.")
    cell = start().start("%agent --share review show", id="first")
    cell.click("allow")
    cell.click("deny")
    cell.wait()
    cell = start().run("%agent --approve all show", id="first")
    assert cell.replayed
    assert "WITHHELD" not in json.dumps(cell.sequence)


@pytest.mark.parametrize(
    ("code", "times"),
    [("while True: print('x')", 10), ("import asyncio, time\nawait asyncio.to_thread(time.sleep, 600)", 1)],
    ids=["prints", "waits for a thread"],
)
def test_stop_ends_a_busy_step_in_the_background(kernel, model, workspace, code, times):
    for _ in range(times):
        model.script(python(BEGAN + code))
        cell = kernel.start("%agent --approve all --replay never --background go")
        kernel.wait_for((workspace / "began").exists)
        cell.send(type="stop")
        kernel.wait_for(lambda cell=cell: "Stopped" in cell.html)
        (workspace / "began").unlink()


def test_a_message_to_a_stopped_turn_reaches_the_next(kernel, model, workspace):
    waits = python(f"import os, time\n{BEGAN}while not os.path.exists('go'): time.sleep(0.01)")
    model.script(waits, ["Plotting. ", Hold()], "Done.")
    cell = kernel.start("%agent --approve all first")
    kernel.wait_for((workspace / "began").exists)
    cell.send(type="message", id="1", text="Keep all rows")
    cell.see("Keep all rows")
    (workspace / "go").touch()
    cell.see("Plotting.")
    cell.send(type="stop")
    cell.wait()
    kernel.run("%agent carry on")
    assert "Keep all rows" in model.requests[-1].text
