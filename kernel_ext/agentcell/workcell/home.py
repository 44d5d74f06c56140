"""A provider's private home: made for one process, and removed with it."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from agentcell.errors import UsageError


class Home:
    """A folder that only this user can open, with a home, a temporary folder and a spare workspace in it."""

    def __init__(self, baseline: Path | None) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="agentcell-")).resolve()
        self.path, self.temporary, self.scratch = (self.root / name for name in ("home", "tmp", "workspace"))
        for folder in (self.path, self.temporary, self.scratch):
            folder.mkdir()
        if baseline:
            files = (file for file in baseline.rglob("*") if file.is_file())
            self.write({file.relative_to(baseline).as_posix(): file.read_bytes() for file in files})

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
            if content.startswith(b"#!"):  # A skill's scripts must stay runnable.
                target.chmod(0o700)

    def read(self, pattern: str) -> dict[str, bytes]:
        """The files that match a glob. Links are passed over: the agent could point one at a secret."""
        files = (
            file for file in sorted(self.path.glob(pattern)) if file.is_file() and file.resolve() == file
        )
        return {file.relative_to(self.path).as_posix(): file.read_bytes() for file in files}

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
