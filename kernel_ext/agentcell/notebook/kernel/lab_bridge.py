"""The kernel's end of the bridge to the JupyterLab extension, whose own end is `bridge.ts`."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from agentcell.notebook.kernel.comm_tap import CommTap
from agentcell.notebook.kernel.main_thread import on_main_thread
from agentcell.notebook.kernel.page_view import PageView, SavedCell
from agentcell.toolsy import ToolError

_TARGET = "agentcell"
_VERSION = 3
_PATIENCE_SECONDS = {True: (4, 16), False: (0.5, 1)}
"""For the page itself and then for any page, by whether the last request was answered.

JupyterLab answers even without the extension, if it is open.
"""
_CHANGE_SECONDS = 20
_NOT_OPEN = "The notebook is not open in a browser."
_NOT_CONFIRMED = "The notebook did not confirm the change. read_cells shows whether it was made."

Reply = Future[dict[str, Any]]


class LabBridge:
    """The channel to the pages that have this kernel's notebook open. Several may, and each hears all.

    A request names the one page that may answer, by the id of its connection to the kernel. If that page is
    silent, as it is after a reload, a page that holds the notebook as it was last saved takes its place.
    """

    def __init__(self, tap: Callable[[], CommTap | None]) -> None:
        self.path: str | None = None
        """The notebook's path, as of the last greeting."""
        self._tap = tap
        self._successors: dict[str, str] = {}
        self._answers = True

    def ask(self, client: str | None, **request: object) -> Any:
        """Get an answer from that page or from its successor. Raises `ToolError` if neither gives one."""
        if not (client and self._tap()):
            raise ToolError(_NOT_OPEN)
        own, patience = self._send(client, request), _PATIENCE_SECONDS[self._answers]
        if self._wait([own], patience[0]):
            self._answers = True
            return _result(own)
        other = self._send(None, request)
        self._answers = self._wait([own, other], patience[1])
        if own.done() or not self._answers:
            own.cancel(), other.cancel()
            return _result(own)
        self._successors[client] = str(other.result().get("page"))
        own.add_done_callback(lambda _: self._successors.pop(client, None))  # It was only slow.
        return _result(other)

    def change(self, client: str | None, **request: object) -> Any:
        """Like `ask`, for a request that must reach one page at most, and only once."""
        self.ask(client, action="ping")
        reply = self._send(client, request)
        if not self._wait([reply], _CHANGE_SECONDS) and reply.cancel():
            raise ToolError(_NOT_CONFIRMED)
        return _result(reply)

    def tell(self, client: str | None, **request: object) -> None:
        """Send a request without waiting. If the page stays silent, its successor gets it too."""

        def again() -> None:
            with suppress(ToolError):
                if reply.cancel():
                    self.change(client, **request)

        reply, timer = self._send(client, request), threading.Timer(_PATIENCE_SECONDS[True][0], again)
        reply.add_done_callback(lambda _: timer.cancel())
        timer.daemon = True
        timer.start()

    def _send(self, client: str | None, request: dict[str, object]) -> Reply:
        tap, page = self._tap(), client and self._successors.get(client, client)
        assert tap is not None
        return tap.request(_TARGET, {"version": _VERSION, "page": page, **request}, page)

    def _wait(self, replies: list[Reply], seconds: float) -> bool:
        tap = self._tap()
        with tap.blocking() if tap and on_main_thread() else nullcontext():
            return bool(wait(replies, seconds, FIRST_COMPLETED).done)


def _result(reply: Reply) -> Any:
    answer = {} if reply.cancelled() else reply.result()
    if "result" not in answer:
        raise ToolError(str(answer.get("error") or _NOT_OPEN))
    return answer["result"]


class PageCell(BaseModel):
    """One cell, with its unsaved edits."""

    id: str
    kind: Literal["code", "markdown", "raw"]
    source: str
    output: str
    failed: bool
    displays: int = 0
    """How many images, charts and pieces of HTML it has, which `output` does not convey."""


@dataclass
class NotebookPage:
    """The notebook as one run sees it: in the page that began the run, from the cell that shows it.

    Its methods block until the page answers, may be called from any thread, and raise `ToolError`.
    """

    bridge: LabBridge
    client: str | None
    """The id of the page's connection to the kernel. Only JupyterLab and Notebook 7 have one that counts."""
    cell: str | None
    view: PageView | None = None
    """What the extension answered to the latest greeting."""
    _last_added: dict[str | None, str] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        return self.view is not None

    @property
    def lacks_extension(self) -> bool:
        """Whether it is a page of JupyterLab, and yet has not answered its greeting."""
        return bool(self.client) and not self.is_open

    def greet(self) -> None:
        """Learn whether the extension is there, and what the notebook holds. This one never raises."""
        with suppress(ToolError, ValidationError):
            self.view = view = PageView.model_validate(self._ask("greet"))
            self.bridge.path = view.path = os.path.realpath(os.path.expanduser(view.path))  # noqa: PTH111

    def shows(self, cell: str | None) -> bool:
        return self.view is not None and any(each.id == cell for each in self.view.cells)

    def saved(self, cell: str) -> SavedCell:
        """What a cell has saved of its turns, also in outputs that Run All has just cleared."""
        return SavedCell.model_validate(self._ask("saved", id=cell))

    def keep(self, edits: list[dict[str, Any]]) -> None:
        """Change cells' metadata, without waiting. `metadata.ts` says what an edit may hold."""
        self.bridge.tell(self.client, action="keep", edits=edits)

    def offer_undo(self, turns: list[dict[str, str | None]]) -> None:
        """Name the turns that can be undone, without waiting."""
        self.bridge.tell(self.client, action="undoable", turns=turns)

    def cells(self) -> list[PageCell]:
        return [PageCell.model_validate(cell) for cell in self._ask("read")]

    def display(self, id: str, index: int) -> dict[str, Any] | None:
        """One of a cell's `displays`, as a MIME bundle. None if it is gone, or too large to send."""
        bundle = self._ask("display", id=id, index=index)
        return bundle if isinstance(bundle, dict) else None

    def insert(self, source: str, kind: str, after: str | None) -> str:
        """Add a cell under `after` or else under the run's own, and under those added there before."""
        anchor = after or self.cell
        below = [anchor, self._last_added.get(anchor)]
        self._last_added[anchor] = id = str(
            self.bridge.change(
                self.client, action="insert", source=source, kind=kind, below=below, required=after
            )
        )
        return id

    def edit(self, id: str, old: list[str], new: list[str], *, dry_run: bool = False) -> None:
        """Replace whole lines, which must stand in the cell exactly once."""
        send = self.bridge.ask if dry_run else self.bridge.change
        send(self.client, action="edit", id=id, old=old, new=new, dryRun=dry_run)

    def save(self) -> None:
        """Have the notebook saved, without waiting."""
        if self.is_open:
            self.bridge.tell(self.client, action="save")

    def _ask(self, action: str, **arguments: object) -> Any:
        return self.bridge.ask(self.client, action=action, cell=self.cell, **arguments)
