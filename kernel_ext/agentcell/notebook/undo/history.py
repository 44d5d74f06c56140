"""The undo history of a kernel: its turns' journals, within a budget of memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agentcell.errors import UsageError
from agentcell.notebook.data.text import listing, one_line
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.tracing.versions import Versions
from agentcell.notebook.undo.journal import Journal

DEFAULT_BUDGET = 2 * 10**9
MAX_TURNS = 50


class ConflictError(UsageError):
    """The error of an Undo that would overwrite later work. Nothing has been changed."""


@dataclass(eq=False)
class UndoableTurn:
    """A turn with its journal.

    Attributes:
        prompt: What it was asked.
        page: The page and the cell that show it.
        budget: The bytes that Undo may keep, as set when it began.
        origin: Its id in the conversation.
        is_running: Whether it has yet to end.
        was_undone: Whether it is the replay of a turn that was undone. It stands in for that one, so that
            a cell with `%agentcell undo` does not take back the turn before it when the notebook runs again.
        after_undo: Takes back what it did elsewhere than in the kernel.
    """

    prompt: str
    page: NotebookPage
    journal: Journal
    budget: int
    is_running: bool = True
    origin: str = ""
    was_undone: bool = False
    after_undo: Callable[[], None] = lambda: None

    @property
    def title(self) -> str:
        return f"“{one_line(' '.join(self.prompt.split()), 60)}”"


@dataclass
class _Note:
    """What the agent is told of an undone turn, and the ids of the turns that have been told."""

    text: str
    heard_by: set[str] = field(default_factory=set)


class UndoHistory:
    """The turns that can be undone, oldest first. Its methods are for the main thread."""

    def __init__(
        self, namespace: dict[str, Any], versions: Versions, budget: Callable[[], int | None]
    ) -> None:
        self.namespace = namespace
        self._versions = versions
        self._budget = budget
        self._turns: list[UndoableTurn] = []
        self._notes: dict[str, _Note] = {}
        self._has_dropped = False

    def begin(self, prompt: str, page: NotebookPage) -> UndoableTurn:
        """Make the record of a turn. It joins the history with its first change."""
        budget = DEFAULT_BUDGET if (given := self._budget()) is None else given
        return UndoableTurn(prompt, page, Journal(self.namespace, self._versions), budget)

    def add(self, turn: UndoableTurn) -> list[str]:
        """Take in a turn's latest step. Returns those of its variables that are too large to keep."""
        budget = turn.budget
        lost = turn.journal.shrink(budget)
        if turn.journal or turn.was_undone:
            self._turns = [*(each for each in self._turns if each is not turn), turn]
        room = max(0, budget - turn.journal.size)
        while (
            len(self._turns) > MAX_TURNS or sum(x.journal.size for x in self._turns if x is not turn) > room
        ):
            del self._turns[0]
            self._has_dropped = True
        return lost

    def end(self, turn: UndoableTurn) -> None:
        """Note the end of a turn, from any thread."""
        turn.is_running = False
        if turn in self._turns:
            self._announce(turn.page)

    def listed(self) -> list[dict[str, str | None]]:
        """Those that a page offers Undo for."""
        turns = (each for each in self._turns if not (each.was_undone or each.is_running))
        return [{"id": each.journal.id, "cell": each.page.cell, "title": each.title} for each in turns]

    def undo(self, id: str | None, client: str | None, *, force: bool) -> str:
        """Undo that turn, or the latest, for the page with that `client`, which then keeps the record.

        Raises:
            ConflictError: It would overwrite later changes, and has no `force`.
        """
        turn = self._find(id)
        turn.page.client = client if client and not turn.is_running else turn.page.client
        if turn.was_undone:
            self._turns.remove(turn)
            return f"The turn {turn.title} was undone before, and its steps have not run."
        if turn.is_running:
            raise UsageError(f"The turn {turn.title} is still running. Stop it, or wait for its end.")
        self._versions.forget()
        if not force and (names := turn.journal.conflicts()):
            have = "has" if len(names) == 1 else "have"
            raise ConflictError(
                f"{listing(names, 200)} {have} changed since the turn {turn.title}. Undo would discard that."
            )
        if not force and (names := turn.journal.connections()):
            raise ConflictError(f"Undo would drop {listing(names, 200)}, with any tables that only it holds.")
        self._turns.remove(turn)
        outcome = turn.journal.undo()
        self._note_undone(turn, outcome)
        warning = turn.journal.on_undone(outcome)
        turn.after_undo()
        self._announce(turn.page)
        return f"Undid {turn.title}. {outcome} {warning}".strip()

    def answer_page(self, id: str | None, client: str | None, *, force: bool) -> dict[str, object]:
        """Undo that turn, if one is named, and say what became of it."""
        try:
            answer = {"done": self.undo(id, client, force=force)} if id else {}
        except UsageError as error:
            answer = {"conflict" if isinstance(error, ConflictError) else "error": str(error)}
        return {**answer, "turns": self.listed()}

    def note_replayed(self, turn: UndoableTurn) -> None:
        """Take in the replay of a turn that was undone before."""
        turn.was_undone = True
        self.add(turn)
        self._note_undone(turn, "Its steps have not run in this kernel.")

    def _note_undone(self, turn: UndoableTurn, outcome: str) -> None:
        self._notes[turn.origin] = _Note(f"The user undid the changes of the turn {turn.title}. {outcome}")

    def news(self, origin: str, follows: Iterable[str], unfinished: Iterable[str]) -> Iterator[str]:
        """What a new turn must be told of the turns before it, unless one of those has been told."""
        follows = list(follows)
        for id in (*reversed(follows), *unfinished):
            with suppress(KeyError):
                if (note := self._notes[id]).heard_by.isdisjoint(follows):
                    note.heard_by.add(origin)
                    yield note.text

    def _announce(self, page: NotebookPage) -> None:
        if page.is_open:
            page.offer_undo(self.listed())

    def _find(self, id: str | None) -> UndoableTurn:
        if found := [each for each in self._turns if id in (None, each.journal.id)]:
            return found[-1]
        if self._has_dropped:
            raise UsageError(
                "Earlier turns are no longer kept for Undo. To keep more, raise the setting undo_memory."
            )
        raise UsageError("There is nothing to undo: no turn in this kernel has a change left to take back.")
