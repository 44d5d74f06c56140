"""The speed targets of `Agent.map`, each beside its peer in the same run. Exits with 1 on a miss.

Usage: bench_map.py [scale] [PROVIDER...]. With no arguments it measures everything, in some ten minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from agentcell import Agent, SQLStore
from agentcell.driver import Setup
from agentcell.testing import Hold, ScriptedModel
from agentcell.workcell.credentials import find_access
from agentcell.workcell.home import Home
from agentcell.workcell.plan import find_executable

TESTS = Path(__file__).parent.parent
CONCURRENCY = 8
ROWS = 48
ANSWER = "A scripted answer."
ONE_SHOT = {
    "claude": ["--tools=", "--print"],
    "codex": ["exec", "--skip-git-repo-check"],
    "copilot": ["--no-auto-update", "--silent", "--prompt"],
    "gemini": ["--prompt"],
}
SMALL, LARGE = 10_000, 100_000


def bare_script(driver):
    """The CLI once a row, with the same settings, in one home that is there before the clock starts."""
    home, credential = Home(driver.spec.baseline), find_access(driver).credential
    launch = driver.launch(
        Setup(
            home=home.path,
            workspace=home.scratch,
            cache=home.temporary,
            credential=credential,
            base_url=driver.base_url,
            model=driver.model,
            instructions="",
            servers={},
            output_schema=None,
            resume=None,
            bare=True,
        )
    )
    home.write(launch.files)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home.path),
        "CODEX_API_KEY": credential.value,
        **launch.env,
    }

    def ask(row):
        command = [find_executable(driver), *ONE_SHOT[driver.spec.name], f"Classify {row}."]
        quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.check_output(command, cwd=launch.cwd or home.scratch, env=env, text=True, **quiet)

    try:
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            return rows_a_second(lambda rows: pool.map(ask, rows))
    finally:
        home.remove()


def rows_a_second(answer):
    list(answer([-1]))  # Some CLIs unpack themselves on their first start.
    started = time.perf_counter()
    assert [text.strip() for text in answer(range(ROWS))] == [ANSWER] * ROWS
    return ROWS / (time.perf_counter() - started)


def throughput(provider, store):
    with ScriptedModel(*[lambda _: [Hold(1), ANSWER]] * 4 * ROWS) as model:
        driver = model.driver(provider)
        with Agent(driver, store=store, boundary="host") as agent:
            ours = rows_a_second(lambda rows: agent.map("Classify.", rows, concurrency=CONCURRENCY).values)
        peer = bare_script(driver)
    return [(f"{provider}, rows/s against a bare script", ours, peer, ">= 0.9", ours >= peer * 0.9)]


def scale(folder):
    from fake_rows import answering

    def run(count):
        """Seconds, and the process's largest size in megabytes without the list of answers."""
        process, peak = psutil.Process(), 0

        def watch(_):
            nonlocal peak
            peak = max(peak, process.memory_info().rss)

        store = SQLStore(folder / f"{count}.db")
        with Agent(answering(lambda row: row % 2), store=store, boundary="host") as agent:
            started = time.perf_counter()
            answers = agent.map(
                "Odd?", rows, output=int, limit=count, concurrency=CONCURRENCY, progress=watch
            )
            seconds = time.perf_counter() - started
        assert all(value == row % 2 for row, value in zip(range(count), answers.values, strict=True))
        return seconds, (peak - sys.getsizeof(answers.values)) / 1e6

    rows = list(range(LARGE))
    run(100)
    (short, little), (long, much) = run(SMALL), run(LARGE)
    return [
        ("100,000 rows against 10,000, seconds", long, short, "<= 12", long <= short * 12),
        ("the same, MB beyond the results", much, little, "<= 1.1", much <= little * 1.1),
    ]


def main(names):
    sys.path.insert(0, str(TESTS))
    os.environ["PATH"] = os.pathsep.join([str(TESTS / "clis" / "node_modules" / ".bin"), os.environ["PATH"]])
    missed = False
    print(f"{'':42}{'ours':>8}{'peer':>8}{'ratio':>8}{'target':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            store = SQLStore(Path(folder, f"{name}.db"))
            for label, ours, peer, target, met in (
                scale(Path(folder)) if name == "scale" else throughput(name, store)
            ):
                verdict = "ok" if met else "MISS"
                print(f"{label:42}{ours:8.2f}{peer:8.2f}{ours / peer:8.2f}{target:>8}  {verdict}", flush=True)
                missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [*ONE_SHOT, "scale"]))
