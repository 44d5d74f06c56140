"""Finds a provider's CLI."""

import importlib.util
import shutil
from pathlib import Path

from agentcell.driver import Driver
from agentcell.errors import NotInstalledError
from agentcell.workcell.sandbox.boundary import Boundary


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
