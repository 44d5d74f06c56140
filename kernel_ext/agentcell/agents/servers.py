"""External MCP servers, given the way that MCP clients' configuration files give them."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from agentcell.driver import HOST_SERVER, MCPServer
from agentcell.errors import UsageError
from agentcell.workcell.plan import read_text

_SHAPE = (
    "Give each server a URL, {'url': ..., 'headers': ...} or {'command': ..., 'args': [...], 'env': ...}."
)


def load_servers(source: Mapping[str, Any] | str | PathLike[str]) -> dict[str, MCPServer]:
    """Read a mapping of names to servers, or a JSON file of one. Either may wrap it in `mcpServers`."""
    entries: Any = source
    if isinstance(source, str | PathLike):
        try:
            entries = json.loads(read_text(Path(source).expanduser()))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{source} is not valid JSON: {error}. Correct it there.") from None
    if isinstance(entries, Mapping):
        entries = entries.get("mcpServers", entries)
    if not isinstance(entries, Mapping):
        raise UsageError(f"mcp takes servers by name. {_SHAPE}")
    return {name: _server(name, entry) for name, entry in entries.items()}


def _server(name: str, entry: object) -> MCPServer:
    if name == HOST_SERVER or not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", str(name)):
        raise UsageError(
            f"An MCP server cannot be called {name!r}. Use another name of letters, digits and hyphens."
        )
    try:
        server = TypeAdapter(MCPServer).validate_python({"url": entry} if isinstance(entry, str) else entry)
    except ValidationError as error:
        problem = error.errors()[0]  # Not the whole error: it would quote the headers.
        where = ".".join(map(str, (name, *problem["loc"])))
        raise UsageError(f"MCP server {where}: {problem['msg']}. {_SHAPE}") from None
    if bool(server.command) == server.url.startswith(("http://", "https://")):
        raise UsageError(f"MCP server {name!r} needs either an http(s) URL or a command. {_SHAPE}")
    return server
