"""The variables in a file of MCP servers, such as `${TOKEN}`, in the spellings of the various clients."""

import os
import re
from pathlib import Path

from agentcell.errors import UsageError

_OF_THE_EDITOR = ("config:", "command:", "workspaceFolder:")
_NAME = rf"(?:env:|input:|{'|'.join(_OF_THE_EDITOR)})[^:{{}}]+|[\w./-]+"
BRACED = re.compile(rf"\$\{{(?P<name>{_NAME})(?::-(?P<default>(?:[^{{}}]|\{{[^{{}}]*\}})*))?\}}")
"""The spelling that all clients share."""
ANY = re.compile(rf"{BRACED.pattern}|\$(?P<bare>[A-Za-z_]\w*)")
"""With Gemini CLI's `$NAME`."""
OF_A_VALUE = re.compile(rf"{BRACED.pattern}|(?<!\S)\$(?P<bare>[A-Z_][A-Z0-9_]*)\Z")
"""With `$NAME` only as a last word, where it cannot be part of a password."""


class Variables:
    """The values for one server's variables.

    Attributes:
        secrets: What it has taken from the environment, apart from paths.
    """

    def __init__(self, server: str, project: Path) -> None:
        self.secrets: list[str] = []
        self._server = server
        self._places = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(project)),
            **dict.fromkeys(("cwd", "PWD"), str(project)),  # A kernel's PWD is where Jupyter was started.
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": project.name,
            "userHome": str(Path.home()),
        }

    def fill(self, text: str, spelling: re.Pattern[str] = BRACED) -> str:
        """Return the text with its variables filled in. Their values are not searched for more."""
        return spelling.sub(lambda found: self.value(found["name"] or found["bare"], found["default"]), text)

    def value(self, name: str, default: str | None = None) -> str:
        """Return one variable's value. Raises `UsageError` if it has none."""
        if name in self._places:
            return self._places[name]
        if name.startswith(_OF_THE_EDITOR):
            raise UsageError(
                f"MCP server {self._server!r} has ${{{name}}}, which only VS Code knows. Put in its value."
            )
        if name.startswith("input:"):  # VS Code would ask for it.
            name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
        name = name.removeprefix("env:")
        value = os.environ.get(name)
        if default is not None and not value:
            return self.fill(default)
        if value is None:
            raise UsageError(
                f"MCP server {self._server!r} needs the variable {name}, which is not set. "
                "Set it in this process's environment."
            )
        self.hide(value)
        return value

    def hide(self, value: str) -> None:
        """Have a value masked, unless it is a path: that would be taken out of every command and result."""
        parts = value.split(os.pathsep)  # Of `mysql://root:password@host`, one is a path that exists.
        if not (all(map(os.path.isabs, filter(None, parts))) and any(map(os.path.exists, parts))):
            self.secrets.append(value)
