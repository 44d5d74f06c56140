"""Loading, and a prompt with no step, beside `%cc` and `%%ai`. Exits with 1 on a miss."""

import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from measure import Row, milliseconds, report, take_turns
from rig import ANSWER, CC_PAUSE_SECONDS, LAST, peer_python, peer_settings, rigged

ROUNDS = 3
FOLLOW_UPS = 3
ENDED_CHILDREN = "__import__('resource').getrusage(-1).ru_minflt"


class Magic(NamedTuple):
    python: Path
    extension: str
    line: str


class Session(NamedTuple):
    load: float
    mebibytes: float
    processes: int
    follow_up: float


MAGICS = {
    "agentcell": Magic(Path(sys.executable), "agentcell", "%%agent"),
    "`%cc`": Magic(peer_python("cc"), "cc_jupyter", "%%cc"),
    "`%%ai`": Magic(peer_python("ai"), "jupyter_ai_magic_commands", "%%ai openai/gpt-4o"),
}


def session(rig, magic, _number, follow_ups=FOLLOW_UPS):
    """A new kernel, from `%load_ext` to its last answer."""

    def answer(prompt):
        cell = kernel.run(f"{magic.line}\n{prompt}")
        assert LAST in f"{cell.stdout}{cell.outputs}", cell.text

    def ask(prompt):
        time.sleep(CC_PAUSE_SECONDS)
        rig.model.script(ANSWER)
        return milliseconds(answer, prompt)

    settings = {} if magic.extension == "agentcell" else peer_settings(rig.model.url)
    with rig.kernel(python=magic.python, HOME=str(rig.workspace()), **settings) as kernel:
        process, ended = psutil.Process(kernel.pid), kernel.value(ENDED_CHILDREN)
        size = process.memory_info().rss
        load = milliseconds(kernel.run, f"%load_ext {magic.extension}")
        mebibytes = (process.memory_info().rss - size) / 2**20
        processes = len(process.children()) + (kernel.value(ENDED_CHILDREN) != ended)
        ask("Say hello")
        later = statistics.median(ask(f"Say more, {number}") for number in range(follow_ups))
    return Session(load, mebibytes, processes, later)


def rows(rig):
    sessions = [partial(session, rig, magic) for magic in MAGICS.values()]
    for each in sessions:  # Fills the caches of byte code and of the disk.
        each(0, follow_ups=1)
    samples = dict(zip(MAGICS, take_turns(ROUNDS, *sessions), strict=True))
    ours = samples.pop("agentcell")

    def beside_peers(measure, field, unit="ms"):
        """The row beside the better peer, and the one beside the other."""
        mine, *theirs = (
            statistics.median(getattr(each, field) for each in own) for own in (ours, *samples.values())
        )
        better, worse = sorted(zip(theirs, samples, strict=True))
        return Row(measure, mine, unit, *better[::-1]), Row("The same", mine, unit, *worse[::-1])

    better, worse = beside_peers("`%load_ext`", "load")
    yield from (better.faster(least=20), worse)
    better, worse = beside_peers("Memory that `%load_ext` adds", "mebibytes", "MiB")
    yield from (better.limit(most=10), worse)
    yield Row("Processes that `%load_ext` starts", max(each.processes for each in ours), "").limit(most=0)
    yield from beside_peers("A follow-up with no step", "follow_up")


if __name__ == "__main__":
    with rigged() as rig:
        sys.exit(report(rows(rig)))
