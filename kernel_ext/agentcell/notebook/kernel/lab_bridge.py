"""The open notebook, as the JupyterLab extension reports and changes it."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from agentcell.notebook.kernel.comm_tap import CommTap
from agentcell.notebook.kernel.info import Kernel
from agentcell.toolsy import ToolError

_TARGET = "agentcell"
_VERSION = 1
_PATIENCE_SECONDS = {True: 20, False: 1}
"""By whether the last request was answered. JupyterLab answers even without the extension, if it is open."""


class Greeting(BaseModel):
    """What the page knows when a cell begins."""

    path: str
    cells: list[str]
    """Their ids."""
    recordings: list[Any]
    """Those with the cell's key, also from outputs that Run All has just cleared."""
    again: bool
    """Whether the person clicked Ask again."""


class PageCell(BaseModel):
    """One cell, with its unsaved edits."""

    id: str
    kind: Literal["code", "markdown", "raw"]
    source: str
    output: str
    failed: bool


class LabBridge:
    """Its methods block until the page answers, and may be called from any thread."""

    def __init__(self, kernel: Kernel, tap: Callable[[], CommTap | None]) -> None:
        self.is_open = False
        """Whether the extension answered the last greeting."""
        self.path: str | None = None
        self.cell_ids: frozenset[str] = frozenset()
        self._kernel = kernel
        self._tap = tap
        self._answers = True

    def greet(self, key: str = "") -> Greeting | None:
        try:
            greeting = Greeting.model_validate(self._ask("greet", key=key))
        except (ToolError, ValidationError):
            self.is_open = False
            return None
        self.is_open, self.cell_ids = True, frozenset(greeting.cells)
        self.path = os.path.realpath(os.path.expanduser(greeting.path))  # noqa: PTH111 - It never raises.
        return greeting

    def cells(self) -> list[PageCell]:
        """Raises `ToolError` if the extension does not answer, as do the changes."""
        return [PageCell.model_validate(cell) for cell in self._ask("read")]

    def insert(self, source: str, kind: str, after: str | None) -> str:
        return str(self._ask("insert", source=source, kind=kind, after=after))

    def edit(self, id: str, old: str, new: str) -> None:
        self._ask("edit", id=id, old=old, new=new)

    def save(self) -> None:
        """Have the notebook saved, without waiting: only then does a reload find a run's widget."""
        if self.is_open and (tap := self._tap()):
            tap.request(_TARGET, self._request("save")).cancel()

    def _ask(self, action: str, **arguments: object) -> Any:
        tap = self._tap() if self._kernel.in_jupyterlab else None
        reply: dict[str, Any] = {}
        if tap:
            answer = tap.request(_TARGET, self._request(action, **arguments))
            try:
                with tap.blocking() if self._kernel.is_current_thread else nullcontext():
                    reply, self._answers = answer.result(_PATIENCE_SECONDS[self._answers]), True
            except TimeoutError:
                self._answers = False
            finally:
                answer.cancel()
        if "result" not in reply:
            raise ToolError(str(reply.get("error") or "The notebook is not open in a browser."))
        return reply["result"]

    def _request(self, action: str, **arguments: object) -> dict[str, object]:
        return {"version": _VERSION, "action": action, "cell": self._kernel.cell_id, **arguments}
