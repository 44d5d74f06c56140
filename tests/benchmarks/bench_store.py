"""The store's two scale targets, on 200 turns of a real CLI. Exits with 1 on a miss.

Usage: bench_store.py [PROVIDER...]
"""

import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from measure import Row, milliseconds, race, report
from rig import PROVIDERS, find_clis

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


def commit_again(store, turn):
    """A contender whose figure is the time to commit that turn."""
    checkpoint = store.checkpoint(turn.id)

    def commit(number):
        again = replace(turn, id=f"{turn.id}-{number}")
        return milliseconds(store.commit, again, checkpoint, store.acquire(turn.thread))

    return commit


def rows(provider):
    with tempfile.TemporaryDirectory() as folder:
        path, workspace = Path(folder, "threads.db"), Path(folder, "work")
        workspace.mkdir()
        turns = converse(provider, store := SQLStore(path), workspace)
        size, transcript = path.stat().st_size, sum(map(len, store.checkpoint(turns[-1].id).files.values()))
        late, early = race(ROUNDS, commit_again(store, turns[-1]), commit_again(store, turns[EARLY - 1]))
    for row in (
        Row(f"Store after {TURNS} turns, {provider}", size / 1e3, "kB", "its transcript", transcript / 1e3),
        Row(f"Commit of turn {TURNS}, {provider}", late, "ms", f"turn {EARLY}", early),
    ):
        yield row.ratio(most=TARGET)


if __name__ == "__main__":
    find_clis()
    sys.exit(report(row for provider in sys.argv[1:] or PROVIDERS for row in rows(provider)))
