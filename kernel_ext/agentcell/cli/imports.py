"""The command `import`, which makes a client's own MCP servers, skills and instructions the defaults.

It opens only the files named here, and none of those in which a client keeps its login.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentcell._text import plural
from agentcell.agents import imported
from agentcell.agents.inputs.instructions import InstructionFiles, has_imports
from agentcell.agents.inputs.mcp_config import usable_name
from agentcell.agents.inputs.mcp_entry import is_disabled, read_entry
from agentcell.agents.inputs.mcp_files import read_settings, servers_in
from agentcell.agents.inputs.skills import read_skill
from agentcell.cli.terminal import confirm, say, say_table
from agentcell.errors import UsageError
from agentcell.workcell.redaction import bare_url

_Row = tuple[str, str, str]


@dataclass(frozen=True)
class _Places:
    """Where a client keeps a user's global settings."""

    folder: Path
    servers: Path
    skills: tuple[Path, ...]
    skill_depth: int
    """How many folders deep it looks for skills."""
    instructions: tuple[str, ...]
    """Names in `folder`. The first file that has any text counts."""


def import_(client: str, *, yes: bool, remove: bool) -> None:
    if remove:
        say(f"{'Removed what' if imported.remove(client) else 'Nothing'} was imported from {client}.")
        return
    places, rows = _places(client), list[_Row]()
    settings = read_settings(places.servers) if places.servers.is_file() else {}
    found = imported.Imported(
        version=1,
        servers_file=places.servers,
        servers=_servers(settings, rows),
        skills=_skills(places, settings, rows),
        instructions=_instructions(places, rows),
    )
    rows += _servers_of_projects(settings)
    if rows:
        say_table(rows)
    if not (found.servers or found.skills or found.instructions):
        say(f"There is nothing to import in {places.folder} and {places.servers}.")
        if imported.is_saved(client):
            say(f"What was imported before stays. To undo it: `agentcell import {client} --remove`.")
    elif yes or _is_confirmed():
        say(f"Saved in {imported.save(client, found)}. To undo: `agentcell import {client} --remove`.")
    else:
        say("Nothing was imported.")


def _places(client: str) -> _Places:
    home = Path.home()
    named = os.environ.get("CLAUDE_CONFIG_DIR" if client == "claude" else "CODEX_HOME")
    folder = Path(named).expanduser().absolute() if named else home / f".{client}"
    if client == "claude":
        return _Places(
            folder, (folder if named else home) / ".claude.json", (folder / "skills",), 1, ("CLAUDE.md",)
        )
    skills = (folder / "skills", home / ".agents" / "skills")
    return _Places(folder, folder / "config.toml", skills, 3, ("AGENTS.override.md", "AGENTS.md"))


def _servers(settings: object, rows: list[_Row]) -> dict[str, Any]:
    servers = {}
    for name, written in (servers_in(settings) or {}).items():
        if is_disabled(written):
            continue
        try:
            usable_name(name)
            entry = read_entry(name, written)
        except UsageError as error:
            rows.append(("Left out", name, str(error)))
        else:  # Arguments, headers and a URL's path may hold a key.
            servers[name] = written
            rows.append(("MCP server", name, entry.command or "/".join(bare_url(entry.url).split("/")[:3])))
    return servers


def _servers_of_projects(settings: object) -> Iterator[_Row]:
    """Yield a row for each server that is for one folder, as `claude mcp add` makes them by default."""
    match settings:
        case {"projects": dict(projects)}:
            for folder, project in projects.items():
                for name in servers_in(project) or ():
                    yield "Left out", name, f"It is only for {folder}. Add it again with --scope user."


def _skills(places: _Places, settings: object, rows: list[_Row]) -> list[Path]:
    switched_off = set()
    match settings:
        case {"skills": {"config": list(entries)}}:  # Codex
            switched_off = {Path(str(each.get("path"))) for each in entries if is_disabled(each)}
    folders: dict[str, Path] = {}
    for folder in (each for place in places.skills for each in _skills_below(place, places.skill_depth)):
        if switched_off & {folder, folder / "SKILL.md"}:
            continue
        try:
            if folder.name in folders:
                raise UsageError(f"{folder} has the name of {folders[folder.name]}.")
            read_skill(folder)
        except UsageError as error:
            rows.append(("Left out", folder.name, str(error)))
        else:
            folders[folder.name] = folder
            rows.append(("Skill", folder.name, str(folder)))
    return list(folders.values())


def _skills_below(place: Path, depth: int) -> Iterator[Path]:
    for folder in sorted(place.glob("[!.]*")) if depth else ():
        if os.path.isfile(folder / "SKILL.md"):  # noqa: PTH113 - Path's raises for a closed folder.
            yield folder
        else:
            yield from _skills_below(folder, depth - 1)


def _instructions(places: _Places, rows: list[_Row]) -> dict[str, str]:
    def tell(problem: str) -> None:
        rows.append(("Left out", "", problem))

    for name in places.instructions:
        # Only prose is followed, so that no import can lead to a login.
        reader = InstructionFiles(lambda file: file.suffix == ".md", "Markdown files", tell)
        if (file := places.folder / name).is_file():
            reader.read(file.resolve(), with_imports=has_imports(name))
        if any(map(str.strip, reader.texts.values())):
            texts = {
                os.path.relpath(path, file.resolve().parent): text for path, text in reader.texts.items()
            }
            rows += [("Instructions", label, plural(len(text), "character")) for label, text in texts.items()]
            return texts
    return {}


def _is_confirmed() -> bool:
    question = "Make these the defaults of every notebook, with every provider?"
    return confirm(question, "Nobody can answer here, so nothing was imported. Add --yes.")
