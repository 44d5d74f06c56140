"""Steps on copies, replayed and exported."""

import subprocess
import sys

import pytest

from agentcell import cli
from support import python, tried

pytestmark = pytest.mark.sandbox

SET_UP = """\
%load_ext agentcell
import numpy as np, pandas as pd
np.random.seed(0)
sales = pd.DataFrame({"region": ["north", "south", "north"], "profit": [10, -4, 7]})
x = "mine"
"""
PROMPTS = ["%%agent\nsay-look", "%%agent\nsay-more", "%%agent\nsay-file"]
CHECK = """\
assert (list(sales), len(sales), x, total) == (["region", "profit"], 3, "mine", 13)
assert np.random.rand() == np.random.RandomState(0).rand()"""


@pytest.fixture
def page(open_page, model, workspace):
    (workspace / "rates.csv").write_text("rate\n2\n")
    model.script(
        tried("sales['double'] = sales.profit * 2\nx = 5\nsales.dobble"),
        tried("gains = sales[sales.double > 0]\nprint('GAINS', len(gains), x)"),
        python("total = int(sales.profit.sum())"),
        tried("print('DRAWN', list(sales), pd.Series(range(10**6)).sample().item())"),
        "Looked.",
        tried("gains.profit.plot();"),
        "Plotted.",
        tried("import os; os.abort()"),
        tried("for name in ['rates']:\n    sales.to_csv(f'{name}.csv')"),
        tried("try:\n    sales.to_csv('rates.csv')\nexcept OSError:\n    pass"),
        tried("pd.read_csv('rates.csv').rate.size"),
        "Read.",
    )
    page = open_page(SET_UP, *PROMPTS, CHECK, AGENTCELL_APPROVE="all")
    page.printed = page.run_all()[1].stdout
    return page


def test_they_replay_and_no_changed_input_goes_unmarked(page, model, workspace):
    requests = len(model.requests)
    page.restart()
    runs = page.run_all()
    assert all(run.replayed and "differs" not in run.text for run in runs[1:4])
    assert runs[1].stdout == page.printed
    assert any("image/png" in each["data"] for each in runs[2].outputs)

    page.edit(0, SET_UP.replace("[10, -4, 7]", "[11, -4, 6]"))
    (workspace / "rates.csv").write_text("rate\n3\n")
    page.restart(AGENTCELL_REPLAY="code")
    looked, plotted, read = (run.text for run in page.run_all()[1:4])
    assert "stale: sales changed" in looked
    assert "another chart, and gains may have changed" in plotted
    assert "stale: rates.csv changed" in read

    page.edit(0, SET_UP)
    page.restart(AGENTCELL_BOUNDARY="host")
    assert "Not run again: try_python" in page.run_all()[1].text
    assert len(model.requests) == requests


def test_their_export_changes_no_variable_either(page, workspace, capsys):
    page.close()
    cli.execute(["export", str(page.path), "--to", "script"])
    assert "with no approval" in capsys.readouterr().err
    done = subprocess.run([sys.executable, "analysis.py"], cwd=workspace, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("GAINS 2 5\nDRAWN ['region', 'profit']")
    assert (workspace / "rates.csv").read_text() == "rate\n2\n"
