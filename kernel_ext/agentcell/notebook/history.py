"""One kernel's place in one thread, kept in step with the store."""

from dataclasses import replace

from agentcell.notebook.cursor import Mark, Place
from agentcell.notebook.kernel import CellRef
from agentcell.notebook.recordings import origin_of
from agentcell.threads.store import ThreadStore, Turn


class History:
    """Reads a thread once, and again only when someone else has moved it.

    Args:
        store: Where the thread is.
        thread: Its name.
        shared: Whether others are meant to add to it. If so, this kernel follows them; if not, it forks.
    """

    def __init__(self, store: ThreadStore, thread: str, *, shared: bool) -> None:
        self.store = store
        self.thread = thread
        self.shared = shared
        self.played: set[str] = set()
        """The origins that this kernel has replayed."""
        self.has_moved = False
        """Whether this kernel has added to the conversation."""
        self._marks: dict[str, Mark] = {}
        self.place = Place(self._marks)
        self._loaded = False

    def refresh(self, tag: str | None) -> Place:
        """Catch up with the store. With a tag, also learn of the workspace's recordings that have it."""
        head = self.store.head(self.thread)
        forgotten = head is None and self.place.head is not None
        if (
            not self._loaded
            or forgotten
            or (head != self.place.head and (self.shared or not self.place.cursor))
        ):
            self._load(head)
        for turn in self.store.tagged(tag) if tag else ():
            self._learn(turn, own=False)
        return self.place

    def knows(self, cell: CellRef, tag: str) -> bool:
        """Whether this cell has asked here before, or nothing has been asked here at all."""
        asked = [self._marks[turn.id] for turn in self.store.turns(self.thread) if turn.id in self._marks]
        return not asked or any(mark.key == tag or (cell.id and mark.cell == cell) for mark in asked)

    def asked(self, turn: Turn, *, aside: bool) -> None:
        """Note a turn that this kernel has added, in this thread or in the fork that it was given."""
        self._learn(turn, own=True)
        self.thread = turn.thread
        self.place = replace(self.place, asked=self.place.asked | {turn.id})
        if not aside:
            self.has_moved = True
            self.place = replace(self.place, cursor=turn.id, head=turn.id)

    def replayed(self, turn: Turn, *, aside: bool) -> None:
        self._learn(turn, own=True)
        cursor = self.place.cursor if aside else turn.id
        self.place = replace(self.place, replayed=self.place.replayed | {turn.id}, cursor=cursor)

    def _load(self, head: str | None) -> None:
        self._marks.clear()
        for turn in [*self.store.turns(self.thread), *([self.store.turn(head)] if head else ())]:
            self._learn(turn, own=True)
        # A kernel that has a cursor goes on after whatever the other writer added.
        self.place = replace(self.place, head=head, cursor=self.place.cursor and head)
        self._loaded = True

    def _learn(self, turn: Turn | None, *, own: bool) -> None:
        while turn and not turn.error and turn.id not in self._marks:
            origin = origin_of(turn)
            cell = origin.cell if origin else None
            self._marks[turn.id] = Mark(turn.id, turn.parent, turn.created.timestamp(), cell, turn.tag, own)
            turn = self.store.turn(turn.parent) if turn.parent and turn.parent not in self._marks else None
