"""External MCP servers, read from the form that MCP clients' configuration files have."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from agentcell.driver import HOST_SERVER, MCPServer
from agentcell.errors import UsageError
from agentcell.workcell.workspace import read_text

_KEYS = ("url", "headers", "command", "args", "env", "type", "disabled", "description")
_SHAPE = (
    "Give each server a URL, {'url': ..., 'headers': ...} or {'command': ..., 'args': [...], 'env': ...}."
)


def load_servers(source: Mapping[str, Any] | str | PathLike[str]) -> dict[str, MCPServer]:
    """Read a mapping of names to servers, or a JSON file of one. Either may have a wrapping key."""
    entries: Any = source
    if isinstance(source, str | PathLike):
        try:
            entries = json.loads(read_text(Path(source)))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{source} is not valid JSON: {error}. Correct it there.") from None
    if isinstance(entries, Mapping):
        entries = entries.get("mcpServers", entries)
    if isinstance(entries, Mapping) and _by_name(entries.get("servers")):  # As VS Code writes it.
        entries = entries["servers"]
    if not isinstance(entries, Mapping):
        raise UsageError(f"mcp takes servers by name. {_SHAPE}")
    return {name: _server(name, entry) for name, entry in entries.items() if not _disabled(entry)}


def _by_name(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(entry, Mapping) for entry in value.values())


def _disabled(entry: object) -> bool:
    return isinstance(entry, Mapping) and bool(entry.get("disabled"))


def _refuse_the_unsupported(name: str, entry: Mapping[str, Any]) -> None:
    """Raise `UsageError` for a setting that is not supported.

    If it were ignored, a list of allowed tools or a misspelt key would give another server than was meant.
    """
    for key in entry:
        if key not in _KEYS:
            raise UsageError(f"MCP server {name!r} has the setting {key!r}, which is not supported. {_SHAPE}")
    if entry.get("type") == "sse":
        raise UsageError(f"MCP server {name!r} has the type 'sse'. Use its streamable HTTP address instead.")


def _server(name: str, entry: object) -> MCPServer:
    if name == HOST_SERVER or not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", str(name)):
        raise UsageError(
            f"An MCP server cannot be called {name!r}. Use another name of letters, digits and hyphens."
        )
    if isinstance(entry, Mapping):
        _refuse_the_unsupported(name, entry)
    try:
        server = TypeAdapter(MCPServer).validate_python({"url": entry} if isinstance(entry, str) else entry)
    except ValidationError as error:
        problem = error.errors()[0]  # Not the whole error: it would quote the headers.
        where = ".".join(map(str, (name, *problem["loc"])))
        raise UsageError(f"MCP server {where}: {problem['msg']}. {_SHAPE}") from None
    if bool(server.command) == server.url.startswith(("http://", "https://")):
        raise UsageError(f"MCP server {name!r} needs either an http(s) URL or a command. {_SHAPE}")
    return server
