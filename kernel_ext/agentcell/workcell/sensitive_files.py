"""Finds changes to the files of a workspace that other programs run or obey without being asked to.

No boundary can stop those: the workspace is the agent's to write. So a turn reports them.
"""

import fnmatch
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import islice
from pathlib import Path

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
_OF_GIT = ("config", "config.worktree", "commondir", "hooks")
_MOST_FILES = 500
"""Of one folder, and of the folders that are searched for a repository: every turn waits for this."""
_MOST_NAMED = 8


@asynccontextmanager
async def watching(workspace: Path | None, publish: Callable[[Notice], None]) -> AsyncIterator[None]:
    """Report what changes during the block, however it ends. A scratch folder needs no watching."""
    before = await anyio.to_thread.run_sync(_snapshot, workspace) if workspace else {}
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            after = await anyio.to_thread.run_sync(_snapshot, workspace) if workspace else {}
        if changed := sorted({name for name, _ in before.items() ^ after.items()}):
            publish(Notice(_describe(changed)))


def _snapshot(workspace: Path) -> dict[str, tuple[int, int, int]]:
    """What each sensitive file is like. No program can set a file's change time."""
    found = {}
    for path in _sensitive(workspace):
        for file in _files(path):
            with suppress(OSError):
                stat = file.lstat()
                found[file.relative_to(workspace).as_posix()] = (stat.st_ino, stat.st_size, stat.st_ctime_ns)
    return found


def _describe(changed: list[str]) -> str:
    names = [name if name.isprintable() else ascii(name) for name in changed[:_MOST_NAMED]]
    more = f" and {len(changed) - _MOST_NAMED} more" if len(changed) > _MOST_NAMED else ""
    return (
        f"Changed during this turn: {', '.join(names)}{more}. Other programs run or obey such files "
        "outside any boundary, so look at the change before you go on."
    )


def _sensitive(workspace: Path) -> Iterator[Path]:
    entries = _entries(workspace)
    for entry in entries:
        module, _, suffix = entry.name.partition(".")
        if _SENSITIVE.match(entry.name):
            yield Path(entry)
        elif _is_library(module) and (not suffix or suffix.endswith(("py", "pyc", "so", "pyd"))):
            yield Path(entry) if suffix else Path(entry, "__init__.py")
    folders = (Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False))
    for folder in (workspace, *islice(folders, _MOST_FILES)):
        git = folder / ".git"
        yield from (git / name for name in _OF_GIT) if os.path.isdir(git) else [git]  # noqa: PTH112


def _is_library(module: str) -> bool:
    """Python looks in its working folder first, so a file of such a name takes the library's place."""
    origin = getattr(getattr(sys.modules.get(module), "__spec__", None), "origin", None) or ""
    return module in sys.stdlib_module_names or "-packages" in origin


def _files(path: Path) -> Iterator[Path]:
    """Breadth first, since settings lie near the top. Links are not followed."""
    waiting = [path]
    for each in islice(waiting, _MOST_FILES):
        if os.path.isdir(each) and not each.is_symlink():  # noqa: PTH112 - this one never raises.
            waiting += map(Path, _entries(each))
        else:
            yield each


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []
