"""What lasts from cell to cell in one kernel."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

from agentcell.agents.agent import KEEP_ALIVE_SECONDS
from agentcell.agents.providers import default_store
from agentcell.agents.run.manager import RunManager
from agentcell.notebook.kernel.comm_tap import CommTap
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.lab_bridge import LabBridge
from agentcell.notebook.replay.recordings import origin_of
from agentcell.notebook.turns.tracker import ThreadTracker
from agentcell.notebook.views.answers import Permission
from agentcell.threads.store import ThreadStore

_FORMER_NAMES = 20
"""A renamed notebook's thread is looked for among so many of the latest whose file is gone."""


class NotebookSession:
    """Provider processes, places in threads, and standing approvals. `setting` reads a setting by name."""

    def __init__(self, kernel: Kernel, setting: Callable[[str], Any]) -> None:
        self.kernel = kernel
        self.setting = setting
        self.page = LabBridge(kernel, lambda: self.tap)
        self.runs = RunManager(KEEP_ALIVE_SECONDS)
        self.always_allowed: set[Permission] = set()
        self.widgets_show: bool | None = None
        """Whether a browser answered the last widget that had time to be answered."""
        self._trackers: dict[tuple[str, str], ThreadTracker] = {}

    @property
    def notebook(self) -> str | None:
        """The notebook's path. Only the extension knows it after a rename."""
        return self.page.path or self.kernel.notebook

    @property
    def namespace(self) -> dict[str, Any]:
        variables: dict[str, Any] = self.kernel.shell.user_ns
        return variables

    @cached_property
    def tap(self) -> CommTap | None:
        return CommTap.of(self.kernel)

    def tracker(self, store: ThreadStore | None, thread: str | None) -> ThreadTracker:
        """This kernel's place in a named thread, or in the notebook's own."""
        store = store or default_store()
        name = thread or self.notebook or self.kernel.identity
        key = repr(store), name  # By repr, so that making an Agent anew does not lose the place in its store.
        if key not in self._trackers:
            tracker = ThreadTracker(store, name, shared=bool(thread))
            if not thread and (former := self._former_name(store, name)):
                store.rename(former, name)
                tracker = self._trackers.pop((repr(store), former), tracker)
                tracker.thread = name
            self._trackers[key] = tracker
        return self._trackers[key]

    def _former_name(self, store: ThreadStore, name: str) -> str | None:
        """The thread of a notebook that is gone, and had cells of this one. A copy finds none."""
        names = [thread.name for thread in store.threads()] if self.page.cell_ids else []
        gone = [each for each in names if each.endswith(".ipynb") and not os.path.exists(each)]  # noqa: PTH110
        for former in () if name in names else gone[:_FORMER_NAMES]:
            origins = filter(None, map(origin_of, store.turns(former)))
            if any(origin.cell.id in self.page.cell_ids for origin in origins):
                return former
        return None
