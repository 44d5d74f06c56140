"""From an interrupt to an idle kernel, beside a cell that only sleeps. Exits with 1 on a miss."""

import sys

from measure import Row, milliseconds, report, take_turns
from rig import FIRST, rigged

from agentcell.testing import Call, Hold

ROUNDS = 5
SLEEP = "import pathlib, time\npathlib.Path({mark!r}).touch()\ntime.sleep(600)"


def rows(rig, kernel):
    def stop(cell, has_begun):
        kernel.wait_for(has_begun)
        took = milliseconds(lambda: (kernel.interrupt(), cell.wait()))
        assert cell.reply["ename"] == "KeyboardInterrupt", cell.error
        return took

    def plain(_):
        mark = rig.workspace() / "begun"
        return stop(kernel.start(SLEEP.format(mark=str(mark))), mark.exists)

    def in_answer(number):
        rig.model.script([f"{FIRST} ", Hold()])
        cell = kernel.start(f"%%agent\nTalk, {number}")
        return stop(cell, lambda: FIRST in cell.live)

    def in_tool(number):
        mark = rig.workspace() / "begun"
        rig.model.script(Call("run_python", {"code": SLEEP.format(mark=str(mark))}))
        return stop(kernel.start(f"%%agent --approve all\nWork, {number}"), mark.exists)

    baseline, *ours = map(max, take_turns(ROUNDS, plain, in_answer, in_tool))
    for stage, worst in zip(("an answer", "`run_python`"), ours, strict=True):
        yield Row(f"Interrupt in {stage}, to idle", worst, "ms", "a plain cell", baseline).limit(most=1000)


if __name__ == "__main__":
    with rigged() as rig, rig.warm_kernel() as kernel:
        sys.exit(report(rows(rig, kernel)))
