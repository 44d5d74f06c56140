"""Decides, before anything starts, where and with what a provider will run."""

import importlib.util
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentcell.driver import Driver, MCPServer
from agentcell.errors import NotInstalledError, UsageError
from agentcell.workcell.boundary import Boundary
from agentcell.workcell.credentials import Access
from agentcell.workcell.state import private_paths

_MAX_TEXT_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The process signature: two turns can share a provider process if their plans are equal."""

    driver: Driver
    executable: Path
    access: Access
    boundary: Boundary
    secrets: tuple[Path, ...]
    """Files that the provider must not see, even if they lie in its workspace."""
    workspace: Path | None
    """`None` stands for a scratch folder."""
    model: str | None
    instructions: str
    skills: Mapping[str, bytes] = field(repr=False)
    """Files by their path below the provider's skills folder."""
    servers: Mapping[str, MCPServer]
    tools: tuple[Mapping[str, Any], ...]
    """The host's tools as MCP lists them. Providers read that list once, at their start."""
    output_schema: Mapping[str, Any] | None
    bare: bool = False
    """Whether the provider's own tools are switched off."""


def executable_within(boundary: Boundary, driver: Driver) -> Path:
    """An image brings its own CLIs, and finds them on its own PATH."""
    if boundary.image_id:
        return Path(driver.executable or driver.spec.command)
    return find_executable(driver)


def find_executable(driver: Driver) -> Path:
    """The named program, else the one on PATH, else the one in the vendor's wheel."""
    spec = driver.spec
    if driver.executable:
        if found := shutil.which(Path(driver.executable).expanduser()):
            return Path(found).absolute()
        raise NotInstalledError(
            f"{driver.executable} is not a program. Correct executable=, or leave it out."
        )
    if found := shutil.which(spec.command) or _bundled(spec.bundled):
        return Path(found).absolute()
    raise NotInstalledError(
        f"{spec.title} is not installed: no `{spec.command}` on PATH. Run `{spec.install}`."
    )


def _bundled(location: str | None) -> str | None:
    package, _, path = (location or "").partition("/")
    module = importlib.util.find_spec(package) if package else None
    return shutil.which(Path(module.origin).parent / path) if module and module.origin else None


def choose_workspace(path: Path) -> Path | None:
    """The folder to hand over. One that holds the user's home holds their keys too, and never is."""
    folder = path.expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"The workspace {folder} is not a folder. Create it, or name another.")
    return None if Path.home().resolve().is_relative_to(folder) else folder


def workspace_instructions(workspace: Path | None, names: tuple[str, ...]) -> list[str]:
    """The text of the workspace's instruction files. No link is followed to what the agent may not see."""
    private = [path.resolve() for path in private_paths()]
    files = dict.fromkeys((workspace / name).resolve() for name in names) if workspace else {}
    return [
        f"# Instructions from {file.name}\n\n{read_text(file)}"
        for file in files
        if workspace and file.is_file() and file.is_relative_to(workspace)
        if not any(file.is_relative_to(path) and not workspace.is_relative_to(path) for path in private)
    ]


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
