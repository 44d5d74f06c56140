"""The notebook session: what lasts from cell to cell in one kernel."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from agentcell.agents.providers import default_store
from agentcell.cli.terminal import confirm, say
from agentcell.errors import UsageError
from agentcell.notebook.conversation.page_memory import PageMemory
from agentcell.notebook.conversation.tracker import ThreadTracker
from agentcell.notebook.kernel.comm_tap import CommTap
from agentcell.notebook.kernel.info import Kernel
from agentcell.notebook.kernel.lab_bridge import LabBridge, NotebookPage
from agentcell.notebook.kernel.main_thread import IN_TOOL
from agentcell.notebook.replay.notebook_file import read_recordings
from agentcell.notebook.replay.recordings import Recording
from agentcell.notebook.sandbox.pool import SandboxPool
from agentcell.notebook.tracing.versions import Versions
from agentcell.notebook.turns.context import KernelContext
from agentcell.notebook.turns.controller import Controller
from agentcell.notebook.undo.history import ConflictError, UndoHistory
from agentcell.threads.store import ThreadStore
from agentcell.workcell.repository import forget_answer, repository_above, saved_answer


class NotebookSession:
    """One kernel's settings, controller and threads. `setting` reads a setting by name."""

    def __init__(self, kernel: Kernel, setting: Callable[[str], Any]) -> None:
        self.kernel = kernel
        self.setting = setting
        self.bridge = LabBridge(lambda: self.tap)
        self.controller = Controller(kernel, lambda: self.tap)
        self.stale: dict[str, str] = {}
        """Why a turn's latest replay marked its answer as stale, by the id of the turn's origin."""
        self.context = KernelContext(kernel)
        self.versions = Versions(self.namespace)
        self.undo_history = UndoHistory(self.namespace, self.versions, lambda: setting("undo_memory"))
        self.sandboxes = SandboxPool(kernel.shell, self.versions)
        self._trackers: dict[tuple[str, str], ThreadTracker] = {}
        self._memories: defaultdict[str, PageMemory] = defaultdict(PageMemory)
        kernel.after_cell.append(self._trim_turns)
        for event in ("pre_execute", "post_execute"):  # Of any cell, and of a widget's callback.
            kernel.shell.events.register(event, self.versions.forget)

    @property
    def notebook(self) -> str | None:
        """The notebook's path. Only the extension knows it after a rename."""
        return self.bridge.path or self.kernel.notebook

    @property
    def page(self) -> NotebookPage:
        """The page that ran the latest cell, not yet greeted."""
        return NotebookPage(self.bridge, self.kernel.client, self.kernel.cell_id)

    @property
    def namespace(self) -> dict[str, Any]:
        variables: dict[str, Any] = self.kernel.shell.user_ns
        return variables

    @cached_property
    def tap(self) -> CommTap | None:
        return CommTap.of(self.kernel)

    def is_run_all(self, page: NotebookPage) -> bool:
        """Whether the latest cell runs as one of many. Only a greeted page or a headless run tells."""
        return page.view.batch if page.view else self.kernel.headless

    def store(self, given: ThreadStore | None) -> ThreadStore:
        return given or default_store()

    def page_memory(self, store: ThreadStore) -> PageMemory:
        return self._memories[repr(store)]

    def drop_cursor(self, store: ThreadStore, thread: str) -> None:
        """Forget this kernel's place in a thread that the page has moved."""
        self._trackers.pop((repr(store), thread), None)

    def tracker(self, store: ThreadStore | None, thread: str | None) -> ThreadTracker:
        """This kernel's place in a named thread, or in the notebook's own."""
        store = self.store(store)
        thread = self._unless_own(store, thread)
        name = thread or self.notebook or self.kernel.identity
        key = repr(store), name  # By repr, so that making an Agent anew does not lose the place in its store.
        if key not in self._trackers:
            self._trackers[key] = ThreadTracker(store, name, shared=bool(thread))
        return self._trackers[key]

    def queue_key(self, store: ThreadStore | None, thread: str | None) -> Hashable:
        """What a thread's turns queue under. For the notebook's own, it outlasts a rename or a fork."""
        store = self.store(store)
        return repr(store), self._unless_own(store, thread)

    def named_recordings(self) -> list[Recording]:
        """Those of the notebook that the setting `recordings` names."""
        file = self.setting("recordings")
        return read_recordings(self.kernel.first_folder / os.path.expanduser(file)) if file else []  # noqa: PTH111

    def revoke(self) -> None:
        """Withdraw all that was always allowed, and your answer about this repository."""
        grants = list(self.controller.grants)
        self.controller.grants.withdraw(grants)
        lines = [f"Withdrawn: {grant}" for grant in grants]
        root = repository_above(Path(self.setting("workspace") or ".").expanduser().resolve())
        if root and saved_answer(root) is not None:
            forget_answer(root)
            lines.append(f"Forgotten: your answer about showing the repository {root.name}")
        say("\n".join(lines) or "Nothing is always allowed.")

    def undo(self, *, force: Annotated[bool, "also over what has changed since"] = False) -> None:
        """Put the variables back as they were before the latest turn."""
        if IN_TOOL.get():
            raise UsageError("An agent's step cannot undo a turn. Only the user can.")
        try:
            say(self.undo_history.undo(None, self.kernel.client, force=force))
        except ConflictError as conflict:
            unanswered = f"{conflict} To undo all the same, add --force."
            if self.kernel.headless:
                raise UsageError(unanswered) from None
            is_sure = confirm(f"{conflict} Undo anyway?", unanswered)
            say(
                self.undo_history.undo(None, self.kernel.client, force=True)
                if is_sure
                else "Nothing was undone."
            )

    def _trim_turns(self, result: Any) -> None:
        """Drop from a cell's metadata the turns of calls that its latest run no longer made."""
        kernel = self.kernel
        has_turns = any(memory.execution == kernel.execution != {} for memory in self._memories.values())
        if has_turns and result and result.success:
            self.page.keep([{"cell": kernel.cell_id, "calls": kernel.calls}])

    def _unless_own(self, store: ThreadStore, thread: str | None) -> str | None:
        """A thread's name, or `None` if the notebook's own turns go there, as into a fork it was given."""
        own = self._trackers.get((repr(store), self.notebook or self.kernel.identity))
        return None if own and own.thread == thread else thread
