"""The one description of a launch, and what turns it into a confined process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from agentcell.workcell.sandbox.channels import Handler
from agentcell.workcell.sandbox.mounts import Mount


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """A process and its surroundings. On the host, the first three fields are all that counts."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    cwd: Path
    mounts: Sequence[Mount] = ()
    ports: Mapping[int, Handler] = field(default_factory=dict)
    open_network: bool = False


class Sandbox(Protocol):
    """A kind of boundary that is known to work on this machine."""

    name: ClassVar[str]
    grace: ClassVar[float]
    """Seconds that its command needs to clean up after itself. With none, it is killed at once."""

    @property
    def image_id(self) -> str | None:
        """Where the system and the programs come from. `None` means from this machine."""

    def command(self, blueprint: Blueprint, porter: Path) -> list[str]:
        """The command that runs `porter`, with the blueprint's `argv`, in the blueprint's surroundings."""

    def environment(self) -> dict[str, str]:
        """What that command itself needs. The blueprint's own goes to the porter, over its input."""
