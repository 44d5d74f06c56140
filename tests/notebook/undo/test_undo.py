"""`%agentcell undo` in a real kernel, and what becomes of an undone turn."""

from html import escape

import pytest

from agentcell import cli
from agentcell.testing import Hold, HTTPError
from support import last_result, python

SET_UP = """\
%load_ext agentcell
import pandas as pd
sales = pd.DataFrame({"region": ["north", "south", "north"], "profit": [10, -4, 7]})
held = {"sales": sales}
"""
CLIP = "sales['profit'] = sales.profit.clip(upper=5)"
PROFITS = "held['sales'].profit.tolist()"


def test_finished_stopped_and_failed_turns_are_undone_one_by_one(start, model):
    kernel = start(AGENTCELL_APPROVE="all")
    kernel.run(SET_UP)
    assert "nothing to undo" in kernel.fail("%agentcell undo").error
    model.script(python(f"{CLIP}\nsales.to_csv('out.csv')"), "Capped.")
    finished = kernel.run("%agent say-cap", "a")
    report = "sales: changed 2 values in profit (such as 10 -> 5)"
    assert escape(report) in finished.html
    assert report in last_result(model.requests[-1])

    model.script(
        python("print(len(sales))"),
        "Only looked.",
        python("del sales; extra = 1"),
        HTTPError(401),
    )
    kernel.run("%agent say-look", "b")
    kernel.fail("%agent say-fail", "c")
    model.script(python("import time; held['sales'].loc[1, 'profit'] = 0; print('began'); time.sleep(600)"))
    stopped = kernel.start("%agent say-stop", "d")
    kernel.wait_for(lambda: "began" in stopped.stdout)
    stopped.send(type="stop")
    stopped.wait()

    assert "Undid “say-stop”. Restored: held." in kernel.run("%agentcell undo").stdout
    assert kernel.value(PROFITS) == "[5, -4, 5]"
    assert "Restored: sales. Removed: extra." in kernel.run("%agentcell undo").stdout
    assert "Restored: sales. Still written: out.csv." in kernel.run("%agentcell undo").stdout
    assert kernel.value(f"({PROFITS}, sales is held['sales'])") == "([10, -4, 7], True)"
    assert "Undone. Restored: sales." in finished.text

    model.script("Noted.", "Still noted.")
    kernel.run("%agent say-next", "e")
    assert model.requests[-1].text.count("The user undid the changes of the turn") == 3
    kernel.run("%agent say-last", "f")
    assert model.requests[-1].text.count("The user undid the changes of the turn") == 3


def test_it_asks_before_it_overwrites_and_waits_for_a_turn_to_end(start, model):
    kernel = start(AGENTCELL_APPROVE="all")
    kernel.run(SET_UP)
    model.script(python(CLIP), python("%agentcell undo"), ["Nearly. ", pause := Hold(), "Capped."])
    cell = kernel.run("%agent --background cap")
    cell.see("Nearly.")
    assert "Only the user can" in last_result(model.requests[-1])
    assert "is still running" in kernel.fail("%agentcell undo").error
    pause.release()
    cell.finished()

    kernel.run("sales.loc[1, 'profit'] = 1")
    assert "add --force" in kernel.fail("%agentcell undo", stdin=False).error
    refused = kernel.run("%agentcell undo", answers=[""])
    assert refused.prompts == [
        "sales has changed since the turn “cap”. Undo would discard that. Undo anyway? [y/N] "
    ]
    assert kernel.value(PROFITS) == "[5, 1, 5]"
    kernel.run("%agentcell undo --force")
    assert kernel.value(PROFITS) == "[10, -4, 7]"


@pytest.mark.parametrize("where", ["page", "cleared page", "file", "store"])
def test_an_undone_turn_is_not_replayed(open_page, start, colleague, model, where, capsys):
    model.script(python("kept = 1"), "Kept.", python(CLIP), "Capped.")
    sources = [SET_UP, "%agent keep", "%agent cap", "%agentcell undo", f"print(kept, {PROFITS})"]
    page = open_page(*sources, AGENTCELL_APPROVE="all")
    page.run_all()
    if where == "cleared page":
        page.clear_outputs()
    if "page" in where:
        page.restart(**colleague(signed_in=False))
        runs = page.run_all()
    else:
        elsewhere = {"AGENTCELL_RECORDINGS": str(page.save()), **colleague()} if where == "file" else {}
        kernel = start(AGENTCELL_APPROVE="all", **elsewhere)
        runs = [kernel.run(cell.source, cell.id) for cell in page.cells]
    assert "This turn was undone" in runs[2].text
    assert "was undone before" in runs[3].stdout
    assert (runs[4].stdout, len(model.requests)) == ("1 [10, -4, 7]\n", 4)

    capsys.readouterr()
    cli.execute(["export", str(page.save()), "--to", "script", "-o", "-"])
    script = capsys.readouterr().out
    assert "kept = 1" in script
    assert "clip" not in script
