"""What bubblewrap and the gateway add to a turn of the real Claude Code CLI. Exits with 1 on a miss."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measure import Row, race, report, timed

from agentcell import Agent, SQLStore
from agentcell.testing import ScriptedModel

COLD_ROUNDS = 15
WARM_ROUNDS = 60
BOUNDARIES = ("bubblewrap", "host")


def rows():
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
            return timed(lambda number: agents[name].thread(f"{name} {number}").run("Hello"))

        def warm(name):
            return timed(lambda _: agents[name].thread(name).run("Hello"))

        assert [agents[name].thread(name).run("Hello").boundary for name in BOUNDARIES] == list(BOUNDARIES)
        ours, host = race(WARM_ROUNDS, *map(warm, BOUNDARIES))
        yield Row("Warm turn under bubblewrap", ours, "ms", "on the host", host).adds(most=10)
        ours, host = race(COLD_ROUNDS, *map(cold, BOUNDARIES))
        yield Row("Cold first turn under bubblewrap", ours, "ms", "on the host", host).ratio(most=1.25)


if __name__ == "__main__":
    sys.exit(report(rows()))
