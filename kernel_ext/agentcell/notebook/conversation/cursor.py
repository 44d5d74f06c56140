"""The rules for where a cell's turn goes: rewind, replay or append. They are pure functions."""

from collections.abc import Collection, Iterator, Mapping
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
    found_at: str | None = None
    """The head before this kernel moved it."""

    @property
    def last(self) -> str | None:
        """The turn that a new one would follow."""
        return self.cursor or self.head

    def lineage(self, id: str | None) -> Iterator[TurnRef]:
        """A turn and its ancestors, newest first."""
        while id is not None and id in self.marks:
            yield self.marks[id]
            id = self.marks[id].parent

    def leads_to(self, start: str | None, end: str | None) -> bool:
        """Whether `start` is `end` or one of its ancestors."""
        if start is None:
            return True
        here = self.marks.get(start)
        # A headless run may have replayed another notebook's recording of the same prompt.
        borrowed = here and here.id in self.replayed and not here.own and here.key
        return any(mark.id == start or mark.key == borrowed for mark in self.lineage(end))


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
    keys: Collection[str],
    *,
    replay: str = "auto",
    new: bool = False,
    aside: bool = False,
) -> Move:
    """Decide whether a cell rewinds, replays or appends, by the first rule that fits."""
    insist = replay in ("only", "code")
    if cell.id and not aside and not insist:
        for later, mark in enumerate(place.lineage(place.cursor)):
            if mark.cell == cell and mark.id in place.asked | place.replayed:
                return Move(None if new else mark.parent, mark.id if mark.key in keys else None, later)
    recording = None if replay == "never" else _recording(place, cell, keys, anywhere=new, insist=insist)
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


def _recording(
    place: ThreadView, cell: CellRef, keys: Collection[str], *, anywhere: bool, insist: bool
) -> TurnRef | None:
    """The cell's own wins, then the newest; but of a prompt that was asked twice, the first comes first."""
    matching = [mark for mark in place.marks.values() if mark.key in keys]
    used = {mark.origin or mark.id for mark in matching if mark.id in place.asked | place.replayed}
    unused = [mark for mark in matching if (mark.origin or mark.id) not in used]
    ahead = [mark for mark in unused if anywhere or place.leads_to(place.cursor, mark.parent)]
    former = [mark for mark in place.lineage(place.found_at) if mark in unused and _may_be(mark.cell, cell)]
    candidates = ahead or former or (matching if insist else [])
    candidates = [mark for mark in candidates if cell.id and mark.cell == cell] or candidates
    if not candidates:
        return None
    newest = max(candidates, key=lambda mark: mark.created)
    return [mark for mark in place.lineage(newest.id) if mark in candidates][-1]


def _may_be(recorded: CellRef | None, cell: CellRef) -> bool:
    """Whether a turn can be this cell's, as far as ids tell."""
    return recorded is not None and (recorded == cell or not (recorded.lasting_id and cell.lasting_id))


def _earlier_turn(place: ThreadView, cell: CellRef) -> TurnRef | None:
    """The turn that this cell had before the kernel started."""
    known = [mark for mark in place.marks.values() if cell.id and mark.own and mark.cell == cell]
    return max(known, key=lambda mark: mark.created, default=None)
