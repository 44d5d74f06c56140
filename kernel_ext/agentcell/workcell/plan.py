"""The plan: where and with what a provider will run, decided before anything starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentcell.driver import Driver, MCPServer
from agentcell.workcell.credentials import Access
from agentcell.workcell.sandbox.boundary import Boundary


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that is fixed for one provider process.

    Two turns can share a process if their plans are equal.
    """

    driver: Driver
    executable: Path
    access: Access
    boundary: Boundary
    secrets: tuple[Path, ...]
    """Files that the provider must not see, even if they lie in its workspace."""
    workspace: Path | None
    """`None` stands for a scratch folder."""
    model: str | None
    effort: str | None = None
    instructions: str
    skills: Mapping[str, bytes] = field(repr=False)
    """Files by their path below the provider's skills folder."""
    servers: Mapping[str, MCPServer]
    tools: tuple[Mapping[str, Any], ...]
    """The host's tools as MCP lists them. Providers read that list once, at their start."""
    output_schema: Mapping[str, Any] | None
    bare: bool = False
    """Whether the provider's own tools are switched off."""
    notices: tuple[str, ...] = ()
    """What the person should know of how their files were read. It is told once for each process."""
