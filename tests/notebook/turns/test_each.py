"""`%%agent --each` in real kernels."""

import pytest

from agentcell import UsageError
from agentcell.notebook.syntax.arguments import parse
from agentcell.testing import Call, Hold, HTTPError
from fake_rows import row_of

SETUP = """\
import pandas as pd
from pydantic import BaseModel
class Label(BaseModel):
    length: int
tickets = pd.DataFrame({"subject": ["<b>a</b>", "bb", "ccc"], "secret": "not-for-the-model"}, index=[7, 7, 9])
"""
CLASSIFY = '%%agent --each tickets[["subject"]] --type Label -o labels --concurrency 1 {}\nMeasure it.'


def measure(request):
    return Call("StructuredOutput", {"length": len(row_of(request.text)["subject"])})


def test_a_trial_then_the_rest_then_a_restart(start, model):
    model.script(measure, HTTPError(400))
    kernel = start()
    kernel.run(SETUP)
    trial = kernel.run(CLASSIFY.format("--limit 2"))
    assert "1 of 2 rows have an answer, 1 failed." in trial.text
    assert "Failed: HTTP 400" in trial.html
    assert "&lt;b&gt;a&lt;/b&gt;" in trial.html
    assert "scripted model" in trial.html
    assert set(trial.outputs[0]["data"]) == {"text/html", "text/markdown", "text/plain"}

    model.requests.clear()
    model.script(measure, measure)
    assert "2 rows have no stored answer" in kernel.fail(CLASSIFY.format("--replay only")).error
    assert "3 of 3 rows have an answer, 1 of them reused." in kernel.run(CLASSIFY.format("")).text
    assert not [request for request in model.requests if "not-for-the-model" in request.text]
    assert not [request for request in model.requests if "run_python" in request.text]

    restarted = start()
    restarted.run(SETUP, stdin=False)
    restarted.run(CLASSIFY.format("--replay only"), stdin=False)
    assert restarted.value("list(labels.to_frame()['length'].items())") == "[(7, 8), (7, 2), (9, 3)]"
    assert "<td>ccc</td>" in restarted.run("labels").html
    assert len(model.requests) == 2


@pytest.mark.parametrize("ipykernel", [6, 7])
def test_progress_and_stop_work_while_the_cell_blocks(start, model, ipykernel):
    model.script(measure, Hold(), measure, measure)
    kernel = start(ipykernel=ipykernel)
    kernel.run(SETUP)
    cell = kernel.start(CLASSIFY.format(""))
    cell.see('value="1" max="3"')
    kernel.wait_for(lambda: len(model.requests) == 2)
    assert all(fact in cell.live for fact in (" rows/", "120 tokens", " left"))
    cell.send(type="stop")
    assert "Stopped. 1 of 3 rows have an answer. Run it again" in cell.wait().error
    assert "Stopped" in cell.html
    assert kernel.value("'labels' in globals()") == "False"
    assert "1 of them reused" in kernel.run(CLASSIFY.format("")).text


def test_a_row_asks_before_it_calls_a_function(kernel, model):
    model.script(*[Call("refund", {"order": 1}), "Refunded."] * 3)
    kernel.run("done = []\ndef refund(order: int) -> None:\n    'Pay back.'\n    done.append(order)")
    source = "%%agent --each [1, 2] --tools refund --concurrency 1 --replay never\nSettle it."
    cell = kernel.start(source)
    cell.click("always", "cell")
    assert cell.wait().status == "ok"
    assert kernel.value("done") == "[1, 1]"
    assert "--approve" in kernel.fail(source, stdin=False).error


def test_mistakes_and_limits_end_the_cell_with_advice(kernel, model):
    kernel.run(SETUP)
    assert "--each tikets does not evaluate" in kernel.fail("%agent --each tikets Go.").error
    assert "int has no rows" in kernel.fail("%agent --each 3 Go.").error
    assert "unreviewed" in kernel.fail("%agent --each tickets --share review Go.").error
    assert not model.requests
    model.script(measure)
    assert "budget of 100 tokens is spent. 1 of 3" in kernel.fail(CLASSIFY.format("--token-budget 100")).error

    model.script(hold := Hold())
    cell = kernel.start(CLASSIFY.format(""))
    hold.wait_until_reached()
    kernel.interrupt()
    assert "KeyboardInterrupt" in cell.wait().error
    assert "1 of 3 rows have an answer" in cell.text


def test_its_options():
    arguments = parse('--each df[["a b", "c"]].head(9) --limit 1,000 --token-budget 2m', "Go.")
    assert (arguments.each, arguments.limit) == ('df[["a b", "c"]].head(9)', 1000)
    assert arguments.token_budget == 2_000_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--token-budget 5", "--token-budget needs --each"),
        ("--each df --new", "--new does not go with --each"),
        ("--each df --concurrency 0", "a whole number above zero"),
    ],
)
def test_options_that_do_not_fit(line, message):
    with pytest.raises(UsageError, match=message):
        parse(line, "Go.")
