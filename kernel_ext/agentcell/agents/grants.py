"""Standing grants: the tools that a person has told a notebook to always allow."""

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from agentcell.workcell.sandbox.boundary import Boundary


@dataclass(frozen=True, eq=False)
class Scope:
    """The extent of a grant, such as one cell or one kernel. Two scopes are never equal."""

    span: str
    """How long it lasts, in words that follow "always allowed"."""


@dataclass(frozen=True)
class Grant:
    """A standing permission for one provider, in one boundary, to use one tool."""

    scope: Scope
    provider: str | None
    """`None` stands for replays."""
    boundary: Boundary | None
    workspace: Path | None
    """The folder that a provider's own tool works in. A host tool runs in the kernel, and has none."""
    category: str
    """Part of the tool's identity: a provider's own tool is not the host tool of the same name."""
    tool: str
    definition: str = ""
    """What tells a host tool from another function of the same name."""

    def __str__(self) -> str:
        holder = f"{self.provider} on {self.boundary.name}" if self.boundary else "replays"
        folder = f" in {self.workspace}" if self.workspace else ""
        return f"{self.tool} for {holder}{folder}, {self.scope.span}"


class Grants:
    """A set of standing grants, in the order they were given. It is safe from any thread."""

    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._given: tuple[Grant, ...] = ()
        self._lock = threading.Lock()
        self._on_change = on_change

    def __iter__(self) -> Iterator[Grant]:
        return iter(self._given)

    def add(self, grant: Grant) -> None:
        with self._lock:
            self._given = tuple(dict.fromkeys([*self._given, grant]))
        self._on_change()

    def withdraw(self, grants: Collection[Grant]) -> None:
        if grants:
            with self._lock:
                self._given = tuple(grant for grant in self._given if grant not in grants)
            self._on_change()
