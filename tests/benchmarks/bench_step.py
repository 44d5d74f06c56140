"""A step, beside a plain cell with the same code. Exits with 1 on a miss."""

import statistics
import sys
import time

import psutil
from measure import Row, race, report
from rig import rigged

from agentcell.testing import Call

ROUNDS = 11
SETUP = "import numpy as np, pandas as pd, time\ndf = pd.DataFrame(np.random.rand(2_000_000, 3)).round(2)"
WORK = {
    "one line": "print('first')",
    "a groupby and a plot": "print('first')\nmeans = df.groupby(0).mean()\ndisplay(means); means.plot();",
}
STEP = "%agent --approve ask go"


def allowed(rig, kernel, code):
    """A running cell whose step was allowed just now."""
    rig.model.script(Call("run_python", {"code": code}), "Done.")
    cell = kernel.start(STEP)
    request = cell.request()
    cell.send(type="answer", request=request, action="allow", text="")
    return cell


def durations(rig, kernel, code):
    def plain(_):
        started = time.perf_counter()
        kernel.run(code)
        return (time.perf_counter() - started) * 1e3

    def step(_):
        cell, started = allowed(rig, kernel, code), time.perf_counter()
        kernel.wait_for(lambda: "✓" in cell.html)
        took = (time.perf_counter() - started) * 1e3
        cell.wait()
        return took

    return race(ROUNDS, step, plain)


def first_line(rig, kernel):
    cell, started = allowed(rig, kernel, "print('first'); time.sleep(0.5)"), time.perf_counter()
    kernel.wait_for(lambda: cell.stdout)
    took = (time.perf_counter() - started) * 1e3
    cell.wait()
    return took


def endless(rig, kernel):
    process = psutil.Process(kernel.pid)
    cell, started = allowed(rig, kernel, "while True: print('x' * 99, flush=True)"), time.monotonic()
    kernel.wait_for(lambda: time.monotonic() > started + 1)
    early = process.memory_info().rss
    kernel.wait_for(lambda: time.monotonic() > started + 5)
    grown, messages = process.memory_info().rss - early, len(cell.sequence) + len(cell.batches)
    cell.send(type="stop")
    cell.wait()
    yield Row("Messages a second, printing without end", messages / 5, "").limit(most=25)
    yield Row("Memory that four more seconds of it add", grown / 1e6, "MB").limit(most=5)


def rows(rig):
    with rig.warm_kernel() as kernel:
        kernel.run(SETUP)
        for name, code in WORK.items():
            step, plain = durations(rig, kernel, code)
            yield Row(f"A step: {name}", step, "ms", "a plain cell", plain).limit(
                most=round(1.1 * plain + 30)
            )
        waits = [first_line(rig, kernel) for _ in range(ROUNDS)]
        yield Row("From Allow to its first line", statistics.median(waits), "ms").limit(most=150)
        yield from endless(rig, kernel)


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(rows(rig)))
