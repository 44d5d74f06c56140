"""The installed providers, which register in an entry point group, and the default thread store."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from agentcell.driver import Driver, InProcessDriver, ProviderSpec
from agentcell.errors import (
    AgentcellError,
    NotInstalledError,
    SetupError,
    UnknownProviderError,
    UnsupportedProviderError,
    UsageError,
)
from agentcell.workcell.credentials import find_access
from agentcell.workcell.launch.command import find_executable
from agentcell.workcell.paths import state_folder
from agentcell.workcell.sandbox.boundary import choose_boundary

if TYPE_CHECKING:
    from agentcell.threads.sql_store import SQLStore

_SCAFFOLDS = ("antigravity",)
"""Names that are reserved for an adapter that does not exist yet."""


@cache
def _entries() -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in sorted(entry_points(group="agentcell.drivers"))}


def provider_names() -> list[str]:
    return list(_entries())


def load_driver(name: str) -> Driver:
    """The provider of that name, with its default settings."""
    entry = _entries().get(name.strip().lower())
    if entry is None and name.strip().lower() in _SCAFFOLDS:
        raise UnsupportedProviderError(
            f"{name} is planned, but has no adapter yet. Use one of: {', '.join(_entries())}."
        )
    if entry is None:
        raise UnknownProviderError(f"There is no provider {name!r}. Use one of: {', '.join(_entries())}.")
    try:
        driver = entry.load()()
    except Exception as error:
        raise SetupError(
            f"The adapter {entry.value} does not load: {error}. Reinstall its package."
        ) from error
    return checked_driver(driver)


def checked_driver(driver: object) -> Driver:
    """Return the driver if it has a complete spec. Without one, its credentials and flags are unknown."""
    if not isinstance(driver, Driver):
        raise UsageError(f"{driver!r:.80} is not a provider. Give a name, or a Driver such as Claude().")
    if not isinstance(getattr(driver, "spec", None), ProviderSpec):
        raise UnsupportedProviderError(
            f"{type(driver).__name__} has no ProviderSpec. Give it one, as `spec`."
        )
    needed = ["name", "title", *["command"] * (not isinstance(driver, InProcessDriver)), "install", "codec"]
    if blank := ", ".join(name for name in needed if not getattr(driver.spec, name).strip()):
        raise UnsupportedProviderError(f"The spec of {type(driver).__name__} is incomplete. Set its {blank}.")
    return driver


def first_ready_driver(boundary: str = "auto") -> Driver:
    """The first provider whose CLI is installed and has a credential. Else the error of the nearest."""
    problems: list[tuple[bool, AgentcellError]] = []
    for name in _entries():
        installed = False
        try:
            driver = load_driver(name)
            if isinstance(driver, InProcessDriver):
                continue  # It has no shell and no default model, so only those who name it get it.
            _require_cli(driver, boundary)
            installed = True
            find_access(driver)
        except AgentcellError as error:
            problems.append((installed, error))
        else:
            return driver
    if not problems:
        raise SetupError("No provider adapter is registered. Reinstall agentcell with pip.")
    raise max(problems, key=lambda problem: problem[0])[1]


def _require_cli(driver: Driver, boundary: str) -> None:
    """Raise unless this machine or the image has the CLI. The image comes last: that starts a process."""
    try:
        find_executable(driver)
    except NotInstalledError:
        if not choose_boundary(boundary).image_id:
            raise


def default_store() -> "SQLStore":
    """The store of notebooks and of the command line."""
    return _store_in(state_folder())


@cache
def _store_in(folder: Path) -> "SQLStore":
    from agentcell.threads.sql_store import SQLStore

    return SQLStore(folder / "threads.db")
