"""The record that a turn was undone, which keeps a replay from running its steps.

It goes wherever a replay may find the turn: into the cell's output, its metadata, and the store.
"""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from agentcell.driver import Notice
from agentcell.errors import StoreError
from agentcell.notebook.kernel.lab_bridge import NotebookPage
from agentcell.notebook.replay.cell_metadata import undone_in
from agentcell.notebook.replay.recordings import Origin, make_key
from agentcell.notebook.steps.pieces import Pieces
from agentcell.notebook.views.marks import Mark
from agentcell.threads.store import ThreadStore, Turn


@dataclass(frozen=True)
class UndoneRecord:
    """The places that know of one turn, whose origin has the id `origin`."""

    origin: str
    prompt: str
    store: ThreadStore
    thread: str
    page: NotebookPage
    pieces: Pieces | None

    def write(self, outcome: str) -> str:
        """Returns a warning if a replay may not learn of it."""
        if self.pieces:
            self.pieces.mark_undone(Mark(f"Undone. {outcome}", label="undone"))
        if self.page.is_open:
            self.page.keep([{"cell": self.page.cell, "undone": self.origin}])
            self.page.save()
        entry = Turn(
            id=uuid.uuid4().hex[:16],
            parent=None,
            thread=self.thread,
            created=datetime.now(UTC),
            prompt=f"Undo: {self.prompt}",
            provider="",
            model=None,
            fingerprint="",
            error="The turn was undone.",  # So no conversation takes it for one of its turns.
            events=(Notice(outcome),),
            tag=_tag(self.origin),
        )
        try:
            self.store.commit(entry, None, None)
        except StoreError as error:
            return f"A replay from the store may still run its steps. {error}"
        return ""


def was_undone(origin: Origin, store: ThreadStore, page: NotebookPage) -> bool:
    """An open page speaks for itself. The store cannot tell a notebook from its copy."""
    if origin.undone or not page.view:
        return origin.undone or bool(store.tagged(_tag(origin.id)))
    entries = (cell.metadata for cell in page.view.cells if cell.id == page.cell)
    return any(origin.id in undone_in(entry) for entry in entries)


def _tag(origin: str) -> str:
    return make_key(undone=origin)
