"""The files and folders that a running provider depends on, watched in case one is replaced.

A working directory and a mount both stay with the file that a path named when the process started. Once
the path names another, only a new process sees it, or hides it.
"""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path


class WatchedPaths:
    """Some paths, and the file that each names, if any. Whoever makes it closes it."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._handles = ExitStack()
        self._identities: dict[Path, tuple[int, int] | None] = {}
        for path in paths:
            self._hold(path)
            self._identities[path] = _identity(path)

    @property
    def unchanged(self) -> bool:
        """Whether each path still names the same file or folder, or still names nothing."""
        return all(_identity(path) == identity for path, identity in self._identities.items())

    def close(self) -> None:
        self._handles.close()

    def _hold(self, path: Path) -> None:
        """Keep a file open, so that its inode number cannot be given to one that replaces it."""
        # Closing an ordinary handle on a store would drop SQLite's locks. Without O_PATH, hold only folders.
        if flags := getattr(os, "O_PATH", 0) or getattr(os, "O_DIRECTORY", 0):
            with suppress(OSError):
                self._handles.callback(os.close, os.open(path, flags))


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_dev, stat.st_ino
    return None
