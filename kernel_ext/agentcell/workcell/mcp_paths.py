"""The paths of MCP servers that are commands: which of them a boundary shows, and which it hides."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from agentcell.driver import MCPServer
from agentcell.workcell.paths import private_paths
from agentcell.workcell.sandbox.mounts import Mount


def server_program(server: MCPServer, workspace: Path) -> str:
    """Return a server's command as a name to look up on PATH, or as an absolute path."""
    is_name = Path(server.command).name == server.command
    return server.command if is_name else os.path.normpath(workspace / server.cwd / server.command)


def own_folder(server: MCPServer, workspace: Path) -> Iterator[Path]:
    """Yield a server's `cwd`, if that is its own. The agent sees whatever the server does.

    A folder around the workspace is the user's to show.
    """
    real = Path(os.path.realpath(folder := workspace / server.cwd))
    if not (workspace.is_relative_to(real) or _may_hold_logins(real)):
        yield Path(os.path.normpath(folder))


def hidden_from(server: MCPServer, workspace: Path, mounts: Collection[Mount]) -> list[Path]:
    """Return the paths in a server's settings that exist, that the mounts hide, and that `read=` can show."""
    folder = workspace / server.cwd
    words = (*server.args, *(arg.partition("=")[2] for arg in server.args), *server.env.values())
    named = filter(os.path.exists, (folder, *(folder / word for word in words)))
    hidden = [
        path
        for path in dict.fromkeys(map(Path.resolve, named))
        if _is_hidden(path, mounts)
        and not _may_hold_logins(path)
        and not any(path.is_relative_to(private.resolve()) for private in private_paths())
    ]
    return [path for path in hidden if not any(outer in path.parents for outer in hidden)]


def _may_hold_logins(path: Path) -> bool:
    """Whether it holds the user's home, or is such as `~/.codex` or `~/.config`."""
    home = Path.home().resolve()
    return home.is_relative_to(path) or (path.parent == home and path.name.startswith("."))


def _is_hidden(path: Path, mounts: Collection[Mount]) -> bool:
    around = (mount for mount in mounts if path.is_relative_to(mount.path))
    innermost = max(around, key=lambda mount: (len(mount.path.parts), mount.access == "hide"), default=None)
    return innermost is None or innermost.access == "hide"
