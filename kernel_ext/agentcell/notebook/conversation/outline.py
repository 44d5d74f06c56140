"""The outline of a page: its turns from top to bottom, and which of them each one follows. It is pure."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.replay.recordings import make_key
from agentcell.notebook.syntax.arguments import Arguments

CHAT = -1
"""The number of the call that a chat's turns have. They stand after all the calls of its cell."""


@dataclass(frozen=True, kw_only=True)
class PageTurn:
    """A turn as the page has it, or a call with no answer yet.

    Attributes:
        cell: Where it stands. One that another writer added to a thread has no cell id.
        id: That of its origin. `None` if it has no answer.
        prompt: As the page has it now. Empty if only the store knows it.
        context: The hash of the turns that stood above it when it was answered.
        is_shown: Whether the page has its whole recording, and not only its code.
        is_edited: Whether its answer is that to another prompt.
        is_pending: Whether its cell is queued or running.
        dropped: The id of the turn that stood here, if the cell still has that but not its prompt.
    """

    cell: CellRef
    id: str | None = None
    key: str = ""
    prompt: str = ""
    thread: str | None = None
    fork: str | None = None
    new: bool = False
    aside: bool = False
    agent: str | None = None
    model: str | None = None
    context: str | None = None
    is_shown: bool = False
    is_edited: bool = False
    is_pending: bool = False
    dropped: str | None = None

    @classmethod
    def of(cls, cell: CellRef, call: Arguments) -> Self:
        return cls(
            cell=cell,
            prompt=call.text,
            thread=call.thread,
            fork=call.fork,
            new=call.new,
            aside=call.is_aside,
            agent=call.agent,
            model=call.model,
        )

    @property
    def destination(self) -> str | None:
        """The thread that it adds to. `None` is the notebook's own."""
        return self.fork or self.thread


@dataclass(frozen=True)
class Link:
    """An answered turn with all that it follows."""

    turn: PageTurn
    above: "Link | None"
    context: str
    """A hash of its own id and of all those above."""


def line_of(link: Link | None) -> list[PageTurn]:
    """The conversation that ends at a link, oldest first."""
    turns = []
    while link:
        turns.append(link.turn)
        link = link.above
    return turns[::-1]


def context_of(link: Link | None) -> str:
    return link.context if link else "start"


def while_running(turns: Iterable[PageTurn], done: Sequence[PageTurn], call: int) -> list[PageTurn]:
    """The turns of a cell that is making a call. Those before it are `done`, whatever the page still has."""
    ids = {turn.id for turn in done}
    later = (x for x in turns if x.cell.call == CHAT or (x.cell.call >= call and x.id not in ids))
    return [*sorted(done, key=lambda turn: turn.cell.call), *later]


def _has_moved(old: PageTurn, new: PageTurn) -> bool:
    """Whether one turn is now that of another call of its cell."""
    return bool(new.id) and old.id == new.id and old.cell.id == new.cell.id and old.cell != new.cell


@dataclass(frozen=True)
class Outline:
    """The ids of a page's cells, and its turns in their order."""

    cells: Sequence[str]
    turns: Sequence[PageTurn]

    def walk(self) -> Iterator[tuple[PageTurn, Link | None, dict[str | None, Link | None]]]:
        """Each turn, what it follows, and where each thread ends after it."""
        ends: dict[str | None, Link | None] = {}
        for turn in self.turns:
            end = above = None if turn.new else ends.get(turn.thread)
            if turn.id:
                end = Link(turn, above, make_key(above=context_of(above), id=turn.id)[:12])
            if not turn.aside:
                ends[turn.destination] = end
            yield turn, above, ends

    def above(self, turn: PageTurn) -> Link | None:
        """The end of the conversation that a turn of this outline continues."""
        return next(above for each, above, _ in self.walk() if each is turn)

    def ends(self) -> dict[str | None, Link | None]:
        """Where each thread ends at the foot of the page."""
        return [{}, *(ends for _, _, ends in self.walk())][-1]

    def outdated(self) -> dict[str, bool]:
        """For each cell with a turn, whether the conversation above has changed since it was answered."""
        cells: dict[str, bool] = {}
        for turn, above, _ in self.walk():
            if turn.id and turn.cell.id and turn.cell.call != CHAT:
                has_changed = turn.context not in (None, context_of(above))
                cells[turn.cell.id] = cells.get(turn.cell.id, False) or has_changed
        return cells

    def with_turn(self, turn: PageTurn, replaced: PageTurn | None = None) -> "Outline":
        """The outline with a turn at its cell, in place of the one that its call had, and only there."""
        place = self.position(turn.cell)
        turns = [x for x in self.turns if not _has_moved(x, turn)]
        for index, each in enumerate(turns):
            if each is replaced or (each.cell == turn.cell and turn.cell.call != CHAT):
                turns[index] = turn
                return replace(self, turns=turns)
        below = (at for at, each in enumerate(turns) if each.cell.id and self.position(each.cell) > place)
        turns.insert(next(below, len(turns)), turn)
        return replace(self, turns=turns)

    def with_others(self, thread: str | None, stored: Iterable[tuple[str, bool]]) -> "Outline":
        """The outline with the turns that others have added to a thread.

        `stored` has the id of each turn of that thread, and whether it is theirs. Each stands before the next
        of the page's turns that followed it, and the last ones stand after the last of the page's.
        """
        own = (each for each in enumerate(self.turns) if each[1].id and not each[1].aside)
        places = {turn.id: index for index, turn in reversed(list(own))}
        before: dict[int, list[PageTurn]] = {}
        waiting: list[PageTurn] = []
        last = -1
        for id, is_theirs in stored:
            if id in places:
                before.setdefault(last := places[id], []).extend(waiting)
                waiting = []
            elif is_theirs:
                waiting.append(PageTurn(cell=CellRef(None), id=id, thread=thread))
        before.setdefault(last + 1, [])[:0] = waiting
        turns = [each for index, turn in enumerate(self.turns) for each in (*before.get(index, ()), turn)]
        return replace(self, turns=[*turns, *before.get(len(self.turns), ())])

    def position(self, cell: CellRef) -> tuple[int, float]:
        """What orders the calls of a page."""
        return self._numbers[cell.id or ""], math.inf if cell.call == CHAT else cell.call

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {id: number for number, id in enumerate(self.cells)}
