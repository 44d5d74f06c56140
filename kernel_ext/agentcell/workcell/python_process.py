"""A process of this Python in a boundary with no network, an empty environment and a read-only workspace."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from agentcell.errors import SetupError
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import Process
from agentcell.workcell.sandbox.boundary import Boundary
from agentcell.workcell.sandbox.mount_rules import python_spec, replaceable_paths
from agentcell.workcell.watched_paths import WatchedPaths


@dataclass(frozen=True)
class PythonPlan:
    """What such a process may see. `secrets` are hidden, and with no `workspace` it has an empty folder."""

    boundary: Boundary
    workspace: Path | None
    secrets: tuple[Path, ...]

    @property
    def is_possible(self) -> bool:
        """Elsewhere than on Linux, a container cannot run this machine's Python."""
        return self.boundary.sandbox is not None and sys.platform == "linux"

    def shows(self, path: Path) -> bool:
        """Whether a path lies in the user's own folders that the process sees."""
        folders = filter(None, (self.workspace, *self.boundary.read))
        return any(Path(os.path.normpath(path)).is_relative_to(folder) for folder in folders)


class PythonProcess:
    """The process with its folders. Whoever makes it closes it.

    Attributes:
        inbox: A folder that we write, and that it can only read.
    """

    def __init__(self, plan: PythonPlan) -> None:
        self._plan = plan
        self._home = Home()
        self.inbox = self._home.spare_folder()
        self._watched = WatchedPaths(())
        self._process: Process | None = None

    @property
    def is_usable(self) -> bool:
        """Whether it has not ended, and its folders and protections are still in place."""
        has_ended = self._process is not None and self._process.returncode is not None
        return not has_ended and self._watched.unchanged and self._home.intact

    async def start(self, arguments: Sequence[str]) -> Process:
        """Start Python with these arguments. Raises `SetupError`."""
        plan, home = self._plan, self._home
        try:
            with ExitStack() as undo:
                undo.callback(home.remove)
                _copy_font_list(home)
                workspace = plan.workspace or home.scratch
                spec = python_spec(arguments, plan.boundary, plan.secrets, home, workspace, self.inbox)
                self._watched = WatchedPaths(replaceable_paths(plan.boundary, plan.secrets, plan.workspace))
                self._process = await Process.start(spec, plan.boundary.sandbox, home.root)
                undo.pop_all()
        except OSError as error:
            raise SetupError(
                f"Cannot start Python in a boundary: {error}. Check that TMPDIR has room."
            ) from error
        return self._process

    async def close(self) -> None:
        """End it and all that it started. Bounded, and safe under cancellation."""
        if self._process:
            await self._process.close()
        self._watched.close()
        self._home.remove()


def _copy_font_list(home: Home) -> None:
    """Without its list, matplotlib would read every font on the machine again."""
    ours = Path(os.environ.get("MPLCONFIGDIR") or platformdirs.user_cache_path("matplotlib"))
    (theirs := home.path / ".cache" / "matplotlib").mkdir(parents=True)
    for file in ours.glob("fontlist-*.json"):
        if not file.is_symlink():
            shutil.copy(file, theirs)
