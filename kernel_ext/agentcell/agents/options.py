"""The options that an Agent and a call share, and the one place where they are merged."""

import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, get_args

from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.skills import Skill
from agentcell.errors import UsageError

ApprovalMode = Literal["ask", "deny", "sandboxed", "all"]
APPROVAL_MODES: tuple[ApprovalMode, ...] = get_args(ApprovalMode)
Approve = ApprovalMode | Callable[[ApprovalRequest], object]
SkillSource = Skill | str | PathLike[str]
MCPSource = Mapping[str, Any] | str | PathLike[str]


class SharedOptions(TypedDict, total=False):
    """The keyword arguments that both `Agent(...)` and a call take."""

    model: str | None
    workspace: str | PathLike[str]
    instructions: str
    skills: Sequence[SkillSource]
    mcp: MCPSource
    approve: Approve
    timeout: float | None
    spawn: bool
    metadata: Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """The options in force for a run."""

    model: str | None = None
    workspace: str | PathLike[str] = "."
    instructions: str = ""
    skills: tuple[SkillSource, ...] = ()
    mcp: MCPSource = field(default_factory=dict)
    approve: Approve = "ask"
    timeout: float | None = None
    spawn: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)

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
        if not isinstance(self.instructions, str):
            raise UsageError("instructions takes text. For a file, pass Path(...).read_text().")

    @property
    def mode(self) -> str:
        """How requests are decided, in a word."""
        return "callback" if callable(self.approve) else self.approve

    def merge(self, given: SharedOptions) -> Self:
        """What is given wins. Skills append, and metadata merges by key."""
        for name in given.keys() - {option.name for option in fields(self)}:
            raise UsageError(_not_an_option(name))
        changes: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None or name in ("model", "timeout")
        }
        skills = changes.get("skills", ())
        changes["skills"] = (
            *self.skills,
            *([skills] if isinstance(skills, Skill | str | PathLike) else skills),
        )
        changes["metadata"] = {**self.metadata, **changes.get("metadata", {})}
        if "workspace" in changes:  # Pinned now, so that a later change of directory does not move it.
            changes["workspace"] = Path(changes["workspace"]).expanduser().absolute()
        return replace(self, **changes)


def _not_an_option(name: str) -> str:
    if name in ("tools", "store", "boundary", "keep_alive"):
        return f"{name}= belongs to the Agent, not to a call. Pass it to Agent(...)."
    if name == "output":
        return "output= belongs to a call, not to the Agent. Pass it to run(...)."
    names = list(SharedOptions.__annotations__)
    return f"There is no option {name}=. Use {', '.join(difflib.get_close_matches(name, names, 1) or names)}."
