"""The speed targets of `Agent.map`, each beside its peer in the same run. Exits with 1 on a miss.

Usage: bench_map.py [scale] [full-scale] [PROVIDER...]. With no arguments it leaves out only full-scale,
which alone takes several minutes.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
from bare import prepared
from measure import Row, race, report
from rig import find_clis

from agentcell import Agent, SQLStore
from agentcell.testing import ScriptedModel
from agentcell.workcell.launch.command import find_executable
from fake_rows import answering

CONCURRENCY = 8
ROUNDS = 3
ROWS = {"claude": 48, "codex": 48, "copilot": 16, "gemini": 16}  # The last two take seconds to start.
ANSWER = "A scripted answer."
ONE_SHOT = {
    "claude": ["--tools=", "--print"],
    "codex": ["exec", "--skip-git-repo-check"],
    "copilot": ["--no-auto-update", "--silent", "--prompt"],
    "gemini": ["--prompt"],
}
SCALES = {"scale": 20_000, "full-scale": 100_000}


def bare_script(driver):
    """The CLI once a row, with the same settings, in one home that is there before the clock starts."""

    def ask(row):
        command = [find_executable(driver), *ONE_SHOT[driver.spec.name], f"Classify {row}."]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, **options)

    with prepared(driver, own_tools=False) as (setup, _, options), ThreadPoolExecutor(CONCURRENCY) as pool:
        options["env"]["CODEX_API_KEY"] = setup.credential.value
        return rows_a_second(ROWS[driver.spec.name], lambda rows: pool.map(ask, rows))


def rows_a_second(count, answer):
    list(answer([-1]))  # Some CLIs unpack themselves on their first start.
    started = time.perf_counter()
    assert [text.strip() for text in answer(range(count))] == [ANSWER] * count
    return count / (time.perf_counter() - started)


def throughput(provider, store):
    def with_agentcell(_number):
        with Agent(driver, store=store, boundary="host") as agent:
            ask = partial(agent.map, "Classify.", concurrency=CONCURRENCY, reuse=False)
            return rows_a_second(count, lambda rows: ask(rows).values)

    count = ROWS[provider]
    with ScriptedModel(*[ANSWER] * 4 * ROUNDS * count) as model:
        driver = model.driver(provider)
        ours, peer = race(ROUNDS, with_agentcell, lambda _: bare_script(driver))
    yield Row(f"{count} rows, {driver.spec.title}", ours, "rows/s", "a bare script", peer).ratio(least=0.9)


def scale(folder, large):
    def run(count):
        """Seconds, and the process's largest size in megabytes without the list of answers."""
        process, peak = psutil.Process(), 0

        def watch(_):
            nonlocal peak
            peak = max(peak, process.memory_info().rss)

        store = SQLStore(Path(tempfile.mkdtemp(dir=folder), "store.db"))
        with Agent(answering(lambda row: row % 2), store=store, boundary="host") as agent:
            started = time.perf_counter()
            answers = agent.map(
                "Odd?", rows, output=int, limit=count, concurrency=CONCURRENCY, progress=watch
            )
            seconds = time.perf_counter() - started
        assert all(value == row % 2 for row, value in zip(range(count), answers.values, strict=True))
        return seconds, (peak - sys.getsizeof(answers.values)) / 1e6

    small, rows = large // 10, list(range(large))
    run(100)
    (before, little), (long, much), (after, _) = run(small), run(large), run(small)
    short = (before + after) / 2  # The machine's speed drifts. The process does not shrink again.
    yield Row(f"Time for {large:,} rows", long, "s", f"for {small:,}", short).ratio(most=12)
    yield Row("Memory beyond their results", much, "MB", f"for {small:,}", little).ratio(most=1.1)


def table(names):
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            store = SQLStore(Path(folder, f"{name}.db"))
            yield from scale(Path(folder), SCALES[name]) if name in SCALES else throughput(name, store)


if __name__ == "__main__":
    find_clis()
    sys.exit(report(table(sys.argv[1:] or [*ONE_SHOT, "scale"])))
