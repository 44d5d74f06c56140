"""Restart and Run All, beside asking and beside the exported script. Exits with 1 on a miss."""

import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from measure import Row, milliseconds, race, report
from rig import rigged

import analysis
from agentcell.testing import Hold
from pages import Page

TURNS = 20
RESTARTS = 7


def run_all(rig, workspace, *, replayed):
    """Milliseconds for all cells in a new kernel, and for those after the first, which has the imports."""

    def ask(number):
        cell = kernel.run(f"%%agent\nQuestion {number}", f"cell-{number}")
        assert f"Answer {number}." in cell.text
        assert cell.replayed == replayed

    with rig.kernel(workspace) as kernel:
        kernel.run("%load_ext agentcell")
        times = [milliseconds(ask, number) for number in range(TURNS)]
    return sum(times), sum(times[1:])


def rows(rig):
    workspace = rig.workspace()
    rig.model.script(*([Hold(1), f"Answer {number}."] for number in range(TURNS)))
    asked = run_all(rig, workspace, replayed=False)
    replays = [run_all(rig, workspace, replayed=True) for _ in range(RESTARTS)]
    assert len(rig.model.requests) == TURNS
    whole, later = map(statistics.median, zip(*replays, strict=True))
    yield Row(f"Replaying {TURNS} turns in a new kernel", whole, "ms", "asking", asked[0]).limit(most=2000)
    yield Row("The same without the first cell", later, "ms", "asking", asked[1])
    yield from analysis_rows(rig)


def analysis_rows(rig):
    """Both start a new Python, and import the same libraries."""
    folder = rig.workspace()
    rig.model.script(*analysis.REPLIES)
    options = {"python": sys.executable, "AGENTCELL_APPROVE": "all"}
    with closing(Page(folder / "analysis.ipynb", *analysis.SOURCES, **options)) as page:
        page.run_all()
        command = [Path(sys.executable).with_name("agentcell"), "export", page.save(), "--to", "script"]
        subprocess.run(command, check=True, capture_output=True)

        def replay():
            page.restart()
            assert all(cell.replayed for cell in page.run_all()[len(analysis.SET_UP) :])

        def script():
            subprocess.run([sys.executable, "analysis.py"], cwd=folder, check=True, capture_output=True)

        ours, plain = race(3, lambda _: milliseconds(replay), lambda _: milliseconds(script))
    row = Row(f"Replaying an analysis of {len(analysis.TURNS)} turns", ours, "ms", "its script", plain)
    yield row.limit(most=round(1.25 * plain + 1500))


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(rows(rig)))
