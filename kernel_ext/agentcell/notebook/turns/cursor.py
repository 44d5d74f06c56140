"""The rules for where a cell's turn goes: rewind, replay or append. They are pure functions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from agentcell.notebook.kernel.info import CellRef


@dataclass(frozen=True)
class TurnRef:
    """A clean turn, as far as these rules care. One that no cell asked has no `cell` and no `key`."""

    id: str
    parent: str | None
    created: float
    cell: CellRef | None = None
    key: str = ""
    own: bool = True
    """Whether it belongs to this thread, and was not just found in the workspace."""
    origin: str = ""
    """What it shares with its copies in other stores and notebooks."""


@dataclass(frozen=True)
class ThreadView:
    """One kernel's view of one thread."""

    marks: Mapping[str, TurnRef] = field(default_factory=dict)
    head: str | None = None
    """The turn that the store's name pointed at when this kernel last looked."""
    cursor: str | None = None
    """The last turn that this kernel asked or replayed."""
    asked: frozenset[str] = frozenset()
    replayed: frozenset[str] = frozenset()

    @property
    def last(self) -> str | None:
        """The turn that a new one would follow."""
        return self.cursor or self.head

    def lineage(self, id: str | None) -> Iterator[TurnRef]:
        """A turn and its ancestors, newest first."""
        while id is not None and id in self.marks:
            yield self.marks[id]
            id = self.marks[id].parent


@dataclass(frozen=True)
class Move:
    """The decision for a cell: replay `recording` if it still holds, or else ask after `parent`."""

    parent: str | None
    recording: str | None = None
    set_aside: int | None = None
    """For a rewind: how many turns lie after the one that is asked again."""


def decide(
    place: ThreadView,
    cell: CellRef,
    key: str,
    *,
    replay: str = "auto",
    new: bool = False,
    aside: bool = False,
) -> Move:
    """Decide whether a cell rewinds, replays or appends, by the first rule that fits."""
    if cell.id and not aside and replay != "only":
        for later, mark in enumerate(place.lineage(place.cursor)):
            if mark.cell == cell:
                return Move(None if new else mark.parent, set_aside=later)
    recording = (
        None if replay == "never" else _recording(place, cell, key, anywhere=new, insist=replay == "only")
    )
    parent = place.last
    if place.cursor is None and (earlier := _earlier_turn(place, cell) or recording) and earlier.own:
        parent = earlier.parent
    return Move(None if new else parent, recording.id if recording else None)


def fork_point(source: ThreadView, earlier: TurnRef, *, rewinding: bool) -> str:
    """Where a cell that once forked after `earlier` forks now. The cells above may have been asked again."""
    line = list(source.lineage(source.cursor))
    if not line or any(mark.origin == earlier.origin for mark in line):
        return earlier.id
    if not rewinding:
        return line[0].id
    return next(
        (mark.id for mark in line if mark.cell and mark.cell.id and mark.cell == earlier.cell), earlier.id
    )


def _recording(place: ThreadView, cell: CellRef, key: str, *, anywhere: bool, insist: bool) -> TurnRef | None:
    """The cell's own wins, then the newest; but of a prompt that was asked twice, the first comes first."""
    matching = [mark for mark in place.marks.values() if mark.key == key]
    unused = [mark for mark in matching if mark.id not in place.asked and mark.id not in place.replayed]
    ahead = [mark for mark in unused if anywhere or _lies_ahead(place, mark)]
    candidates = ahead or (matching if insist else [])
    candidates = [mark for mark in candidates if cell.id and mark.cell == cell] or candidates
    if not candidates:
        return None
    newest = max(candidates, key=lambda mark: mark.created)
    return [mark for mark in place.lineage(newest.id) if mark in candidates][-1]


def _lies_ahead(place: ThreadView, mark: TurnRef) -> bool:
    if place.cursor is None:
        return True
    here = place.marks[place.cursor]
    # A headless run may have replayed another notebook's recording of the same prompt.
    borrowed = here.id in place.replayed and not here.own
    return any(
        before is here or (borrowed and before.key == here.key) for before in place.lineage(mark.parent)
    )


def _earlier_turn(place: ThreadView, cell: CellRef) -> TurnRef | None:
    """The turn that this cell had before the kernel started."""
    known = [mark for mark in place.marks.values() if cell.id and mark.own and mark.cell == cell]
    return max(known, key=lambda mark: mark.created, default=None)
