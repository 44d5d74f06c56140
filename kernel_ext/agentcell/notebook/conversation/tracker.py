"""One kernel's place in one thread, kept in step with the store."""

import threading
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from agentcell.errors import ThreadBusyError
from agentcell.notebook.conversation.cursor import ThreadView, TurnRef
from agentcell.notebook.conversation.place import FOLLOWED_TURNS, UNFINISHED_TURNS, UnfinishedTurn
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.replay.recordings import origin_of
from agentcell.threads.store import ThreadStore, Turn


class ThreadTracker:
    """The tracker of one thread. It reads the thread once, and again when someone else has moved it.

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
        """The origins that this kernel has asked or replayed."""
        self.unfinished: deque[UnfinishedTurn] = deque(maxlen=UNFINISHED_TURNS)
        """The turns that this kernel has seen fail or stop since the last one that went well."""
        self._marks: dict[str, TurnRef] = {}
        self.place = ThreadView(self._marks)
        self._loaded = False
        self._lock = threading.Lock()  # A run in the background ends on a thread of its own.

    def refresh(self, tags: Collection[str] = ()) -> ThreadView:
        """Catch up with the store. Also learn of the workspace's recordings that have these tags."""
        with self._lock:
            head, seen = self.store.head(self.thread), self.place
            follows = self.shared or not seen.cursor or head is None  # The last: it was forgotten.
            if not self._loaded or (head != seen.head and follows):
                self._load(head)
            for turn in (turn for tag in tags for turn in self.store.tagged(tag)):
                self._learn(turn, own=False)
            return replace(self.place, marks=dict(self._marks))

    def turn(self, id: str | None) -> Turn | None:
        return self.store.turn(id) if id else None

    def unfinished_before(self, parent: str | None) -> list[UnfinishedTurn]:
        """The unfinished turns that a turn after `parent` follows. At the thread's end, that is all."""
        return [each for each in self.unfinished if parent in (each.turn.parent, self.place.last)]

    def predecessor(self, parent: str | None, cell: CellRef) -> Turn | None:
        """The turn whose agent goes on after `parent`, be it unfinished. A cell's own attempt is none."""
        for turn in (each.turn for each in reversed(self.unfinished_before(parent))):
            if not (cell.id and (origin := origin_of(turn)) and origin.cell == cell):
                return turn
        return self.turn(parent)

    def knows(self, cell: CellRef, tags: Collection[str]) -> bool:
        """Whether this cell has asked here before, or nothing has been asked here at all."""
        asked = [self._marks[turn.id] for turn in self.store.turns(self.thread) if turn.id in self._marks]
        return not asked or any(mark.key in tags or (cell.id and mark.cell == cell) for mark in asked)

    def origins(self, id: str | None) -> list[str]:
        """The origins of a turn and of the latest ones before it."""
        with self._lock:
            self._learn(self.store.turn(id) if id and id not in self._marks else None, own=True)
            return [mark.origin for mark in islice(self.place.lineage(id), FOLLOWED_TURNS)]

    def asked(self, turn: Turn, *, aside: bool) -> None:
        """Note a turn that this kernel has added, in this thread or in the fork that it was given."""
        with self._lock:
            self._learn(turn, own=True)
            self.played.add(self._marks[turn.id].origin)
            self.place = replace(self.place, asked=self.place.asked | {turn.id})
            if not aside:
                self.thread = turn.thread
                self.unfinished.clear()
                self.place = replace(self.place, cursor=turn.id, head=turn.id)

    def replayed(self, turn: Turn, origin: str, *, aside: bool) -> None:
        with self._lock:
            self._learn(turn, own=True)
            self.played.add(origin)
            is_behind = any(mark.id == turn.id for mark in self.place.lineage(self.place.cursor))
            cursor = self.place.cursor if aside or is_behind else turn.id
            self.place = replace(self.place, replayed=self.place.replayed | {turn.id}, cursor=cursor)

    def advance_head(self) -> None:
        """Move the thread to the cursor, if that lies further along the same line."""
        with self._lock, suppress(ThreadBusyError):
            head, cursor = self.place.head, self.place.cursor
            if head != cursor and self.place.leads_to(head, cursor) and self.store.head(self.thread) == head:
                self.store.name(self.thread, cursor, replace=True)
                self.place = replace(self.place, head=cursor)

    def _load(self, head: str | None) -> None:
        self._marks.clear()
        for turn in [*self.store.turns(self.thread), *([self.store.turn(head)] if head else ())]:
            self._learn(turn, own=True)
        # A kernel that has a cursor goes on after whatever the other writer added.
        self.place = replace(self.place, head=head, cursor=self.place.cursor and head, found_at=head)
        self._loaded = True

    def _learn(self, turn: Turn | None, *, own: bool) -> None:
        while turn and not turn.error and turn.id not in self._marks:
            origin = origin_of(turn)
            cell, id = (origin.cell, origin.id) if origin else (None, turn.id)
            self._marks[turn.id] = TurnRef(
                turn.id, turn.parent, turn.created.timestamp(), cell, turn.tag, own, id
            )
            turn = self.store.turn(turn.parent) if turn.parent and turn.parent not in self._marks else None
