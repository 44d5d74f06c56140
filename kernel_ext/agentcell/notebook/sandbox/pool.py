"""The sandboxes of a kernel: one for each thread, and at most a few at a time."""

import threading
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from agentcell import _loop
from agentcell.notebook.sandbox.sandbox import Sandbox, SandboxPlan
from agentcell.notebook.tracing.versions import Versions

MAX_SANDBOXES = 4
DEFAULT_SECONDS = 300


def default_memory() -> int:
    """Half of the machine's memory, or of the share of it that the kernel has, as on a JupyterHub."""
    total: int = psutil.virtual_memory().total
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", file).read_text()))
    return total // 2


class SandboxPool:
    """The sandboxes by their thread's key, the least recently used first. It is safe from any thread."""

    def __init__(self, shell: Any, versions: Versions) -> None:
        self._shell, self._versions = shell, versions
        self._sandboxes: dict[Hashable, Sandbox] = {}
        self._mentions: dict[Hashable, dict[str, str]] = {}
        self._lost: set[Hashable] = set()
        self._lock = threading.RLock()

    def get(self, key: Hashable, plan: SandboxPlan) -> Sandbox:
        """A thread's sandbox. A new one is started if it has none that fits."""
        with self._lock:
            if (old := self._sandboxes.get(key)) and not (old.plan == plan and old.is_usable):
                self._close(key)
            sandbox = self._sandboxes.pop(key, None) or Sandbox(plan, self._shell, self._versions)
            idle = [each for each in self._sandboxes if not self._sandboxes[each].lock.locked()]
            for each in idle[: max(0, len(self._sandboxes) + 1 - MAX_SANDBOXES)]:
                self._close(each)
            self._sandboxes[key] = sandbox
            return sandbox

    def mentions(self, key: Hashable) -> dict[str, str]:
        """The `mention_mark` of each variable that the agent knows in a thread. The caller adds to it."""
        return self._mentions.setdefault(key, {})

    def has_lost(self, key: Hashable) -> bool:
        """Whether a thread's variables have gone with its sandbox since this was last asked."""
        with self._lock:
            has_lost = key in self._lost
            self._lost.discard(key)
            return has_lost

    def renew(self, key: Hashable, *, is_new_turn: bool) -> None:
        """Begin `Sandbox.renew`, if the thread has a sandbox. Its next step waits for that."""
        if sandbox := self._sandboxes.get(key):
            _loop.submit(sandbox.renew(is_new_turn=is_new_turn))

    def restart(self, key: Hashable) -> None:
        """End a thread's sandbox. Its next step gets a new one, and is told."""
        with self._lock:
            if key in self._sandboxes and not self._sandboxes[key].lock.locked():
                self._close(key)

    def discard(self, key: Hashable) -> None:
        """End a thread's sandbox, and forget all about it."""
        with self._lock:
            if key in self._sandboxes:
                self._close(key)
            self._mentions.pop(key, None)
            self._lost.discard(key)

    def _close(self, key: Hashable) -> None:
        sandbox = self._sandboxes.pop(key)
        if sandbox.has_variables:
            self._lost.add(key)
        _loop.submit(sandbox.close())
