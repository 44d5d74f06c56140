"""What lasts from cell to cell in one kernel."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from agentcell.agents.agent import KEEP_ALIVE_SECONDS
from agentcell.agents.runs import Runs
from agentcell.cli import default_store
from agentcell.notebook.desk import Permission
from agentcell.notebook.history import History
from agentcell.notebook.kernel import Kernel
from agentcell.notebook.tap import CommTap
from agentcell.threads.store import ThreadStore
from agentcell.toolsy import loop


class Session:
    """Provider processes, places in threads, and standing approvals. `setting` reads a setting by name."""

    def __init__(self, kernel: Kernel, setting: Callable[[str], Any]) -> None:
        self.kernel = kernel
        self.setting = setting
        self.runs = Runs(KEEP_ALIVE_SECONDS)
        self.always_allowed: set[Permission] = set()
        self.widgets_show: bool | None = None
        """Whether a browser answered the last widget that had time to be answered."""
        self._histories: dict[tuple[str, str], History] = {}

    @property
    def default_thread(self) -> str:
        return self.history(None, None).thread

    @cached_property
    def tap(self) -> CommTap | None:
        return CommTap.of(self.kernel.ipykernel)

    def history(self, store: ThreadStore | None, thread: str | None) -> History:
        """This kernel's place in a named thread, or in the notebook's own."""
        store = store or default_store()
        name = thread or self.kernel.notebook or self.kernel.identity
        # By repr, so that making an Agent anew in a cell does not lose the place in its store.
        return self._histories.setdefault((repr(store), name), History(store, name, shared=bool(thread)))

    def close(self) -> None:
        loop.wait(loop.submit(self.runs.close()))
