"""`try_python` and Undo: what copies cost. Exits with 1 on a miss."""

import gc
import statistics
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import psutil
from flights import LOAD
from measure import Row, milliseconds, race, report
from rig import rigged

from agentcell.notebook.undo.backup import Backup
from agentcell.testing import Hold
from support import sandboxes, tried

ROUNDS = 11
NUMBERS = "pd.DataFrame(np.random.default_rng(0).random((10_000_000, 13)))"


def step_times(rig, kernel, code, count):
    """The milliseconds that agentcell adds to each of a turn's steps, from the model's call to its result."""
    timed = f"import time\nbegan = time.perf_counter()\n{code}\nprint(1e3 * (time.perf_counter() - began))"
    kernel.run(WATCH)
    rig.model.script([Hold(1), tried(timed)], *[tried(timed)] * (count - 1), "Done.")
    own = map(float, kernel.run("%agent go").stdout.split())
    return [whole - each for whole, each in zip(eval(kernel.value("_calls")), own, strict=True)]


WATCH = """
import time
from agentcell.agents.toolbox import Toolbox
_calls, _run = [], globals().get("_run", Toolbox.run)
async def _timed(*arguments):
    began, reply = time.perf_counter(), await _run(*arguments)
    _calls.append(1e3 * (time.perf_counter() - began))
    return reply
Toolbox.run = _timed
"""


def memory(kernel):
    """The bytes that the kernel and its sandboxes hold, with what they share counted once."""
    inside = (each for top in sandboxes(kernel.pid) for each in top.children(recursive=True))
    return sum(each.memory_full_info().pss for each in (psutil.Process(kernel.pid), *inside))


def in_a_kernel(rig):
    with rig.warm_kernel() as kernel:
        kernel.run(LOAD)
        turns = [step_times(rig, kernel, "flights.arr_delay.mean()", 3) for _ in range(ROUNDS + 1)][1:]
        for name, at in (("the first of a turn", 0), ("a later one", 2)):
            added = statistics.median(times[at] for times in turns)
            yield Row(f"Added to a warm `try_python`, {name}", added, "ms").limit(most=50)

        kernel.run("import numpy as np, timeit")
        lent, copied, grown = [], [], []
        for name in ("one", "two", "three"):
            kernel.run(f"{name} = {NUMBERS}")
            copied.append(1e3 * float(kernel.value(f"timeit.timeit({name}.copy, number=1)")))
            before = memory(kernel)
            lent += step_times(rig, kernel, f"{name}.to_numpy().sum()", 1)
            grown.append((memory(kernel) - before) / 1e6)
            kernel.run(f"del {name}")
            step_times(rig, kernel, "pass", 1)
        yield Row(
            "Lending a frame of 1 GB", statistics.median(lent), "ms", "a deep copy", statistics.median(copied)
        ).ratio(most=5)
        yield Row("The memory that this adds", max(grown), "MB", "the frame", 1040).ratio(most=1.02)


def keeping():
    namespace = {"df": (frame := eval(NUMBERS, {"np": np, "pd": pd}))}

    def keep(_=None):
        return Backup(namespace, "df[0] = df[0].clip(upper=0.5)", 2 * 10**9)

    kept, copied = race(5, lambda _: milliseconds(keep), lambda _: milliseconds(frame.copy))
    yield Row("Keeping it for Undo", kept, "ms", "a deep copy", copied).limit(most=10)
    gc.collect()
    tracemalloc.start()
    backup = keep()
    yield Row("The memory that this adds", tracemalloc.get_traced_memory()[0] / 1e6, "MB").limit(most=1)
    tracemalloc.stop()
    began = time.perf_counter()
    assert not backup.changed_states()
    yield Row("Finding that a step has not changed it", 1e3 * (time.perf_counter() - began), "ms")


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(row for rows in (in_a_kernel(rig), keeping()) for row in rows))
