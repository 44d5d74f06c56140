"""The place of one prompt in its conversation: what stands before it, and where its turn goes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from agentcell.agents.run.thread_writer import ExpectedHead
from agentcell.driver import Event, Notice
from agentcell.notebook.replay.recordings import FoundRecording
from agentcell.threads.store import ThreadStore, Turn

FOLLOWED_TURNS = 20
UNFINISHED_TURNS = 3


@dataclass(frozen=True)
class UnfinishedTurn:
    """A turn that failed or was stopped, with the names of the variables that it shared unreviewed."""

    turn: Turn
    shared: list[str]


@dataclass(frozen=True)
class Slot:
    """The slot in a store for a new turn.

    Attributes:
        store: Where the thread is.
        thread: Its name.
        expected: The turn to follow, and the head as it was last seen.
        follows: The origins of the latest turns before it, newest first.
        unfinished: The turns that it must be told of, since no conversation has them.
        failed: Called if it fails or is stopped.
        committed: Called on a worker thread, once it is stored.
        context: A hash of the turns above it, if the page is known.
        metadata: What the store keeps with it, and no notebook does.
    """

    store: ThreadStore
    thread: str
    expected: ExpectedHead
    follows: list[str]
    unfinished: list[UnfinishedTurn]
    failed: Callable[[UnfinishedTurn], object]
    committed: Callable[[Turn], object]
    context: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)


class Place(Protocol):
    """The place of one call of the magic, or of one prompt of a chat."""

    @property
    def thread(self) -> str:
        """The name in the store of the thread that its turn goes to."""

    @property
    def is_repeat(self) -> bool:
        """Whether the person has run this one cell again, and so wants a new answer."""

    def find(self) -> FoundRecording | None:
        """Find its recording. Raises `DifferenceError` if the open notebook's cannot be read."""

    def keep(self, found: FoundRecording, replayed: Sequence[Event]) -> None:
        """Make a recording that has replayed a part of the conversation."""

    def predecessor(self) -> Turn | None:
        """The turn whose agent goes on."""

    def slot(self) -> Slot:
        """Where a new turn goes."""

    def notices(self) -> Iterator[Notice]:
        """What the person must know about the conversation that a new turn continues."""

    def told(self) -> Iterator[str]:
        """What the agent must know about it."""
