"""The defaults that `agentcell import` has saved in `AGENTCELL_HOME`: one file for each client."""

import tempfile
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from agentcell.agents.inputs.instructions import headed
from agentcell.agents.inputs.mcp_config import ImportedServers
from agentcell.agents.inputs.skills import ImportedSkill
from agentcell.agents.options import SharedOptions
from agentcell.driver import Driver, InProcessDriver
from agentcell.errors import SetupError
from agentcell.workcell.paths import state_folder

CLIENTS = ("claude", "codex")


class Imported(BaseModel, defer_build=True):
    """What was taken from one client."""

    version: Literal[1]
    servers_file: Path
    """Where the servers were copied from. It tells how their variables are spelt."""
    servers: dict[str, Any]
    """As they were written there, with no variable filled in."""
    skills: list[Path]
    instructions: dict[str, str]
    """Each file's text, by its name."""


def imported_options(driver: Driver) -> SharedOptions:
    """Return all that was imported, as options. Where two names clash, the driver's own client wins."""
    clients = sorted(CLIENTS, key=lambda client: client != driver.spec.name)
    found = [each for each in map(_read, clients) if each]
    options: SharedOptions = {}
    if servers := {each.servers_file: each.servers for each in reversed(found) if each.servers}:
        options["mcp"] = ImportedServers(servers)
    if found and (driver.spec.skills or isinstance(driver, InProcessDriver)):
        options["skills"] = [ImportedSkill(folder) for each in found for folder in each.skills]
    if names := {text: name for each in found for name, text in each.instructions.items()}:
        options["instructions"] = "\n\n".join(
            headed(f"the user's {name}", text) for text, name in names.items()
        )
    return options


def save(client: str, imported: Imported) -> Path:
    """Replace what was imported from a client. Only this user can read it, since a server may have a key."""
    file = _file(client)
    try:
        for folder in (state_folder(), file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, delete=False) as new_file:
            new_file.write(imported.model_dump_json(indent=2))
        return Path(new_file.name).replace(file)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}. Check AGENTCELL_HOME.") from None


def is_saved(client: str) -> bool:
    return _file(client).is_file()


def remove(client: str) -> bool:
    """Delete what was imported from a client. Returns whether there was anything."""
    try:
        _file(client).unlink()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise SetupError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    return True


def _read(client: str) -> Imported | None:
    try:
        content = _file(client).read_bytes()
        return Imported.model_validate_json(content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError):  # Not chained: the cause would quote the file.
        raise SetupError(
            f"{_file(client)} is damaged, unreadable or from a newer agentcell. "
            f"Run `agentcell import {client}` again, or with --remove."
        ) from None


def _file(client: str) -> Path:
    return state_folder() / "imported" / f"{client}.json"
