"""A provider's private home, which belongs to one process and is removed with it."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from agentcell.driver import ProviderSpec, open_below
from agentcell.errors import UsageError

LAUNCHERS = "agentcell-servers"
"""The folder of a home with the scripts that start MCP servers."""


class Home:
    """A folder with a provider's home, a temporary folder and a spare workspace in it.

    Only this user can open it.
    """

    def __init__(self, baseline: Path | None = None) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="agentcell-")).resolve()
        self.path, self.temporary, self.scratch = (self.root / name for name in ("home", "tmp", "workspace"))
        for folder in (self.path, self.temporary, self.scratch):
            folder.mkdir()
        self._expected = {self.path, self.temporary, self.scratch}
        self._baseline = _files_below(baseline) if baseline else {}
        self.write(self._baseline)

    @property
    def intact(self) -> bool:
        """Whether its folders, and each file that was written or read here, have escaped a temp cleaner."""
        return all(map(os.path.lexists, self._expected))

    def write(self, files: Mapping[str, bytes]) -> None:
        """Add files. None may lie outside the home, or replace one that is there."""
        for name, content in files.items():
            target = self.path / PurePosixPath(name)
            if not target.resolve().is_relative_to(self.path) or target.exists():
                raise UsageError(
                    f"{name!r} is reserved, or lies outside the provider's home. Use another name."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            self._expected.add(target)
            if content.startswith(b"#!"):  # A skill's scripts must stay runnable.
                target.chmod(0o700)

    def read(self, pattern: str) -> dict[str, bytes]:
        """Return the files that match a glob.

        Links are passed over: the agent could point one at a secret.
        """
        found = {}
        for file in sorted(self.path.glob(pattern)):
            if file.is_file() and file.resolve() == file:
                with open_below(self.path, file) as opened:
                    found[file.relative_to(self.path).as_posix()] = opened.read()
                self._expected.add(file)
        return found

    def policy(self, spec: ProviderSpec) -> list[Path]:
        """Return the files and folders that say what the provider may do.

        A folder that is missing is made.
        """
        names = [*self._baseline, *spec.policy, *([f"{spec.skills}/"] if spec.skills else [])]
        names += [LAUNCHERS] if (self.path / LAUNCHERS).is_dir() else []
        for name in names:
            if name.endswith("/"):
                (self.path / name).mkdir(parents=True, exist_ok=True)
                self._expected.add(self.path / name)
        return [self.path / name for name in names]

    def spare_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)


def _files_below(folder: Path) -> dict[str, bytes]:
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
