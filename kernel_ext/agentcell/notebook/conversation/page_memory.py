"""What a kernel remembers about its page from one cell to the next. The page and the store have the rest."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agentcell.notebook.conversation.outline import PageTurn
from agentcell.notebook.conversation.place import UNFINISHED_TURNS, UnfinishedTurn
from agentcell.notebook.conversation.stored_turns import StoredTurns
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.kernel.page_view import SavedCell

if TYPE_CHECKING:
    from agentcell.notebook.conversation.page_threads import PageThreads


@dataclass
class CellRun:
    """One execution of a cell.

    Attributes:
        execution: Which one, as `Kernel.execution` has it.
        keys: Those of the calls that it has made, by their numbers.
        done: Its turns so far. The page may not show them yet.
        saved: What the cell held before them. The page lets each displace the old turn of its number.
    """

    execution: dict[str, int] = field(default_factory=dict)
    keys: dict[int, str] = field(default_factory=dict)
    done: list[PageTurn] = field(default_factory=list)
    saved: SavedCell | None = None


@dataclass(frozen=True)
class UnfinishedCall:
    """An unfinished turn with its place on the page, and the `source_hash` of its prompt."""

    cell: CellRef
    source: str
    unfinished: UnfinishedTurn


@dataclass
class PageMemory:
    """The memory for one store.

    Attributes:
        stored: The turns that have been read.
        names: The store's name of each thread, by the notebook's path and id and the name as typed.
        ran: The calls that this kernel has asked or replayed.
        run: The latest execution of a cell with a call.
        noticed: The dropped turns that the person has been told of.
        unfinished: By thread, the turns that have failed or were stopped, and that no turn was told of.
        latest: The threads as the latest turn has left them.
    """

    stored: StoredTurns = field(default_factory=StoredTurns)
    names: dict[tuple[str, str, str | None], str] = field(default_factory=dict)
    ran: set[CellRef] = field(default_factory=set)
    run: CellRun = field(default_factory=CellRun)
    noticed: set[str] = field(default_factory=set)
    unfinished: defaultdict[str | None, deque[UnfinishedCall]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=UNFINISHED_TURNS))
    )
    latest: "PageThreads | None" = None

    @property
    def execution(self) -> dict[str, int]:
        """That of the latest cell with a call, if that has a turn."""
        return self.run.execution if self.run.done else {}

    def run_of(self, execution: dict[str, int]) -> CellRun:
        """The run of the cell that is executing. It is new at the cell's first call."""
        if self.run.execution != execution:
            self.run = CellRun(execution)
        return self.run
