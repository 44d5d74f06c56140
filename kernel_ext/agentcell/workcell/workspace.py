"""The folder that an agent works in, and the text files that a user gives it."""

import re
from pathlib import Path

from agentcell.errors import UsageError

_MAX_TEXT_BYTES = 2**20


def choose_workspace(path: Path) -> Path | None:
    """Return the folder that the agent gets, or `None` if it holds the user's home, and so their keys."""
    folder = path.expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"The workspace {folder} is not a folder. Create it, or name another.")
    if re.search("[\ud800-\udfff]", str(folder)):  # How Python holds the bytes that are not UTF-8.
        raise UsageError(f"The workspace's path {str(folder)!r} is not UTF-8, as providers need. Rename it.")
    return None if Path.home().resolve().is_relative_to(folder) else folder


def read_text(file: Path, limit: int = _MAX_TEXT_BYTES) -> str:
    """Read a text file that a user wrote."""
    try:
        if file.stat().st_size > limit:
            raise UsageError(f"{file} is larger than {limit >> 20} MiB. Shorten it.")
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    if text is None or "\0" in text:  # UTF-16 can pass for UTF-8 with a zero behind every letter.
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.")
    return text
