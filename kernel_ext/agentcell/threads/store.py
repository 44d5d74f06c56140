"""The protocol of a thread store. Turns form a tree, and a thread is a name for one turn."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from agentcell.driver import Checkpoint, Event

NOTE_PREFIX = "note-"
"""How the key of a stored answer begins if it is a fact about a batch, and no row's answer."""


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One prompt and all that came of it. A stored turn never changes."""

    id: str
    parent: str | None
    thread: str
    """The thread in which it was asked, by its name at the time. A fork or a rename leaves this as it is."""
    created: datetime
    prompt: str
    provider: str
    model: str | None
    """The model that was asked for, if any."""
    fingerprint: str = field(repr=False)
    """Its conversation can be resumed only by a run with the same fingerprint."""
    error: str = ""
    events: tuple[Event, ...] = field(repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    tag: str = field(default="", repr=False)
    """What it can be looked up by, across threads. A notebook finds its recordings this way."""


@dataclass(frozen=True)
class ThreadInfo:
    """One entry in the list of threads. `head` is `None` until it has a clean turn."""

    name: str
    head: str | None
    updated: datetime


@dataclass(frozen=True)
class Lease:
    """The right to move one thread. It lapses after `seconds` unless it is renewed."""

    thread: str
    token: str = field(repr=False)
    seconds: float
    head: str | None
    """The turn that the thread names. Nobody else can move it while the lease holds."""


class ThreadStore(Protocol):
    """A store of threads, their turns and the answers of batches.

    Its methods block, may be called from any thread, are atomic, and raise `StoreError`.
    """

    def threads(self) -> Sequence[ThreadInfo]:
        """Return every thread, most recently used first."""

    def head(self, thread: str) -> str | None:
        """Return the id of the turn that the thread names."""

    def turn(self, id: str) -> Turn:
        """Return the turn that has this id."""

    def lineage(self, id: str) -> Sequence[Turn]:
        """Return a turn and its ancestors, oldest first."""

    def descendants(self, id: str) -> Sequence[Turn]:
        """Return a turn and all that follow from it, in any thread, oldest first.

        Empty if there is no such turn.
        """

    def turns(self, thread: str) -> Sequence[Turn]:
        """Return all turns that were asked in a thread, oldest first.

        Failed turns, asides and left branches are included.
        """

    def tagged(self, tag: str) -> Sequence[Turn]:
        """Return the turns of any thread that have this tag, oldest first."""

    def checkpoint(self, id: str) -> Checkpoint:
        """Return the provider's conversation after a turn.

        Raises `ResumeError` if it is missing or damaged.
        """

    def acquire(self, thread: str) -> Lease:
        """Become the thread's one writer. Raises `ThreadBusyError` while another one lives."""

    def renew(self, lease: Lease) -> None:
        """Extend a lease. Raises `ThreadBusyError` if another writer has taken over."""

    def release(self, lease: Lease) -> None:
        """Give a lease back. One that was already lost is ignored."""

    def commit(self, turn: Turn, checkpoint: Checkpoint | None, lease: Lease | None) -> None:
        """Add a turn. With a lease, also move its thread there and give the lease back.

        Raises:
            ThreadBusyError: Another writer has taken over. Nothing was written.
        """

    def name(self, thread: str, id: str | None, *, replace: bool = False) -> None:
        """Point a name at a turn. Raises `UsageError` if the name is taken, unless `replace` is set."""

    def rename(self, thread: str, name: str) -> None:
        """Give a thread, with all that was asked in it, another name.

        Raises:
            UsageError: The name is taken.
            ThreadBusyError: A run is writing under either name.
        """

    def forget(self, thread: str) -> bool:
        """Erase a thread and the turns that no other thread needs. Returns whether it existed."""

    def answers(self, keys: Collection[str]) -> Mapping[str, str]:
        """Return the answers that `Agent.map` has stored under any of these keys.

        There are a few hundred keys at most.
        """

    def keep_answers(self, given: Mapping[str, str]) -> None:
        """Store answers by key, in place of any that are there."""
