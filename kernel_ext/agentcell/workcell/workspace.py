"""The folder that an agent works in, and the text files that a user gives it."""

import os
import re
from pathlib import Path

from agentcell.errors import UsageError
from agentcell.workcell.paths import private_paths
from agentcell.workcell.repository import repository_above

_MAX_TEXT_BYTES = 2**20


def choose_workspace(path: Path) -> Path | None:
    """Return the folder that the agent gets, or `None` if it holds the user's home, and so their keys."""
    folder = path.expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"The workspace {folder} is not a folder. Create it, or name another.")
    if re.search("[\ud800-\udfff]", str(folder)):  # How Python holds the bytes that are not UTF-8.
        raise UsageError(f"The workspace's path {str(folder)!r} is not UTF-8, as providers need. Rename it.")
    return None if Path.home().resolve().is_relative_to(folder) else folder


def workspace_instructions(workspace: Path | None, names: tuple[str, ...]) -> list[str]:
    """Return the text of the instruction files, from the repository's root down to the workspace.

    No link is followed to what the agent may not see, unless that is Markdown of the repository.
    """
    if workspace is None:
        return []
    root = repository_above(workspace) or workspace
    private = [path.resolve() for path in private_paths() if not workspace.is_relative_to(path.resolve())]
    folders = [each for each in (*reversed(workspace.parents), workspace) if each.is_relative_to(root)]
    files = dict.fromkeys(
        file
        for folder in folders
        for file in (Path(os.path.realpath(folder / name)) for name in names)
        if file.is_relative_to(workspace)
        or (folder != workspace and file.is_relative_to(root) and file.suffix == ".md")
    )
    return [
        f"# Instructions from {_label(file, workspace)}\n\n{read_text(file)}"
        for file in files
        if file.is_file() and not any(map(file.is_relative_to, private))
    ]


def _label(file: Path, workspace: Path) -> str:
    return file.name if file.is_relative_to(workspace) else os.path.relpath(file, workspace)


def read_text(file: Path) -> str:
    """Read a text file that a user wrote."""
    try:
        if file.stat().st_size > _MAX_TEXT_BYTES:
            raise UsageError(f"{file} is larger than {_MAX_TEXT_BYTES >> 20} MiB. Shorten it.")
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    if text is None or "\0" in text:  # UTF-16 can pass for UTF-8 with a zero behind every letter.
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.")
    return text
