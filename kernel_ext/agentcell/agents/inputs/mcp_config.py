"""External MCP servers, from a mapping or from the file of an MCP client."""

import io
import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from agentcell.agents.inputs.mcp_entry import SHAPE, Entry, is_disabled, read_entry
from agentcell.agents.inputs.mcp_files import read_settings, servers_in
from agentcell.agents.inputs.mcp_variables import ANY, BRACED, OF_A_VALUE, Variables
from agentcell.driver import HOST_SERVER, MCPServer
from agentcell.errors import UsageError
from agentcell.workcell.redaction import bare_url
from agentcell.workcell.workspace import read_text

_NAME = re.compile(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*")
_PROJECT_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex")


class ImportedServers(dict[Path, Mapping[str, Any]]):
    """The servers that `agentcell import` has copied, by the file that they came from.

    Nobody named them for this run, so one that cannot be used is left out with a notice.
    """


def load_servers(
    source: Mapping[Any, Any] | str | PathLike[str],
    workspace: Path,
    tell: Callable[[str], object],
) -> dict[str, MCPServer]:
    """Read servers by name, or a file of them. Only in a file are variables filled in."""
    if isinstance(source, ImportedServers):
        return _imported(source, workspace, tell)
    if not isinstance(source, str | PathLike):
        if not isinstance(source, Mapping):
            raise UsageError(f"mcp takes servers by name. {SHAPE}")
        given = source if (within := servers_in(source)) is None else within
        return {name: _given(name, written, tell) for name, written in _enabled(given).items()}
    file, servers = Path(source), dict[str, MCPServer]()
    for name, written in _enabled(_servers_of(file)).items():
        if (usable := usable_name(name)) in servers:
            raise UsageError(f"Two MCP servers in {file} would be called {usable!r}. Rename one of them.")
        servers[usable] = _from_file(name, written, file, workspace, tell)
    return servers


def usable_name(name: str) -> str:
    """Return a name that every provider takes. Clients allow such as `io.github.owner/server`."""
    usable = name if _NAME.fullmatch(name) else "-".join(re.findall("[A-Za-z0-9]+", name))
    _check_name(usable or name)
    return usable


def _check_name(name: object) -> None:
    if name == HOST_SERVER or not _NAME.fullmatch(str(name)):
        raise UsageError(
            f"An MCP server cannot be called {name!r}. Use another name of letters, digits and hyphens."
        )


def _servers_of(file: Path) -> Mapping[str, Any]:
    """Return the servers in a client's settings, or in a JSON file that holds nothing else."""
    if (servers := servers_in(settings := read_settings(file))) is not None:
        return servers
    if file.suffix.lower() == ".toml":
        raise UsageError(f"{file} has no [mcp_servers.NAME] table. Add one, or name another file.")
    if not (isinstance(settings, dict) and all(isinstance(each, dict | str) for each in settings.values())):
        raise UsageError(
            f'{file} has no "mcpServers" or "servers" at its top. Add one, or name another file.'
        )
    return settings


def _enabled(servers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: written for name, written in servers.items() if not is_disabled(written)}


def _imported(
    source: ImportedServers, workspace: Path, tell: Callable[[str], object]
) -> dict[str, MCPServer]:
    servers = {}
    for file, entries in source.items():
        for name, written in entries.items():
            try:
                servers[usable_name(name)] = _from_file(name, written, file, workspace, tell)
            except UsageError as error:
                tell(f"An imported server is left out. {error}")
    return servers


def _given(name: str, written: object, tell: Callable[[str], object]) -> MCPServer:
    """Make a server of what a program gave, in which every value stands for itself."""
    _check_name(name)
    if isinstance(written, MCPServer):
        return _checked(name, written)
    entry = read_entry(name, written)
    of_files = entry.model_fields_set & {"env_file", "env_vars", "env_http_headers", "bearer_token_env_var"}
    for key in (*entry.unknown, *of_files):  # A misspelt key would give another server than was meant.
        raise UsageError(f"MCP server {name!r} has the setting {key!r}, which is not supported. {SHAPE}")
    if any(map(BRACED.search, (entry.url, *entry.headers.values(), *entry.env.values()))):
        tell(
            f"The MCP server {name} has a ${{...}} that is not filled in: that is done only in a file. "
            "In Python, take the value from os.environ."
        )
    fields = entry.model_dump(include={"url", "headers", "command", "args", "env", "cwd"})
    return _checked(name, MCPServer(**fields, sse=entry.type == "sse"))


def _from_file(
    name: str, written: object, file: Path, workspace: Path, tell: Callable[[str], object]
) -> MCPServer:
    entry = read_entry(name, written)
    if entry.unknown:  # Its own client would not stop for one either.
        tell(f"These settings of the MCP server {name} have no effect here: {', '.join(entry.unknown)}.")
    project = _project_of(file) or workspace
    variables = Variables(name, project)
    in_text, in_values = (ANY, ANY) if file.parent.name == ".gemini" else (BRACED, OF_A_VALUE)
    is_codex = file.suffix.lower() == ".toml"  # It leaves a `${NAME}` in arguments to the server's shell.
    url, cwd = variables.fill(entry.url, in_text), variables.fill(entry.cwd, in_text)
    headers = {key: variables.fill(value, in_values) for key, value in entry.headers.items()}
    env = {key: variables.fill(value, in_values) for key, value in entry.env.items()}
    command, *words = _command_line(entry.command) if file.parent.name == ".cursor" else [entry.command]
    args = (*words, *entry.args)
    if not cwd and project in workspace.resolve().parents and os.name != "nt":
        cwd = "."  # Its relative paths mean the project, and not the folder of one notebook in it.
    server = MCPServer(
        url=url,
        headers=headers | _named_headers(entry, variables),
        command=os.path.expanduser(variables.fill(command, in_text)),  # noqa: PTH111 - It may be no path.
        args=args if is_codex else tuple(variables.fill(arg, in_text) for arg in args),
        env=_named_variables(entry, variables, project) | env,
        cwd=cwd and str(project / os.path.expanduser(cwd)),  # noqa: PTH111 - Path's raises for an unknown ~user.
        sse=entry.type == "sse" or (not entry.type and bare_url(url).rstrip("/").endswith("/sse")),
        secrets=tuple(variables.secrets),
    )
    return _checked(name, server)


def _project_of(file: Path) -> Path | None:
    """Return the folder that a client has open when it reads this file. A user's global file has none."""
    if file.parent.name in _PROJECT_FOLDERS:
        folder = file.parent.parent.resolve()
    elif file.name == ".mcp.json":
        folder = file.parent.resolve()
    else:
        return None
    return None if Path.home().resolve().is_relative_to(folder) else folder


def _command_line(command: str) -> list[str]:
    """Split a command as Cursor does, which takes one with its arguments."""
    if os.name != "nt" and not shutil.which(command):
        with suppress(ValueError):
            return shlex.split(command) or [command]
    return [command]


def _named_headers(entry: Entry, variables: Variables) -> dict[str, str]:
    headers = {key: variables.value(name) for key, name in entry.env_http_headers.items()}
    if entry.bearer_token_env_var:
        headers["Authorization"] = f"Bearer {variables.value(entry.bearer_token_env_var)}"
    return headers


def _named_variables(entry: Entry, variables: Variables, project: Path) -> dict[str, str]:
    env = {name: variables.value(name) for name in entry.env_vars}
    if entry.env_file:
        from dotenv import dotenv_values

        text = read_text(project / variables.fill(entry.env_file))
        for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
            if value is not None:
                env[name] = value
                variables.hide(value)
    return env


def _checked(name: str, server: MCPServer) -> MCPServer:
    if bool(server.command) == server.url.startswith(("http://", "https://")):
        raise UsageError(f"MCP server {name!r} needs either an http(s) URL or a command. {SHAPE}")
    for key in (key for key, value in server.headers.items() if not value.isprintable()):
        raise UsageError(
            f"The header {key} of MCP server {name!r} holds an invisible character. Type it anew."
        )
    return server
