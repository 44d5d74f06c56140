"""The options that an Agent and a call share, and the one place where they are merged."""

import difflib
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, cast, get_args

from pydantic_core import to_json

from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.inputs.mcp_config import ImportedServers
from agentcell.agents.inputs.skills import ImportedSkill, Skill
from agentcell.errors import UsageError

ApprovalMode = Literal["ask", "deny", "sandboxed", "all"]
APPROVAL_MODES: tuple[ApprovalMode, ...] = get_args(ApprovalMode)
Approve = ApprovalMode | Callable[[ApprovalRequest], object]
SkillSource = Skill | ImportedSkill | str | PathLike[str]
MCPSource = Mapping[str, Any] | ImportedServers | str | PathLike[str]


class SharedOptions(TypedDict, total=False):
    """The keyword arguments that both `Agent(...)` and a call take."""

    model: str | None
    effort: str | None
    workspace: str | PathLike[str]
    instructions: str
    skills: Sequence[SkillSource]
    mcp: MCPSource
    approve: Approve
    timeout: float | None
    max_steps: int | None
    spawn: bool
    metadata: Mapping[str, Any]


_SHAPES: dict[str, tuple[Any, str]] = {
    "model": (str | None, "a model's name"),
    "effort": (str | None, "a level, such as 'low' or 'high'"),
    "workspace": (str | PathLike, "a folder's path"),
    "instructions": (str, "text. For a file, pass Path(...).read_text()"),
    "skills": (Iterable | Skill | PathLike, "a list of folders and Skills"),
    "metadata": (Mapping, "a dict"),
}


@dataclass(frozen=True)
class Options:
    """The options in force for a run. Those that nobody gave have their defaults."""

    model: str | None = None
    effort: str | None = None
    workspace: str | PathLike[str] = "."
    instructions: str = ""
    skills: tuple[SkillSource, ...] = ()
    mcp: MCPSource = field(default_factory=dict)
    approve: Approve = "ask"
    timeout: float | None = None
    max_steps: int | None = None
    spawn: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    given: frozenset[str] = frozenset()
    """The names of those that somebody gave, even if they gave the default value."""

    def __post_init__(self) -> None:
        if not callable(self.approve) and self.approve not in APPROVAL_MODES:
            raise UsageError(
                f"approve={self.approve!r} is no mode. Use {', '.join(APPROVAL_MODES)} or a function."
            )
        if self.timeout is not None and not (
            isinstance(self.timeout, int | float) and 0 < self.timeout <= math.inf
        ):
            raise UsageError(
                f"timeout={self.timeout!r} is no time. Give seconds above zero, or None for no limit."
            )
        if self.max_steps is not None and not (type(self.max_steps) is int and self.max_steps > 0):
            raise UsageError(
                f"max_steps={self.max_steps!r} is no count. Give one above zero, or None for no limit."
            )
        try:
            to_json(self.metadata, fallback=repr)  # Found only at the commit, this would cost the turn.
        except ValueError as error:
            raise UsageError(f"metadata cannot be stored ({error}). Give plain data.") from None

    @property
    def mode(self) -> str:
        """How requests are decided, in a word."""
        return "callback" if callable(self.approve) else self.approve

    def merge(self, given: SharedOptions) -> Self:
        """Return these options with the given ones over them. Skills append, and metadata merges by key."""
        for name in given.keys() - SharedOptions.__annotations__:
            raise UsageError(_not_an_option(name))
        changes: dict[str, Any] = {
            name: value
            for name, value in given.items()
            if value is not None or name in ("model", "effort", "timeout", "max_steps")
        }
        for name, (kind, wanted) in _SHAPES.items():
            if name in changes and not isinstance(changes[name], kind):
                raise UsageError(f"{name} takes {wanted}.")
        changes["given"] = self.given.union(changes)
        skills = changes.get("skills", ())
        skills = [skills] if isinstance(skills, Skill | str | PathLike) else skills
        changes["skills"] = (*self.skills, *map(_pinned, skills))
        changes["metadata"] = {**self.metadata, **changes.get("metadata", {})}
        for name in changes.keys() & {"workspace", "mcp"}:
            changes[name] = _pinned(changes[name])
        return replace(self, **changes)

    def with_defaults(self, defaults: SharedOptions) -> Self:
        """Return these options with `defaults` in place of those that nobody gave."""
        given = cast(SharedOptions, {name: getattr(self, name) for name in self.given})
        return type(self)(workspace=self.workspace).merge(defaults).merge(given)


def _pinned(value: object) -> object:
    """Make a path absolute at once, so that a later change of directory does not move it."""
    if not isinstance(value, str | PathLike):
        return value
    path = Path(os.path.expanduser(value))  # noqa: PTH111 - Path's own raises for an unknown ~user.
    return path if path.is_absolute() else current_folder() / path


def current_folder() -> Path:
    """The working directory. Raises `UsageError` if it has been deleted."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError(
            "The current folder has been deleted. Go to another, with %cd or os.chdir."
        ) from None


def _not_an_option(name: str) -> str:
    if name in ("tools", "store", "boundary", "keep_alive"):
        return f"{name}= belongs to the Agent, not to a call. Pass it to Agent(...)."
    if name == "output":
        return "output= belongs to a call, not to the Agent. Pass it to run(...)."
    names = list(SharedOptions.__annotations__)
    return f"There is no option {name}=. Use {', '.join(difflib.get_close_matches(name, names, 1) or names)}."
