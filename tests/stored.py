"""Puts turns into a store with no provider, and damages a store's rows."""

import itertools
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from agentcell import RunFinished, RunStarted, TextDelta, Turn
from agentcell.driver import Checkpoint

_numbers = itertools.count()


def new_turn(thread="main", parent=None, prompt="Hello", answer="Hi.", **fields):
    number = next(_numbers)
    id = f"{number:016x}"
    defaults = {
        "id": id,
        "created": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number),
        "provider": "fake",
        "model": None,
        "fingerprint": "print",
        "events": (RunStarted(id, prompt, "fake"), TextDelta(answer), RunFinished(0.5)),
    }
    return Turn(thread=thread, parent=parent, prompt=prompt, **defaults | fields)


def files(**contents):
    return Checkpoint("codec", 1, contents, {"session": "one"})


def append(store, thread="main", checkpoint=None, **fields):
    """Add a clean turn at the end of a thread, as a run does."""
    lease = store.acquire(thread)
    turn = new_turn(thread, store.head(thread), **fields)
    store.commit(turn, checkpoint or files(), lease)
    return turn


def sql(url, statement, **parameters):
    """Run a statement behind the store's back, and return its rows."""
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.begin() as connection:
        result = connection.execute(sa.text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else []
