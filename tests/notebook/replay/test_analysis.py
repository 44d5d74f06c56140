"""A whole analysis on public data: it replays, notices each changed input, and exports to code that runs."""

import json
import re
import subprocess
import sys

import pytest

from agentcell import cli
from analysis import INPUTS, REPLIES, SET_UP, SOURCES, TURNS
from support import NO_EXPORTER

pytestmark = pytest.mark.sandbox

COMPARED = "[str(x) for x in (worst, ols.params, len(late), busiest, fast, penguins, limits)]"


@pytest.mark.timeout(600)
def test_an_analysis_replays_and_notices_every_change(open_page, model, workspace):
    page = open_page(*SOURCES, AGENTCELL_APPROVE="all")
    model.script(*REPLIES)
    page.kernel.run(NO_EXPORTER)
    recorded = page.run_all()[len(SET_UP) :]
    assert [turn.prompt for turn, cell in zip(TURNS, recorded, strict=True) if "Traceback" in cell.text] == [
        "Add the speed, and mind the mistakes"
    ]
    values, asked = page.kernel.value(COMPARED), len(model.requests)
    metadata = json.dumps([cell.metadata for cell in page.cells])

    page.restart()
    page.kernel.run(NO_EXPORTER)
    cells = page.run_all()[len(SET_UP) :]
    misses = [cell.text for cell in cells if not cell.replayed]
    assert not misses, "\n".join(misses)
    (unseeded,) = (cell.text for cell in cells if "inputs are the same" in cell.text)
    assert "stones.sample" in unseeded  # polars does not give out the state of its generator.
    assert len(model.requests) == asked
    assert json.dumps([cell.metadata for cell in page.cells]) == metadata

    cli.execute(["export", str(page.save()), "--to", "script", "-o", str(workspace / "plain.py")])
    with (workspace / "plain.py").open("a") as script:
        script.write("\nimport pandas\npandas.options.display.max_columns = 20")  # As in a kernel.
        script.write(f"\nimport sys\nassert 'agentcell' not in sys.modules\nassert {COMPARED} == {values}")
    done = subprocess.run([sys.executable, "plain.py"], cwd=workspace, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    page.restart(AGENTCELL_REPLAY="code")
    page.kernel.run(NO_EXPORTER)
    page.finish(page.start(*range(len(SET_UP))))
    unmarked = []
    for index, turn in enumerate(TURNS, len(SET_UP)):
        page.kernel.run(
            f"import copy; _saved = {{k: copy.deepcopy(v) for k, v in vars().items() if k == {turn.input!r}}}"
        )
        page.kernel.run(turn.change)
        (cell,) = page.finish(page.start(index))
        if not re.search(rf"stale: [^\n]*{re.escape(turn.input)}[^\n]* changed", cell.text):
            unmarked.append(f"{turn.prompt}\n{cell.text}{cell.error}")
        page.kernel.run(f"globals().update(_saved)\n{INPUTS}")
        page.run(index)
    assert not unmarked, "\n".join(unmarked)
    assert len(model.requests) == asked
