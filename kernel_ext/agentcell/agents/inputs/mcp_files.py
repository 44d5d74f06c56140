"""The files in which MCP clients keep their servers: JSON, with or without comments, and Codex's TOML."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentcell.errors import UsageError
from agentcell.workcell.workspace import read_text

_MAX_BYTES = 64 * 2**20
"""Claude Code keeps its servers in one file with much else."""
_MAX_COMMENTED_CHARACTERS = 200_000
"""The parser for JSON with comments is slow."""


def read_settings(file: Path) -> Any:
    """Parse a client's settings. No error quotes them, since they may hold secrets."""
    text, is_toml = read_text(file, _MAX_BYTES), file.suffix.lower() == ".toml"
    try:
        return tomllib.loads(text) if is_toml else _parse_json(text)
    except (ValueError, RecursionError) as error:
        where = str(error).replace("<string>:", "line ")
        raise UsageError(
            f"{file} is not valid {'TOML' if is_toml else 'JSON'}: {where}. Correct it there."
        ) from None


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        if len(text) > _MAX_COMMENTED_CHARACTERS:
            raise
    import json5

    return json5.loads(text)


def servers_in(settings: object) -> Mapping[str, Any] | None:
    """Return the servers of any client's settings, by name. `None` if no client keeps them there."""
    match settings:
        case {"mcpServers": Mapping() as servers, "mcp": Mapping() as rules}:  # Gemini CLI
            allowed, excluded = rules.get("allowed") or servers, rules.get("excluded") or ()
            return {
                name: entry for name, entry in servers.items() if name in allowed and name not in excluded
            }
        case {"mcpServers": Mapping() as servers} | {"mcp_servers": Mapping() as servers}:
            return servers
        case (  # VS Code. A server may itself be called `servers`.
            {"servers": Mapping() as servers}
            | {"mcp": {"servers": Mapping() as servers}}
            | {"mcp.servers": Mapping() as servers}
        ) if all(isinstance(entry, Mapping) for entry in servers.values()):
            return servers
    return None
