"""Sensitive files: those of a workspace that other programs run or obey unasked, and changes to them.

No boundary can stop those: the workspace is the agent's to write. So a turn reports them.
"""

import fnmatch
import inspect
import os
import re
import stat
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Literal

import anyio
import anyio.to_thread

from agentcell.driver import Notice

_NAMES = (
    # Git, CI and editors
    *(".gitmodules", ".gitattributes", ".githooks", ".husky", ".pre-commit-config.yaml"),
    *(".github", ".gitlab-ci.yml", ".vscode", ".idea", ".zed", ".devcontainer"),
    # Agents
    *("AGENTS.md", "CLAUDE*.md", "GEMINI.md", ".mcp.json"),
    *(".agents", ".claude", ".codex", ".copilot", ".cursor", ".gemini"),
    # Shells, interpreters and build tools
    *(".env", ".envrc", ".npmrc", ".Rprofile", ".pdbrc", "*.pth", "sitecustomize.py", "usercustomize.py"),
    *("ipython*_config.*", "jupyter_*config.*", "conftest.py", "setup.py", "pyproject.toml", "package.json"),
    *("Makefile", "noxfile.py", "tox.ini"),
)
_SENSITIVE = re.compile("|".join(map(fnmatch.translate, _NAMES)))
_WELL_KNOWN = (
    *(name for name in _NAMES if "*" not in name),
    *("CLAUDE.md", "CLAUDE.local.md", "ipython_config.py", "ipython_kernel_config.py", "jupyter_config.py"),
    *(f"jupyter_{program}_config.py" for program in ("server", "lab", "notebook")),
)
"""The names that are looked up one by one in a workspace that is too large to list."""
_OF_GIT = ("config", "config.worktree", "commondir", "hooks")
_MOST_LISTED = 5000
"""The most entries that are read from one folder. Every turn waits for this, twice."""
_MOST_FILES = 500
"""The most paths that are examined in one sensitive folder, and folders that are searched for a `.git`."""
_MOST_INSIDE = 5000
"""The most paths that are examined inside all sensitive folders together."""
_MOST_NAMED = 8

_Stamp = tuple[int, int, int] | Literal["folder", "missing"]
"""What a path names. For a file that is its inode, size and change time, which no program can set."""


@asynccontextmanager
async def watching(workspace: Path | None, publish: Callable[[Notice], None]) -> AsyncIterator[None]:
    """Report what changes during the block, however it ends. A scratch folder needs no watching."""
    before = await anyio.to_thread.run_sync(_Survey, workspace) if workspace else None
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            if before and (changed := await anyio.to_thread.run_sync(before.changes)):
                publish(Notice(_describe(changed)))


class _Survey:
    """A survey is one bounded look at the sensitive files of a workspace.

    In a large workspace it sees only a part, and the next survey may see another part. So it records what
    it looked at, and a file that it passed over never counts as new. Names are relative, with `/`.
    """

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._stamps: dict[str, _Stamp] = {}
        self._listings: dict[str, set[str]] = {}  # Only of folders that were read to their end.
        self._inside = 0
        entries = self._list("")
        self._examine_git(".git")  # First, while no limit is near.
        for name in _sensitive_names(entries):
            self._examine(name)
        if "" not in self._listings:
            for name in _well_known_names():
                self._examine(name)
        folders = (f"{entry.name}/" for entry in entries if entry.is_dir(follow_symlinks=False))
        for folder in islice(folders, _MOST_FILES):
            self._examine_git(f"{folder}.git")

    def changes(self) -> list[str]:
        """Look again, and return the files that have been made, changed or removed since this survey."""
        now = _Survey(self._workspace)
        before, after = self._files(), now._files()
        changed = {name for name, stamp in before.items() if (after.get(name) or self._stamp(name)) != stamp}
        return sorted(changed | {name for name in after.keys() - before.keys() if self._covers(name)})

    def _files(self) -> dict[str, _Stamp]:
        return {name: stamp for name, stamp in self._stamps.items() if isinstance(stamp, tuple)}

    def _covers(self, name: str) -> bool:
        """Tell whether this survey would have found a file of this name, had there been one."""
        if name in self._stamps:
            return True
        while name:
            folder, _, last = name.rpartition("/")
            if self._stamps.get(folder, "folder") != "folder" or last not in self._listings.get(
                folder, {last}
            ):
                return True
            name = folder
        return False

    def _examine_git(self, git: str) -> None:
        if os.path.isdir(self._workspace / git):  # noqa: PTH112 - Path's own may raise.
            self._stamps[git] = "folder"
            for name in _OF_GIT:
                self._examine(f"{git}/{name}")
        else:
            self._examine(git)

    def _examine(self, top: str) -> None:
        """Stamp a file, or a folder's files: breadth first, since settings lie near the top."""
        waiting = [top]
        for name in islice(waiting, _MOST_FILES):
            self._stamps[name] = self._stamp(name)
            self._inside += name != top
            if self._stamps[name] == "folder" and len(waiting) < _MOST_FILES and self._inside < _MOST_INSIDE:
                waiting += (f"{name}/{entry.name}" for entry in self._list(name))

    def _stamp(self, name: str) -> _Stamp:
        try:
            found = os.lstat(f"{self._workspace}/{name}")
        except OSError:
            return "missing"
        return "folder" if stat.S_ISDIR(found.st_mode) else (found.st_ino, found.st_size, found.st_ctime_ns)

    def _list(self, folder: str) -> list[os.DirEntry[str]]:
        with suppress(OSError), os.scandir(self._workspace / folder) as listing:
            entries = sorted(islice(listing, _MOST_LISTED + 1), key=lambda entry: entry.name)
            if len(entries) <= _MOST_LISTED:
                self._listings[folder] = {entry.name for entry in entries}
            return entries
        return []


def _describe(changed: list[str]) -> str:
    names = [name if name.isprintable() else ascii(name) for name in changed[:_MOST_NAMED]]
    more = f" and {len(changed) - _MOST_NAMED} more" if len(changed) > _MOST_NAMED else ""
    return (
        f"Changed during this turn: {', '.join(names)}{more}. Other programs run or obey such files "
        "outside any boundary, so look at the change before you go on."
    )


def _sensitive_names(entries: list[os.DirEntry[str]]) -> Iterator[str]:
    for entry in entries:
        module, _, suffix = entry.name.partition(".")
        if _SENSITIVE.match(entry.name):
            yield entry.name
        elif (not suffix or suffix.endswith(("py", "pyc", "so", "pyd"))) and _is_library(module):
            yield entry.name if suffix else f"{module}/__init__.py"


def _well_known_names() -> Iterator[str]:
    yield from _WELL_KNOWN
    for module in sys.stdlib_module_names.union(sys.modules.copy()):
        if "." not in module and _is_library(module):
            yield from (f"{module}.py", f"{module}/__init__.py")


def _is_library(module: str) -> bool:
    """Tell whether a file of this name would take a library's place: Python tries its own folder first."""
    if module in sys.stdlib_module_names:
        return True
    # Statically, since any attribute of a lazily loaded module would import it.
    spec = inspect.getattr_static(sys.modules[module], "__spec__", None) if module in sys.modules else None
    return "-packages" in (getattr(spec, "origin", None) or "")
