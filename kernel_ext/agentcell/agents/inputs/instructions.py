"""Instruction files such as `AGENTS.md`, and the files that a `CLAUDE.md` imports with `@path`."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from agentcell.errors import UsageError
from agentcell.workcell.paths import private_paths
from agentcell.workcell.repository import repository_above
from agentcell.workcell.workspace import read_text

_MOST_HOPS = 5
"""As in Claude Code."""
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |\S)+)")
_LOOKS_LIKE_A_FILE = re.compile(r"(\.\.?|~)?/.+|.+\.(md|txt)")
"""What is surely no mention of a person, a package or a variable."""


class InstructionFiles:
    """A reader of instruction files, which reads each only once.

    Attributes:
        texts: What it has read, by the files' real paths, in order.
    """

    def __init__(self, may_import: Callable[[Path], bool], reach: str, tell: Callable[[str], object]) -> None:
        """`reach` says in words which files `may_import` allows."""
        self.texts: dict[Path, str] = {}
        self._followed: set[Path] = set()
        self._may_import = may_import
        self._reach = reach
        self._tell = tell

    def read(self, file: Path, *, with_imports: bool) -> None:
        if file not in self.texts:
            self.texts[file] = read_text(file)
        if with_imports:
            self._follow(file, hops=1)

    def _follow(self, file: Path, hops: int) -> None:
        if file in self._followed:
            return
        self._followed.add(file)
        for name in _imports(self.texts[file]):
            target = Path(os.path.realpath(file.parent / os.path.expanduser(name)))  # noqa: PTH111
            exists = os.path.isfile(target)  # noqa: PTH113 - Path's raises for a long name.
            if not (exists or _LOOKS_LIKE_A_FILE.fullmatch(name)):
                continue
            try:
                if not self._may_import(target):
                    raise UsageError(f"Only {self._reach} can be imported.")
                if hops > _MOST_HOPS and target not in self.texts:
                    raise UsageError(f"Imports are followed {_MOST_HOPS} deep.")
                if not exists:
                    raise UsageError("There is no such file.")
                self.read(target, with_imports=False)
            except UsageError as error:
                self._tell(f"@{name} in {file.name} is left out. {error}")
            else:
                self._follow(target, hops + 1)


def has_imports(name: str) -> bool:
    """Whether the client that owns a file of this name follows `@path` in it."""
    return Path(name).name.startswith("CLAUDE.")


def workspace_instructions(
    workspace: Path | None, names: tuple[str, ...], tell: Callable[[str], object]
) -> list[str]:
    """Return the text of the instruction files, from the repository's root down to the workspace.

    No link or import is followed to what the agent may not see, unless that is Markdown of the repository.
    """
    if workspace is None:
        return []
    root = repository_above(workspace) or workspace
    private = [path.resolve() for path in private_paths() if not workspace.is_relative_to(path.resolve())]

    def may_read(file: Path, *, from_above: bool) -> bool:
        is_of_repository = from_above and file.is_relative_to(root) and file.suffix == ".md"
        return (file.is_relative_to(workspace) or is_of_repository) and not any(
            map(file.is_relative_to, private)
        )

    texts: dict[Path, str] = {}
    for folder in (each for each in (*reversed(workspace.parents), workspace) if each.is_relative_to(root)):
        allowed = partial(may_read, from_above=folder != workspace)
        reader = InstructionFiles(allowed, "files of the workspace", tell)
        for name in names:
            if allowed(file := Path(os.path.realpath(folder / name))) and file.is_file():
                reader.read(file, with_imports=has_imports(name))
        texts |= reader.texts
    return [headed(os.path.relpath(file, workspace), text) for file, text in texts.items()]


def headed(label: str, text: str) -> str:
    """Return a file's text as the model gets it."""
    return f"# Instructions from {label}\n\n{text}"


def _imports(text: str) -> Iterator[str]:
    """Yield each `@path` that stands outside code."""
    if "@" not in text:
        return
    from markdown_it import MarkdownIt

    # Without emphasis, since a path such as `a/_b_/c.md` has to stay whole.
    for block in MarkdownIt().disable(["emphasis", "escape"]).parse(text):
        for token in block.children or ():
            if token.type == "text":
                for written in _IMPORT.findall(token.content):
                    if name := written.partition("#")[0].rstrip(".,;:!?)*").replace("\\ ", " "):
                        yield name
