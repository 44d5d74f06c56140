"""The backup around one step of code: it feeds the turn's journal, and gives the step's change report."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from agentcell.notebook.data import Snapshot
from agentcell.notebook.data.text import listing
from agentcell.notebook.undo.backup import Backup
from agentcell.notebook.undo.history import UndoableTurn, UndoHistory


class StepBackup:
    """Make it just before a step's code runs, and call `finish` however that ends.

    Args:
        history: The kernel's.
        turn: The step's.
        listed: Gives the variables that the report is about.
        source: The step's code, as plain Python.
    """

    def __init__(
        self, history: UndoHistory, turn: UndoableTurn, listed: Callable[[], Mapping[str, Any]], source: str
    ) -> None:
        self._history, self._turn, self._listed = history, turn, listed
        self._before = Snapshot(listed())
        self._backup = Backup(history.namespace, source, turn.budget)
        self._versions = turn.journal.before_step(self._backup)

    def finish(self, uninterrupted: Callable[[], AbstractContextManager[None]], *, examples: bool) -> str:
        """Return the change report. An interrupt cuts it short, and leaves the journal whole."""
        journal, backup, before, report = self._turn.journal, self._backup, self._before, None
        with suppress(KeyboardInterrupt):
            after = Snapshot(self._listed())
            names = journal.after_step(backup, self._versions, before.reshaped(after))
            report = before.report(after, names, backup.tables, examples=examples)
        with uninterrupted():
            if report is None:
                journal.after_step(backup, self._versions, (), compares=False)
                report = before.report(
                    Snapshot(self._listed()), backup.rebound(), lambda _: (), examples=False
                )
            lost = self._history.add(self._turn)
        return "; ".join(filter(None, [report, f"too large for Undo: {listing(lost, 100)}" * bool(lost)]))
