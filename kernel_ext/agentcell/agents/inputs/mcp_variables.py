"""The variables in a file of MCP servers, such as `${TOKEN}`, in the spellings of the various clients."""

import os
import re
from pathlib import Path

from agentcell.errors import UsageError

BRACED = re.compile(r"\$\{(?P<name>(?:env:|input:)?[\w./-]+)(?::-(?P<default>[^}]*))?\}")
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
        if name.startswith("input:"):  # VS Code would ask for it.
            name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
        name = name.removeprefix("env:")
        value = os.environ.get(name)
        if default is not None and not value:
            return default
        if value is None:
            raise UsageError(
                f"MCP server {self._server!r} needs the variable {name}, which is not set. "
                "Set it in this process's environment."
            )
        self.hide(value)
        return value

    def hide(self, value: str) -> None:
        """Have a value masked, unless it is a path: that would be taken out of every command and result."""
        if not any(os.path.isabs(part) and os.path.exists(part) for part in value.split(os.pathsep)):  # noqa: PTH110, PTH117 - Path's raise for a long text.
            self.secrets.append(value)
