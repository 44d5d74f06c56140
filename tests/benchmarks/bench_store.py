"""The store's two scale targets, on 200 turns of a real CLI. Exits with 1 on a miss.

Usage: bench_store.py [PROVIDER...]
"""

import random
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from agentcell import Agent, SQLStore
from agentcell.testing import ScriptedModel

TURNS, EARLY = 200, 20
ROUNDS = 60
TARGET = 2.0


def converse(provider, store, workspace):
    """Each turn is 30 words and an answer of 150, at random so that they compress worse than prose."""
    chance = random.Random(0)

    def words(count):
        letters = "abcdefghijklmnopqrstuvwxyz"
        return " ".join("".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(count))

    with ScriptedModel() as model, Agent(model.driver(provider), store=store, workspace=workspace) as agent:
        for _ in range(TURNS):
            model.script(words(150))
            model.requests.clear()
            agent.thread("main").run(words(30))
        return agent.thread("main").turns


def race(store, *turns):
    """Give each turn's median milliseconds a commit. They alternate, so a busy machine slows both alike."""
    times = {turn.id: [] for turn in turns}
    checkpoints = {turn.id: store.checkpoint(turn.id) for turn in turns}
    for number in range(ROUNDS):
        for turn in turns[:: 1 if number % 2 else -1]:
            again, lease = replace(turn, id=f"{turn.id}-{number}"), store.acquire(turn.thread)
            started = time.perf_counter()
            store.commit(again, checkpoints[turn.id], lease)
            times[turn.id].append((time.perf_counter() - started) * 1e3)
    return [statistics.median(samples) for samples in times.values()]


def measure(provider):
    with tempfile.TemporaryDirectory() as folder:
        path, workspace = Path(folder, "threads.db"), Path(folder, "work")
        workspace.mkdir()
        turns = converse(provider, store := SQLStore(path), workspace)
        transcript = sum(map(len, store.checkpoint(turns[-1].id).files.values()))
        return [
            (f"{provider}: store against transcript, kB", path.stat().st_size / 1e3, transcript / 1e3),
            (f"{provider}: commit {TURNS} against {EARLY}, ms", *race(store, turns[-1], turns[EARLY - 1])),
        ]


def main(providers):
    rows = [row for provider in providers for row in measure(provider)]
    print(f"{'':40}{'ours':>9}{'peer':>9}{'ratio':>8}{'target':>8}")
    for label, ours, peer in rows:
        verdict = "ok" if ours <= peer * TARGET else "MISS"
        print(f"{label:40}{ours:9.1f}{peer:9.1f}{ours / peer:8.2f}{TARGET:8.2f}  {verdict}")
    return any(ours > peer * TARGET for _, ours, peer in rows)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["claude"]))
