"""The script through which a provider starts an MCP server, so that every provider starts it alike.

Left to themselves, some providers take no working folder, each fills in variables in its own way, and none
says why a server ended.
"""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentcell.driver import MCPServer, open_below
from agentcell.errors import UsageError
from agentcell.workcell.launch.home import LAUNCHERS, Home

SHELL = "/bin/sh"
_EXIT = "agentcell-exit-code"
_TAIL_BYTES = 16_000


def with_launchers(servers: Mapping[str, MCPServer], home: Home, workspace: Path) -> dict[str, MCPServer]:
    """Write a script for each server that is a command, and return the servers as the provider gets them."""
    if os.name == "nt":
        for name in (name for name, server in servers.items() if server.cwd):
            raise UsageError(f"On Windows the MCP server {name!r} cannot have a cwd. Use absolute paths.")
        return dict(servers)
    return {
        name: _launched(name, server, home, workspace) if server.command else server
        for name, server in servers.items()
    }


def command_words(server: MCPServer) -> list[str]:
    """Return a server's command for a shell, which would drop a variable with a name such as `db.url`."""
    odd = [f"{key}={value}" for key, value in server.env.items() if not key.isidentifier()]
    return [*(["env", *odd] if odd else []), server.command, *server.args]


def _launched(name: str, server: MCPServer, home: Home, workspace: Path) -> MCPServer:
    # Other values stay out of the file, where a command could read them.
    fragile = {key: value for key, value in server.env.items() if "$" in value and key.isidentifier()}
    log, command = shlex.quote(str(_log(name, home))), shlex.join(command_words(server))
    lines = [
        f"rm -f {log}",  # A provider may start it again while the last one is still ending.
        f"exec 2>{log}",
        *(f"export {key}={shlex.quote(value)}" for key, value in fragile.items()),
        f"cd {shlex.quote(str(workspace / server.cwd))} && (exec {command})",
        f'printf "\\n{_EXIT} %d\\n" $? >&2',
    ]
    script = f"{LAUNCHERS}/{name}.sh"
    home.write({script: os.fsencode("\n".join(lines) + "\n")})
    env = {key: value for key, value in server.env.items() if key not in fragile}
    return replace(server, command=SHELL, args=(str(home.path / script),), env=env, cwd="")


def server_output(name: str, home: Home) -> tuple[int | None, str]:
    """Return a server's exit code, if it has ended, and the end of what it wrote to stderr."""
    text = ""
    with suppress(OSError), open_below(home.temporary, _log(name, home)) as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
        text = log.read(_TAIL_BYTES).decode(errors="replace")
    text = re.sub(rf"{re.escape(str(home.path / LAUNCHERS / name))}\.sh: (line )?\d+: (exec: )?", "", text)
    if ended := re.search(rf"{_EXIT} (\d{{1,3}})\n", text):
        return int(ended[1]), text[: ended.start()]
    return None, text


def _log(name: str, home: Home) -> Path:
    return home.temporary / f"mcp-{name}.log"
