"""`%%agent --each` in real kernels."""

import json
from pathlib import Path

import pytest

from agentcell import UsageError
from agentcell.agents.providers import default_store
from agentcell.notebook.syntax.arguments import parse
from agentcell.testing import Call, Hold, HTTPError
from fake_rows import reply_to, row_of

SETUP = """\
import pandas as pd
from pydantic import BaseModel
class Label(BaseModel):
    length: int
tickets = pd.DataFrame({"subject": ["<b>a</b>", "bb", "ccc"], "secret": "not-for-the-model"}, index=[7, 7, 9])
"""
CLASSIFY = '%%agent --each tickets[["subject"]] --type Label -o labels --concurrency 1 {}\nMeasure it.'
RELEASED = "%%agent claude --each ['tea'] --tools price --replay only -o old\nPrice it with @rates."
"""The release 7dd01a0 has answered this cell, on a scripted model, into `each-answers-1.json`."""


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
    assert "Use its .to_series()" in restarted.start("tickets['label'] = labels").wait().error
    assert (
        "There is no value in 2 rows" in restarted.run("%agent --each pd.Series([None,None]) Label it").text
    )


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


SHOP = """\
import json, sqlite3
from dataclasses import dataclass
from agentcell import tool
from agentcell_api import API
api = API(model="openai:gpt-4o-mini", base_url={url!r})
other = API(model="openai:other", base_url={url!r})
prices, calls, con = {{"tea": 3}}, [], sqlite3.connect(":memory:")
@tool(read_only=True)
def price(item: str) -> int:
    "What an item costs."
    calls.append(item)
    return prices[item]
def rule(row): return row > 1
@dataclass
class Rules:
    words: set
    marker: object
rules, words = Rules(set("abcdefghij"), object()), {{str(n) for n in range(5000)}}
"""


@pytest.fixture
def shop(start, model):
    """Starts kernels whose agents need no CLI."""

    def shop():
        (kernel := start()).run(SHOP.format(url=model.url))
        return kernel

    return shop


def test_stored_answers_follow_what_they_depend_on_and_outlast_a_restart(shop, model):
    def look_up(request):
        last = request.body["messages"][-1]
        return last["content"] if last["role"] == "tool" else Call("price", {"item": "tea"})

    def priced(mention):
        cell = kernel.run(f"%%agent api --each ['tea'] --tools price -o found\nPrice it. {mention}")
        return kernel.value("found.values[0]"), "reused" in cell.text

    mentioning = "%%agent api --each [1] {}\nApply @rule, @rules and @words to @con."
    model.script("Applied.", *[look_up] * 99)
    kernel = shop()
    kernel.run(mentioning.format(""))
    assert [priced(""), priced(""), priced("See @prices.")] == [("'3'", False), ("'3'", True), ("'3'", False)]
    kernel.run("prices['tea'] = 5")
    assert [priced(""), priced("See @prices.")] == [("'5'", False)] * 2

    kernel = shop()
    assert priced("") == ("'3'", True)
    assert "a change behind @con would not show" in kernel.run(mentioning.format("--replay only")).text
    kernel.run("def rule(row): return row > 2")
    assert "1 rows have no stored answer" in kernel.fail(mentioning.format("--replay only")).error

    kernel.run("rates, prices = {'vat': 0.2}, {'tea': 3}")
    default_store().keep_answers(json.loads(Path(__file__).with_name("each-answers-1.json").read_text()))
    old = kernel.run(RELEASED)
    assert "Some answers are from an older agentcell" in old.text
    assert kernel.value("old.values") == "['Stored by the release.']"
    kernel.run("prices['tea'] = 4")
    assert "no stored answer" in kernel.fail(RELEASED).error


def test_a_batch_stays_with_the_agent_that_answered_it_and_a_sample_estimates(shop, model):
    def models():
        asked, model.requests[:] = [request.body["model"] for request in model.requests], []
        return asked

    batch = "%%agent --each range(40) --rows-per-request 4 {}\nName it."
    model.script(
        *[lambda asked: json.dumps(reply_to(asked.text, str)) if "<rows>" in asked.text else "Hi."] * 99
    )
    kernel = shop()
    kernel.run("%agent -a api Hello")
    trial = kernel.run(batch.format("--sample 8")).text
    assert "Estimate for all 40 rows, from 8 sent to a scripted model: about 1,200 tokens, $0.0003" in trial
    assert models() == ["gpt-4o-mini"] * 3

    for question in ("-a other", "-a api -m openai:larger"):
        kernel.run(f"%agent {question} Hello")
        models()
        again = kernel.run(batch.format("--sample 8 --replay never")).text
        assert "This batch stays with api, which has answered it before." in again
        assert models() == ["gpt-4o-mini"] * 2
    rewritten = batch.replace("range(40)", "list(range(40))").format("-o names")
    assert "8 of them reused" in kernel.run(rewritten).text
    assert models() == ["gpt-4o-mini"] * 8
    kernel.run(batch.format("--sample 8 -a other"))
    assert models() == ["other"] * 2

    stopped = kernel.fail(batch.format("--replay never --token-budget 1 --concurrency 1")).error
    assert "`--replay never` another run sends every row again" in stopped


def test_its_options():
    arguments = parse('--each df[["a b", "c"]].head(9) --limit 1,000 --token-budget 2m', "Go.")
    assert (arguments.each, arguments.limit) == ('df[["a b", "c"]].head(9)', 1000)
    assert arguments.token_budget == 2_000_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--token-budget 5", "--token-budget needs --each"),
        ("--sample 5", "--sample needs --each"),
        ("--each df --new", "--new does not go with --each"),
        ("--each df --concurrency 0", "a whole number above zero"),
    ],
)
def test_options_that_do_not_fit(line, message):
    with pytest.raises(UsageError, match=message):
        parse(line, "Go.")
