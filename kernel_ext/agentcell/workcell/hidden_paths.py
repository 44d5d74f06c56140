"""The paths that a provider's step has looked for, and that its boundary hides.

Inside, such a path is simply missing, and an agent would report that it does not exist.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

from agentcell.driver import Event, Notice, ToolCall, ToolResult
from agentcell.workcell.paths import private_paths
from agentcell.workcell.repository import repository_above
from agentcell.workcell.sandbox.boundary import Boundary

_MAX_WORDS = 300
_MAX_NOTICES = 5
_HIDDEN = " exists, but the boundary hides it from the agent. "
_WORD = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|((?:\\ |[^\s'";|&<>()=,])+)""")
_MISSING = re.compile(r"(?i)no such file|not exist|not found|ENOENT")


class HiddenPaths:
    """The hidden paths of one turn. The person is told of each once."""

    def __init__(self, boundary: Boundary, workspace: Path | None) -> None:
        self._found: list[str] = []
        self._boundary = boundary
        self._workspace = workspace
        self._calls: dict[str, ToolCall] = {}

    def notices(self, event: Event) -> list[Notice]:
        """Take in an event, and return what the person must be told after it."""
        if isinstance(event, ToolCall) and event.category in ("shell", "read", "edit"):
            self._calls[event.id] = event
        call = self._calls.pop(event.call_id, None) if isinstance(event, ToolResult) else None
        if not (call and isinstance(event, ToolResult) and self._boundary.sandbox and self._workspace):
            return []
        notices, failures = (
            [],
            [x for part in event.parts for x in part.text.splitlines() if _MISSING.search(x)],
        )
        for name, path in self._hidden(call, failures, self._workspace):
            if name not in self._found and len(self._found) < _MAX_NOTICES:
                self._found.append(name)
                setting = with_read(self._boundary.text, path)
                advice = f"To show it read-only, set boundary={setting!r}."
                notices.append(Notice(f"{name}{_HIDDEN}{advice}"))
        return notices

    def _hidden(self, call: ToolCall, failures: list[str], workspace: Path) -> Iterator[tuple[str, Path]]:
        """A path of the repository counts at once. Any other counts if the step's result has missed it."""
        root, home = repository_above(workspace), Path.home().resolve()
        words = list(islice((word for text in _texts(call) for word in _words(text)), _MAX_WORDS))
        bases = [workspace, *(workspace / target for word, target in pairwise(words) if word == "cd")]
        unnamed = [workspace, *self._boundary.read, *private_paths()]
        for path in dict.fromkeys(_existing(base, word) for base in bases[:5] for word in words):
            if (
                not path
                or home.is_relative_to(path)
                or any(path.is_relative_to(x.resolve()) for x in unnamed)
            ):
                continue
            if any(
                part.startswith(".") for part in Path(os.path.relpath(path, workspace)).parts if part != ".."
            ):
                continue  # Keys and settings are hidden on purpose.
            if root and path.is_relative_to(root):
                yield os.path.relpath(path, workspace), path
            elif any(path.name in line or call.category == "read" for line in failures):
                yield from [(str(path), path)] * (not _is_system(path))


def hidden_in(events: Iterable[Event]) -> list[str]:
    """Return the paths that the notices among some events name."""
    return [x.text.partition(_HIDDEN)[0] for x in events if isinstance(x, Notice) and _HIDDEN in x.text]


def with_read(setting: str, path: Path) -> str:
    """Return a boundary's setting that also shows this path."""
    return f"{setting} read={shlex.quote(path.as_posix())}".strip()


def _texts(call: ToolCall) -> list[str]:
    """The command, or the arguments of a file tool, each of which may be a whole path."""
    if call.category == "shell":
        return [call.preview.text]
    return [f"'{value}'" for value in call.arguments.values() if isinstance(value, str) and "\n" not in value]


def _words(text: str) -> Iterator[str]:
    """Also those within quotes, as in `python -c "open('../a.csv')"`."""
    for single, double, bare in _WORD.findall(text[:20_000]):
        yield bare.replace("\\ ", " ") or single or double
        yield from _words(single or double)


def _existing(base: Path, word: str) -> Path | None:
    """What a word names on this machine. Of a pattern, that is the folder in which it looks."""
    fixed = re.sub(r"[^/]*[*?[].*", "", word)
    path = os.path.join(base, os.path.expanduser(fixed)) if fixed and "\0" not in fixed else ""  # noqa: PTH111, PTH118
    return Path(path).resolve() if os.path.exists(path) else None  # noqa: PTH110 - Path's own raises on a long name.


def _is_system(path: Path) -> bool:
    return path.parts[1:2] in [("bin",), ("dev",), ("etc",), ("proc",), ("sys",), ("usr",)]
