"""What bubblewrap and the gateway add to a turn of the real Claude Code CLI. Exits with 1 on a miss."""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from agentcell import Agent, SQLStore
from agentcell.testing import ScriptedModel

COLD_ROUNDS = 20
WARM_ROUNDS = 60
BOUNDARIES = ("bubblewrap", "host")


def race(rounds, *contenders):
    """Give each one's median milliseconds. They take turns, so that a busy machine slows all alike."""
    times = {contender: [] for contender in contenders}
    for number in range(rounds):
        for turn in contenders[:: 1 if number % 2 else -1]:
            started = time.perf_counter()
            turn(number)
            times[turn].append((time.perf_counter() - started) * 1e3)
    return [statistics.median(samples) for samples in times.values()]


def main():
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (workspace := folder / "work").mkdir()
        options = {"workspace": workspace, "store": SQLStore(folder / "threads.db")}
        agents = {
            name: stack.enter_context(Agent(model.driver("claude"), boundary=name, **options))
            for name in BOUNDARIES
        }

        def cold(name):
            """A new thread, so a new process."""
            return lambda number: agents[name].thread(f"{name} {number}").run("Hello")

        def warm(name):
            return lambda _: agents[name].thread(name).run("Hello")

        assert [warm(name)(0).boundary for name in BOUNDARIES] == list(BOUNDARIES)
        ours, peer = race(WARM_ROUNDS, *map(warm, BOUNDARIES))
        rows = [("warm turn", ours, peer, 10)]
        ours, peer = race(COLD_ROUNDS, *map(cold, BOUNDARIES))
        rows.append(("cold first turn", ours, peer, peer * 0.25))

    print(f"{'ms':18}{'bubblewrap':>11}{'host':>9}{'added':>9}{'target':>9}")
    for label, ours, peer, target in rows:
        verdict = "ok" if ours - peer <= target else "MISS"
        print(f"{label:18}{ours:11.1f}{peer:9.1f}{ours - peer:9.1f}{target:9.1f}  {verdict}")
    return any(ours - peer > target for _, ours, peer, target in rows)


if __name__ == "__main__":
    sys.exit(main())
