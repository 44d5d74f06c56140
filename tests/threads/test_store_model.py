"""Random histories of several writers, checked against a few dicts. The profile in conftest seeds them."""

from dataclasses import replace

import pytest
import sqlalchemy as sa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from agentcell import SQLStore, ThreadBusyError, UsageError
from stored import files, new_turn, sql
from support import cases

names = st.sampled_from("abc")
picks = st.integers(0, 1000)
edits = st.dictionaries(st.sampled_from("xy"), st.tuples(st.integers(0, 12), st.binary(max_size=6)))


def pick(items, number):
    return list(items)[number % len(items)]


class Writers(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.url, self.store = url, SQLStore(url, lease_seconds=600)
        self.store.threads()
        self.heads, self.turns, self.checkpoints, self.asked_in = {}, {}, {}, {}
        self.issued, self.holding, self.lapsed = [], {}, set()

    def is_busy(self, name):
        return name in self.holding and self.holding[name] not in self.lapsed

    def holds(self, lease):
        return self.holding.get(lease.thread) == lease

    def line(self, id):
        return [*self.line(self.turns[id].parent), self.turns[id]] if id else []

    def add(self, name, lease, changes):
        """With `changes`, each file keeps some of its parent's bytes and gains others."""
        turn = new_turn(name, self.heads.get(name), error="Failed" if changes is None else "")
        before = self.checkpoints[turn.parent].files if turn.parent else {}
        contents = {
            path: before.get(path, b"")[:keep] + more for path, (keep, more) in (changes or {}).items()
        }
        checkpoint = None if changes is None else files(**contents)
        self.store.commit(turn, checkpoint, lease)
        self.turns[turn.id], self.asked_in[turn.id] = turn, name
        self.heads[name] = turn.id if lease else turn.parent
        if checkpoint:
            self.checkpoints[turn.id] = checkpoint
        if lease:
            del self.holding[name]

    @rule(name=names, changes=st.none() | edits)
    def acquire_and_maybe_commit(self, name, changes):
        if self.is_busy(name):
            with pytest.raises(ThreadBusyError):
                self.store.acquire(name)
            return
        self.holding[name] = self.store.acquire(name)
        self.issued.append(self.holding[name])
        if changes is not None:
            self.add(name, self.holding[name], changes)

    @precondition(lambda self: self.issued)
    @rule(number=picks, changes=edits)
    def commit(self, number, changes):
        if self.holds(lease := pick(self.issued[-3:], number)):
            self.add(lease.thread, lease, changes)
        else:
            with pytest.raises(ThreadBusyError):
                self.add(lease.thread, lease, changes)

    @rule(name=names, changes=st.none() | edits)
    def aside_or_failure(self, name, changes):
        self.add(name, None, changes)

    @precondition(lambda self: self.issued)
    @rule(number=picks, lapse=st.booleans())
    def renew_or_lapse(self, number, lapse):
        if self.holds(lease := pick(self.issued[-3:], number)):
            self.store.renew(replace(lease, seconds=-1 if lapse else 600))
            (self.lapsed.add if lapse else self.lapsed.discard)(lease)
        else:
            with pytest.raises(ThreadBusyError):
                self.store.renew(lease)

    @precondition(lambda self: self.issued)
    @rule(number=picks)
    def release(self, number):
        self.store.release(lease := pick(self.issued[-3:], number))
        if self.holds(lease):
            del self.holding[lease.thread]

    @rule(name=names, number=picks, move=st.booleans())
    def fork_or_rewind(self, name, number, move):
        id = pick([None, *self.checkpoints], number)
        taken = self.heads.get(name) and not move
        if taken or self.is_busy(name):
            with pytest.raises(UsageError if taken else ThreadBusyError):
                self.store.name(name, id, replace=move)
            return
        self.store.name(name, id, replace=move)
        self.heads[name] = id
        self.holding.pop(name, None)

    @rule(name=names)
    def forget(self, name):
        if self.is_busy(name):
            with pytest.raises(ThreadBusyError):
                self.store.forget(name)
            return
        assert self.store.forget(name) == (name in self.heads)
        self.heads.pop(name, None)
        self.holding.pop(name, None)
        self.asked_in = {id: thread for id, thread in self.asked_in.items() if thread != name}
        self.turns = {
            turn.id: turn for id in [*self.asked_in, *self.heads.values()] for turn in self.line(id)
        }
        self.checkpoints = {id: each for id, each in self.checkpoints.items() if id in self.turns}

    @invariant()
    def names_agree(self):
        assert {info.name: info.head for info in self.store.threads()} == self.heads

    def teardown(self):
        """Stored turns never change, so one look at the end finds any harm that was done to them."""
        assert {id for (id,) in sql(self.url, "SELECT id FROM agentcell_turns")} == self.turns.keys()
        for id, checkpoint in self.checkpoints.items():
            assert (self.store.lineage(id), self.store.checkpoint(id)) == (self.line(id), checkpoint)
        for name in "abc":
            asked = [self.turns[id] for id, thread in self.asked_in.items() if thread == name]
            assert self.store.turns(name) == asked


@pytest.fixture
def lasting_connections(monkeypatch):
    """PostgreSQL starts a process for each connection, which would take most of this test's time."""
    create, engines = sa.create_engine, []

    def pooled(url, **options):
        if not str(url).startswith("postgresql"):
            return create(url, **options)
        for earlier in engines[:-2]:  # Those of past histories, or the server would run out of connections.
            earlier.dispose()
        engines.append(create(url, **options | {"poolclass": sa.QueuePool}))
        return engines[-1]

    monkeypatch.setattr(sa, "create_engine", pooled)
    yield
    for engine in engines:
        engine.dispose()


@pytest.mark.parametrize("new_url", ["sqlite", "postgres"], indirect=True)
@pytest.mark.usefixtures("lasting_connections")
def test_the_store_behaves_like_its_model(new_url):
    limits = settings(max_examples=cases(25), stateful_step_count=40)
    run_state_machine_as_test(lambda: Writers(new_url()), settings=limits)
