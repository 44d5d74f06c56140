"""The facts that a kernel has about its front end, its notebook and the running cell."""

import hashlib
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentcell.errors import AgentcellError
from agentcell.notebook.kernel.main_thread import IN_TOOL

_EXECUTE = "execute_request"
_POSITIONAL = "vscode-notebook-cell:"
"""How VS Code's cell ids begin. They are numbered anew whenever the notebook is opened."""


@dataclass(frozen=True)
class CellRef:
    """One call of the magic: its cell, where the front end names it, and its number in that execution."""

    id: str | None
    call: int = 0

    @property
    def lasting_id(self) -> str | None:
        """The cell's id, if it means the same cell in another kernel."""
        return None if self.id is None or _POSITIONAL in self.id else self.id


class Kernel:
    """The facts about this kernel. It is made when the extension loads, and sees the cells from then on."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.last_error = ""
        """The latest error of the user's own code, with the cell that raised it, until that runs well."""
        self._failed_cell: str | None = None
        self.ipykernel = getattr(shell, "kernel", None)
        self.loop = getattr(self.ipykernel, "io_loop", None)
        """Its callbacks run on the main thread, while no cell does."""
        self.request: dict[str, Any] = dict(self.ipykernel.get_parent("shell")) if self.ipykernel else {}
        """The message that ran the latest cell."""
        self.is_busy = True
        self.after_cell: list[Callable[[Any], None]] = []
        """Called with the result of each cell that the front end ran."""
        self._cell: object = None
        self.calls = 0
        """How many calls of the magic the latest cell has made."""
        self._executions = 0
        self._token = os.urandom(4).hex()
        self.first_folder = Path(shell.starting_dir)
        self._vs_code_file = shell.user_ns.get("__vsc_ipynb_file__")  # Kept, since `%reset` deletes it.
        self._note_error(shell.last_execution_result)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    @property
    def has_front_end(self) -> bool:
        return self.ipykernel is not None and not self.headless

    @property
    def client(self) -> str | None:
        """The id of the page that ran the latest cell, if it is JupyterLab or Notebook 7."""
        is_lab = "deletedCells" in self.request.get("metadata", {})  # Only they send this field.
        return self.request["header"]["session"] if is_lab else None

    @property
    def execution(self) -> dict[str, int]:
        """The latest cell's id, with a number that grows with every cell. Empty if the cell has no id."""
        return {self.cell_id: self._executions} if self.cell_id else {}

    @property
    def cell_id(self) -> str | None:
        """The id of the latest cell, if the front end names it."""
        id = self.request.get("metadata", {}).get("cellId")
        return id if isinstance(id, str) and id else None

    @property
    def headless(self) -> bool:
        """Whether nobody can be asked. nbclient, papermill and nbval all say so by refusing stdin."""
        if self.ipykernel is None:
            return not (sys.stdin and sys.stdin.isatty())
        return not self.request.get("content", {}).get("allow_stdin", False)

    @property
    def notebook(self) -> str | None:
        """The notebook's path. A headless run has none: it may have inherited that of another notebook."""
        name = self.shell.user_ns.get("__vsc_ipynb_file__") or self._vs_code_file
        name = name or os.environ.get("JPY_SESSION_NAME", "")
        if self.ipykernel is None or self.headless or not name.endswith(".ipynb"):
            return None
        return os.path.realpath(name if Path(name).is_absolute() else self.first_folder / Path(name).name)

    @property
    def identity(self) -> str:
        """A name for a session with no notebook. A kernel keeps it through restarts."""
        if self.ipykernel is None:
            return f"terminal-{self._token}"
        from ipykernel import get_connection_file

        with suppress(RuntimeError):
            return f"kernel-{hashlib.sha256(get_connection_file().encode()).hexdigest()[:8]}"
        return f"kernel-{self._token}"

    def next_call(self) -> CellRef:
        """Number a call of the magic. One that a widget makes between cells belongs to no cell."""
        self.calls += 1
        if not self.is_busy:
            return CellRef(None)
        call = CellRef(self.cell_id, self.calls - 1)
        return call if call.lasting_id == call.id else CellRef(f"{self._token} {call.id}", call.call)

    def _before_cell(self, info: object) -> None:
        """Note a new cell. One that runs within another, as under `%%capture` or in a step, is none."""
        request = dict(self.ipykernel.get_parent("shell")) if self.ipykernel else {}
        is_within = self.is_busy and request.get("header") == self.request.get("header")
        if not (IN_TOOL.get() or is_within) and request.get("msg_type", _EXECUTE) == _EXECUTE:
            self.is_busy, self.request, self._cell, self.calls = True, request, info, 0
            self._executions += 1

    def _after_cell(self, result: Any) -> None:
        if IN_TOOL.get():
            return
        self._note_error(result)
        # The cell that loaded the extension began unseen. Unlike those within it, it is in the history.
        if not result or (result.info is self._cell if self._cell else result.info.store_history):
            self.is_busy = False
            for listener in self.after_cell:
                listener(result)

    def _note_error(self, result: Any) -> None:
        error = result and (result.error_in_exec or result.error_before_exec)
        if result and result.success and self._failed_cell and self._failed_cell == self.cell_id:
            self.last_error = ""
        elif isinstance(error, Exception) and not isinstance(error, AgentcellError):
            self._failed_cell = self.cell_id
            frames = error.__traceback__ and error.__traceback__.tb_next  # The first is IPython's own.
            report = "".join(
                traceback.format_exception(
                    type(error), error, frames if result.error_in_exec else None, limit=-20
                )
            )
            self.last_error = f"The cell:\n{result.info.raw_cell}\n\nIts error:\n{report}"
