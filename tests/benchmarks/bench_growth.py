"""Ten times the deltas, tool calls and turns, and what 500 turns leave behind. Exits with 1 on a miss."""

import sys
import time
from functools import partial

import psutil
from bare import conversation
from measure import Row, milliseconds, race, report
from rig import rigged

from agentcell.testing import Call

DELTAS, CALLS, TURNS, TRACED_TURNS = 2_000, 10, 50, 10
ROUNDS = 3
MOST = 12
SETTLING_SECONDS = 0.5


def deltas(rig, kernel, count):
    rig.model.script("".join("word\n\n" if number % 80 == 79 else "word " for number in range(count)))
    assert kernel.run("%%agent --replay never\nWrite").text.count("word") == count


def calls(rig, kernel, count):
    rig.model.script(*[Call("run_python", {"code": "made += 1"})] * count, "Done.")
    kernel.run("made = 0")
    kernel.run("%%agent --replay never --approve all\nCount")
    assert kernel.value("made") == str(count)


def turns(rig, kernel, count):
    for number in range(count):
        rig.model.script("A short answer.")
        rig.model.requests.clear()
        assert "A short answer." in kernel.run(f"%%agent --replay never\nQuestion {number}").text


def afresh(rig, kernel):
    """Begin a new conversation off the clock: starting a CLI would pad the smaller figure."""
    rig.model.script(Call("run_python", {"code": "pass"}), "Ready.")
    kernel.run("%%agent --new --replay never --approve all\nGet ready")


def duration(rig, kernel, work, count, _round):
    afresh(rig, kernel)
    return milliseconds(work, rig, kernel, count)


def peak_kilobytes(rig, kernel, work, count):
    """The most that Python holds in the kernel during the work, of what it has allocated since its start."""
    afresh(rig, kernel)
    kernel.run("import tracemalloc\ntracemalloc.start()")
    work(rig, kernel, count)
    peak = int(kernel.value("tracemalloc.get_traced_memory()[1]"))
    kernel.run("tracemalloc.stop()")
    return peak / 1e3


def tenfold(measure, count, unit, small, large):
    return Row(measure.format(f"{count * 10:,}"), large, unit, f"for {count:,}", small).ratio(most=MOST)


def growth(rig, kernel):
    for work, count, noun in ((deltas, DELTAS, "deltas"), (calls, CALLS, "tool calls")):
        times = race(ROUNDS, *(partial(duration, rig, kernel, work, size) for size in (count, count * 10)))
        yield tenfold(f"Time for {{}} {noun}", count, "ms", *times)
    for work, count, noun in (
        (deltas, DELTAS, "deltas"),
        (calls, CALLS, "tool calls"),
        (turns, TRACED_TURNS, "turns"),
    ):
        peaks = (peak_kilobytes(rig, kernel, work, size) for size in (count, count * 10))
        yield tenfold(f"Memory for {{}} {noun}", count, "kB", *peaks)


def holdings(process):
    time.sleep(SETTLING_SECONDS)
    return {
        "Processes": len(process.children(recursive=True)),
        "Threads": process.num_threads(),
        "File descriptors": process.num_fds(),
    }


def stretch(rig, kernel):
    """Seconds for some turns: on the clock, and of the kernel's processor time."""
    process = psutil.Process(kernel.pid)
    before = sum(process.cpu_times()[:2])
    return milliseconds(turns, rig, kernel, TURNS) / 1e3, sum(process.cpu_times()[:2]) - before


def long_conversation(rig, kernel):
    """Each tenth of it is followed by a short one in a new kernel, since the machine's speed drifts."""
    process, long, short = psutil.Process(kernel.pid), [], []
    for tenth in range(10):
        long.append(stretch(rig, kernel))
        if tenth == 0:
            early = holdings(process)
        with rig.warm_kernel() as other:
            short.append(stretch(rig, other))
    late = holdings(process)
    for at, measure in enumerate(("Time for {} turns", "Of that, the kernel's processor time")):
        small, large = (sum(times[at] for times in each) for each in (short, long))
        yield tenfold(measure, TURNS, "s", small / 10, large)
    for name in early:
        yield Row(f"{name} after {TURNS * 10} turns", late[name], "", f"after {TURNS}", early[name]).adds(
            most=0
        )


def bare_conversation(rig):
    """The limit for turns: a CLI sends the whole conversation again with each."""

    def ask(number):
        rig.model.script("A short answer.")
        rig.model.requests.clear()
        assert "A short answer." in str(turn(f"Question {number}"))

    with conversation(rig.model.driver("claude")) as turn:
        seconds = [milliseconds(ask, number) / 1e3 for number in range(1 + TURNS * 10)][1:]
    small, large = sum(seconds[:TURNS]), sum(seconds)
    row = Row(f"{TURNS * 10} turns of the bare CLI", large, "s", f"for {TURNS}", small)
    return row.cells(f"{large / small:.1f} times")


def rows(rig):
    for part in (growth, long_conversation):
        with rig.warm_kernel() as kernel:
            yield from part(rig, kernel)
    yield bare_conversation(rig)


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(rows(rig)))
