"""Restart and Run All, beside the first run of the same 20 cells. Exits with 1 on a miss."""

import statistics
import sys

from measure import Row, milliseconds, report
from rig import rigged

from agentcell.testing import Hold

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


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(rows(rig)))
