"""What a kernel remembers about its page from one cell to the next. The page and the store have the rest."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agentcell.notebook.conversation.outline import PageTurn
from agentcell.notebook.conversation.place import UNFINISHED_TURNS, UnfinishedTurn
from agentcell.notebook.conversation.stored_turns import StoredTurns
from agentcell.notebook.kernel.info import CellRef

if TYPE_CHECKING:
    from agentcell.notebook.conversation.page_threads import PageThreads


@dataclass
class PageMemory:
    """The memory for one store.

    Attributes:
        stored: The turns that have been read.
        names: The store's name of each thread, by the notebook's path and id and the name as typed.
        ran: The calls that this kernel has asked or replayed.
        execution: The latest execution of a cell with a turn, as `Kernel.execution` has it.
        done: Its turns so far. The page may not show them yet.
        unfinished: By thread, the turns that have failed or were stopped, and that no turn was told of.
        latest: The threads as the latest turn has left them.
    """

    stored: StoredTurns = field(default_factory=StoredTurns)
    names: dict[tuple[str, str, str | None], str] = field(default_factory=dict)
    ran: set[CellRef] = field(default_factory=set)
    execution: dict[str, int] = field(default_factory=dict)
    done: list[PageTurn] = field(default_factory=list)
    unfinished: defaultdict[str | None, deque[tuple[CellRef, UnfinishedTurn]]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=UNFINISHED_TURNS))
    )
    latest: "PageThreads | None" = None
