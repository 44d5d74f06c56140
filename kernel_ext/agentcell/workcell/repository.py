"""The Git repository around a workspace, and the user's saved answer to whether agents may read it."""

import hashlib
import json
import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from agentcell.workcell.paths import state_folder

_VERSION = 1


def repository_above(workspace: Path | None) -> Path | None:
    """Return the root of the repository, if the workspace lies below one.

    One that holds the user's home does not count. Nor does another user's, which Git would not trust either.
    """
    if workspace is None:
        return None
    home = Path.home().resolve()
    for folder in takewhile(lambda each: not home.is_relative_to(each), (workspace, *workspace.parents)):
        with suppress(OSError):
            is_own = (folder / ".git").stat().st_uid == workspace.stat().st_uid
            return folder if is_own and folder != workspace else None
    return None


def saved_answer(root: Path) -> bool | None:
    """Return whether the user has chosen to show a repository. `None` if they have not said."""
    with suppress(OSError, ValueError):
        match json.loads(_file(root).read_bytes()):
            case {"version": 1, "is_shown": bool(is_shown)}:
                return is_shown
    return None


def save_answer(root: Path, *, is_shown: bool) -> None:
    for folder in (state_folder(), _file(root).parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _file(root).write_text(json.dumps({"version": _VERSION, "root": str(root), "is_shown": is_shown}))


def forget_answer(root: Path) -> None:
    _file(root).unlink(missing_ok=True)


def _file(root: Path) -> Path:
    return state_folder() / "repositories" / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:32]}.json"
