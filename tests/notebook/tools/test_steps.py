"""A step is a cell: it has a plain cell's outputs, and Stop ends it and loses nothing."""

import json
import re
import runpy
from functools import partial
from pathlib import Path

import pytest

from agentcell.testing import Call, Hold, HTTPError
from kernels import WIDGET
from support import NO_EXPORTER, heard, last_result, python

DATA = runpy.run_path(str(Path(__file__).with_name("snippets.py")))
IN_EVERY_WAY = ("print and display in turn", "matplotlib", "altair", "widget", "display update", "stderr")
BEGAN = "import os, time; open('began', 'w').close()\n"
UNTIL_GO = "while not os.path.exists('go'): time.sleep(0.01)\n"


def own_outputs(cell):
    """What a page shows of the code's own outputs, without ids, which differ from run to run."""
    shown = []
    for output in cell.sequence:
        if "name" in output and shown and shown[-1][0] == output["name"]:
            shown[-1][1] += output["text"]
        elif "name" in output:
            shown.append([output["name"], output["text"]])
        elif "data" not in output:
            shown.append(["clear", ""])
        elif not re.match(r'<div class="agentcell |$', output["data"].get("text/html", "none")):
            shown.append(["display", {"data": output["data"], "metadata": output["metadata"]}])
    ids = r"0x[0-9a-f]+|[0-9a-f]{32}|[0-9a-f]{8}-[0-9a-f-]{27}|(?<=-id-)\d+"
    return json.loads(re.sub(ids, "ID", json.dumps(shown)))


def step(kernel, model, code, **options):
    model.script(python(code), "Done.")
    return kernel.run("%agent --approve all --replay never go", **options)


def step_in_the_background(kernel, model, code):
    """It runs while a later cell does."""
    model.script([later := Hold(), python(code)], "Done.")
    cell = kernel.run("%agent --approve all --replay never --background -o run go")
    waiting = kernel.start("run.result();")
    later.release()
    assert waiting.wait().sequence == []
    kernel.wait_for(lambda: "Done." in cell.html)
    return cell


def step_under_review(kernel, model, code):
    model.script(python(code), "Done.")
    cell = kernel.start("%agent --approve all --replay never --share review go")
    cell.click("allow")
    return cell.wait()


def test_a_step_has_the_outputs_of_a_plain_cell(start, model):
    plain, agents = start(), start()
    for kernel in (plain, agents):
        kernel.run(DATA["SETUP"])
    agents.run(NO_EXPORTER)
    differences = {}
    for number, (name, code) in enumerate(DATA["SNIPPETS"].items()):
        expected = own_outputs(plain.run(code))
        assert expected or name in ("capture", "semicolon and comment", "nothing")
        ways = [partial(step, stdin=number % 4 > 0)]  # Every fourth as under papermill.
        for way in ways + [step_in_the_background, step_under_review] * (name in IN_EVERY_WAY):
            shown = own_outputs(way(agents, model, code))
            assert '"is_error": true' not in last_result(model.requests[-1]), name
            if shown != expected:
                differences[name, way] = str(shown)[:300], str(expected)[:300]
    assert differences == {}


@pytest.mark.parametrize("ipykernel", [6, 7])
def test_outputs_come_live_and_stand_between_the_pieces_of_the_run(start, model, workspace, ipykernel):
    kernel = start(ipykernel=ipykernel)
    first = python(f"# Count the rows\nimport json\nprint('OUT-1')\n{BEGAN}{UNTIL_GO}rows = 1")
    model.script(["SAY-1", first], ["SAY-2", python("quiet = 1")], python("'OUT-2'"), "SAY-3")
    cell = kernel.start("%agent go")
    cell.click("always", "cell")
    kernel.wait_for(lambda: "OUT-1" in cell.stdout)
    assert WIDGET in cell.sequence[0]["data"]
    (workspace / "go").touch()
    said = re.findall(r"(?<!')(?:SAY|OUT)-\d|^'OUT-2'$", cell.wait().text, re.MULTILINE)
    assert said == ["SAY-1", "OUT-1", "SAY-2", "'OUT-2'", "SAY-3"]
    top, middle, _, bottom = (output["data"].get("text/html") for output in cell.outputs)
    assert all(text in top for text in ("Done", ">Count the rows<", "new: rows"))
    assert ("new: quiet" in middle, "tokens in" in middle, "tokens in" in bottom) == (True, False, True)
    assert [list(output["metadata"]) for output in cell.outputs] == [[], [], [], ["agentcell"]]


def test_the_first_line_goes_out_whole_and_by_itself(kernel, model):
    cell = step(kernel, model, "print('rows:', 3); print('columns:', 2)")
    assert [each["text"] for each in cell.sequence if "name" in each] == ["rows: 3\n", "columns: 2\n"]


def test_a_card_stays_in_reach_when_a_later_call_is_allowed_first(kernel, model):
    kernel.run("def ask() -> str:\n    'Ask.'\n    return 'asked'")
    kernel.run(f"%env KEY=made-up\n%agentcell login copilot --from-env KEY --base-url {model.url}")
    model.script([Call("ask"), python("print('OUT')")], "Done.")
    cell = kernel.start("%agent -a copilot --tools ask go")
    kernel.wait_for(lambda: cell.live.count("data-request") == 2)
    request = re.search(r'Run this Python" data-request="(\w+)"', cell.live)[1]
    cell.send(type="answer", request=request, action="allow", text="")
    kernel.wait_for(lambda: len(cell.outputs) == 2 and "Run this Python" not in cell.live)
    cell.click("allow")
    assert cell.wait().text.count("asked") == 1


def test_the_model_reads_outputs_in_order_and_as_they_end(kernel, model):
    def read(code):
        cell = step(kernel, model, code)
        texts = (block["text"] for block in json.loads(last_result(model.requests[-1]))["content"])
        return [text for text in texts if not text.startswith("[Variables: ")], cell

    assert read("print('A'); display(1); print('B'); display(2)")[0] == ["A\n", "1", "B\n", "2"]
    assert read("for n in range(9000): print(f'\\r{n} of 9000', end='')")[0] == ["8999 of 9000"]
    assert "Return the number of items" in read("len?")[0][0]
    assert "\x1b" not in read("import json\njson.loads??")[0][0]
    assert read("print('rows: 10\\b\\b20')")[0] == ["rows: 20\n"]
    pairs = "import sys\nfor n in range(120): print('file', n); print('ok', n, file=sys.stderr)"
    assert "".join(read(pairs)[0]) == "".join(f"file {n}\nok {n}\n" for n in range(120))
    assert read("for n in (1, 2): print('of', n); display(n, display_id='same')")[0][-2:] == ["of 2\n", "2"]
    assert "exit code 3" in read("!exit 3")[0][0]
    loop = "for n in range(3):\n    clear_output(wait=True); print('round', n); display(n)"
    texts, cell = read(f"from IPython.display import clear_output\n{loop}")
    assert texts == ["round 2\n", "2"]
    assert [output["data"]["text/plain"] for _, output in own_outputs(cell)] == texts


def test_another_threads_output_and_a_secret_are_not_the_steps(kernel, model, workspace):
    chatter = "import os, threading, time\ndef chatter():\n    while True: print('CHATTER'); time.sleep(0.01)"
    kernel.run(f"{chatter}\nthreading.Thread(target=chatter, daemon=True).start()")
    key = "'sk-ant-api03-made-up' + '-key-for-a-scripted-model'"
    cell = step(kernel, model, f"time.sleep(0.1); print('mine', {key}); {key}")
    assert ("mine" in last_result(model.requests[-1]), "CHATTER" in model.requests[-1].text) == (True, False)
    assert "made-up-key" not in json.dumps(cell.sequence)


def test_a_step_that_prints_without_end_is_held_back(kernel, model, workspace):
    model.script(python("while True: print('x' * 99, flush=True)"))
    cell = kernel.start("%agent --approve all go")
    kernel.wait_for(lambda: len(cell.stdout) > 190_000)
    cell.send(type="stop")
    assert "Stopped" in cell.wait().error
    assert len(cell.stdout) < 300_000
    assert len(cell.sequence) < 200


@pytest.mark.parametrize("how", ["stop", "interrupt"])
def test_one_stop_ends_any_step_and_keeps_what_it_did(start, model, workspace, how):
    kernel = start(sales=True)
    (workspace / "slow.py").write_text(f"{BEGAN}time.sleep(600)")
    for slow in (
        f"{BEGAN}time.sleep(600)",
        "!touch began; sleep 600",
        "for _ in range(2):\n    !touch began; sleep 600\n    after = 1",
        "import os\nfor _ in range(2):\n    os.system('touch began; sleep 600')\n    after = 1",
        "for _ in range(2):\n    %run slow.py\n    after = 1",
        "got = !touch began; sleep 600",
        f"import asyncio\nawait asyncio.sleep(0)\n{BEGAN}while True: spins += 1",
        f"{BEGAN}await asyncio.sleep(600)",
        f"try:\n    {BEGAN}    time.sleep(600)\nexcept KeyboardInterrupt: pass",
    ):
        kernel.run("spins = 0; rows = sales")
        model.script(python(f"rows = rows[:1]\nprint('so far')\ndisplay('shown')\n{slow}\nafter = 1"))
        cell = kernel.start("%agent --approve all go")
        kernel.wait_for((workspace / "began").exists)
        cell.send(type="stop") if how == "stop" else kernel.interrupt()
        assert "Stopped" in cell.wait().error, slow
        assert ("so far" in cell.stdout, "'shown'" in cell.text, "3 -&gt; 1 row" in cell.html) == (True,) * 3
        assert kernel.value("('after' in dir(), spins)") == f"(False, {kernel.value('spins')})"
        (workspace / "began").unlink()


@pytest.mark.parametrize("line", ["", "--background"])
def test_code_that_will_not_stop_shows_as_stopping(kernel, model, workspace, line):
    stubborn = "while not os.path.exists('go'):\n    try: open('began', 'w').close(); time.sleep(600)\n"
    model.script(python(f"import os, time\n{stubborn}    except: open('caught', 'w').close()"))
    cell = kernel.start(f"%agent --approve all {line} go")
    kernel.wait_for((workspace / "began").exists)
    cell.send(type="stop")
    kernel.wait_for((workspace / "caught").exists)
    cell.see("Stopping")
    (workspace / "go").touch()
    assert "Stopped" not in cell.live
    cell.send(type="stop")
    assert "Stopped" in cell.finished().html


def test_no_exit_ends_the_kernel(kernel, model):
    for leave in ("exit()", "quit(1)", "get_ipython().kernel.do_shutdown(True)", "import sys; sys.exit()"):
        cell = step(kernel, model, f"print('no data')\n{leave}\nafter = 1")
        assert ("no data" in cell.stdout, "SystemExit" in last_result(model.requests[-1])) == (True, True)
    step(kernel, model, "exit")
    assert kernel.value("('after' in dir(), get_ipython().exit_now)") == "(False, False)"


def test_the_next_turn_knows_the_ones_that_did_not_finish(start, model):
    kernel = start(sales=True)
    kernel.run("%agent say-first")
    model.script(python("sales = sales[:2]; print('cut', 'down')"), ["Plotting. ", Hold()])
    cell = kernel.start("%agent --approve all Drop the last row and plot it")
    cell.see("Plotting.")
    cell.send(type="stop")
    cell.wait()
    model.script(HTTPError(401))
    kernel.fail("%agent And label it")
    model.script("Aside.", "On a log scale.", "Afresh.")
    for code in ("%agent --aside say-aside", "%agent No, use a log scale and carry on"):
        kernel.run(code)
        told = ("Drop the last row", "sales[:2]", "cut down", "3 -> 2 rows", "Plotting.", "And label it")
        account = model.requests[-1].text.rpartition("Variables since your last turn")[0]
        assert [text for text in told if account.count(text) != 1] == []
    kernel.run("%agent say-last")
    assert (heard(model), model.requests[-1].text.count("Drop the last row")) == (["first", "last"], 1)


@pytest.mark.parametrize("share", ["sample", "review"])
def test_the_next_turn_gets_what_a_stopped_one_mentioned_unless_that_was_under_review(kernel, model, share):
    kernel.run("rules = 'NO ' + 'RETURNS'")
    model.script(["Cleaning. ", Hold()], "Done.")
    cell = kernel.start(f"%agent --share {share} Clean it by @rules")
    if share == "review":
        cell.click("deny")
    cell.see("Cleaning.")
    cell.send(type="stop")
    cell.wait()
    kernel.run("%agent carry on")
    assert ("NO RETURNS" in model.requests[-1].text) == (share == "sample")


def test_the_users_settings_for_values_and_figures_hold(kernel, model):
    kernel.run("get_ipython().ast_node_interactivity = 'all'")
    assert own_outputs(step(kernel, model, "1\nx = 2\n3")) == own_outputs(kernel.run("1\nx = 2\n3"))
    kernel.run("import matplotlib.pyplot as plt\n%config InlineBackend.close_figures = False")
    ((_, figure),) = own_outputs(step(kernel, model, "plt.figure(figsize=(1, 1)); plt.plot([1, 10]);"))
    assert "image/png" in figure["data"]
    assert step(kernel, model, "print(len(plt.gca().lines), 'line')").stdout == "1 line\n"


def test_lines_that_follow_a_clear_show_while_the_step_runs(kernel, model):
    clears = "from IPython.display import clear_output\nclear_output(wait=True)"
    model.script(python(f"{clears}\nprint('epoch', 1)\nprint('loss', 9)\n{BEGAN}time.sleep(600)"))
    cell = kernel.start("%agent --approve all go")
    kernel.wait_for(lambda: "loss 9" in cell.text)
    cell.send(type="stop")
    assert "epoch 1\nloss 9" in cell.wait().text


def test_under_review_a_step_shows_its_last_lines_in_its_card_while_it_runs(kernel, model, workspace):
    model.script(python(f"for n in range(99): print('line', n)\n{BEGAN}{UNTIL_GO}"), "Done.")
    cell = kernel.start("%agent --approve all --share review go")
    cell.see("line 98")
    assert ("line 9\n" in cell.live, cell.stdout) == (False, "")
    (workspace / "go").touch()
    cell.click("allow")
    assert cell.wait().stdout.count("line") == 99


@pytest.mark.parametrize("provider", ["claude", "codex"])
def test_many_steps_without_the_person_raise_a_question(start, model, provider):
    kernel = start(KEY="made-up-key-for-a-scripted-model")
    kernel.run(f"%agentcell login {provider} --from-env KEY --base-url {model.url}")
    kernel.run("from agentcell.agents.run import watchdog; watchdog.STEPS_ALONE = 3")
    look, go = Call("list_variables"), f"%agent -a {provider} --new"
    model.script(*[look] * 20)
    cell = kernel.start(f"{go} --approve deny go")
    cell.see("has taken 3 steps without you")
    cell.click("answer", "Go on, but look closer")
    cell.request()
    assert "look closer" in model.requests[-1].text
    cell.click("answer", "Stop" if provider == "claude" else "No, thanks.")
    assert "Stopped after 6 steps" in cell.wait().error

    model.script(look, look, python("1"), look, "Done.")
    cell = kernel.start(f"{go} an answer counts anew")
    cell.click("allow")
    assert cell.wait().status == "ok"
    for line, stdin in (("--approve all", True), ("", False)):
        model.script(*[look] * 4, "Done.")
        assert "Done." in kernel.run(f"{go} {line} go on", stdin=stdin).text
    model.script(*[look] * 4, "Done.")
    assert "limit of 2 steps" in kernel.fail(f"{go} --max-steps 2 go").error
