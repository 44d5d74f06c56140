"""Restart and Run All of a long analysis, beside the exported script. Exits with 1 on a miss."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

from measure import Row, milliseconds, race, report
from rig import rigged

import analysis
from pages import Page


def rows(rig):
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
