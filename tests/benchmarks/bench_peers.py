"""Loading, and the wait for first text, beside `%cc` and `%%ai`. Exits with 1 on a miss."""

import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from measure import Row, milliseconds, report, take_turns
from rig import KEY, ONE_SECOND, rigged, to_first_text

ROUNDS = 3
FOLLOW_UPS = 3
PAUSE_SECONDS = 0.25  # Off the clock. `%cc` takes cells that come faster for Run All, and skips them.
ENDED_CHILDREN = "__import__('resource').getrusage(-1).ru_minflt"


class Magic(NamedTuple):
    python: Path
    extension: str
    line: str


class Session(NamedTuple):
    load: float
    mebibytes: float
    processes: int
    first: float
    follow_up: float


MAGICS = {
    "agentcell": Magic(Path(sys.executable), "agentcell", "%%agent"),
    "`%cc`": Magic(Path(sys.prefix, "peer-cc/bin/python"), "cc_jupyter", "%%cc"),
    "`%%ai`": Magic(
        Path(sys.prefix, "peer-ai/bin/python"), "jupyter_ai_magic_commands", "%%ai openai/gpt-4o"
    ),
}


def peer_settings(url):
    """The same model, and no attempt to reach anything else."""
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENAI_API_BASE": f"{url}/v1",
        "OPENAI_API_KEY": KEY,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }


def session(rig, magic, _number, follow_ups=FOLLOW_UPS):
    """A new kernel, from `%load_ext` to its last answer."""

    def ask(prompt):
        time.sleep(PAUSE_SECONDS)
        rig.model.script(ONE_SECOND)
        return to_first_text(kernel, f"{magic.line}\n{prompt}")

    settings = {} if magic.extension == "agentcell" else peer_settings(rig.model.url)
    with rig.kernel(python=magic.python, HOME=str(rig.workspace()), **settings) as kernel:
        process, ended = psutil.Process(kernel.pid), kernel.value(ENDED_CHILDREN)
        size = process.memory_info().rss
        load = milliseconds(kernel.run, f"%load_ext {magic.extension}")
        mebibytes = (process.memory_info().rss - size) / 2**20
        processes = len(process.children()) + (kernel.value(ENDED_CHILDREN) != ended)
        first = load + ask("Say hello")
        later = statistics.median(ask(f"Say more, {number}") for number in range(follow_ups))
    return Session(load, mebibytes, processes, first, later)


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
    better, worse = beside_peers("Load and first prompt, to first text", "first")
    yield from (better.ratio(most=0.6), worse)
    better, worse = beside_peers("Follow-up prompt, to first text", "follow_up")
    yield from (better.faster(least=10), worse)


if __name__ == "__main__":
    if not all(magic.python.exists() for magic in MAGICS.values()):
        sys.exit("The peers are not installed. Run `make peers`.")
    with rigged() as rig:
        sys.exit(report(rows(rig)))
