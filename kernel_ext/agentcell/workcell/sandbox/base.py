"""The one description of a launch, and what turns it into a confined process."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from agentcell.workcell.sandbox.channels import Handler
from agentcell.workcell.sandbox.mounts import Mount

_PROBE_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class ProcessSpec:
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

    def command(self, spec: ProcessSpec, entrypoint: Path) -> list[str]:
        """The command that runs `entrypoint`, with the spec's `argv`, in the spec's surroundings."""

    def environment(self) -> dict[str, str]:
        """What that command itself needs. The spec's own goes to the entrypoint, over its input."""


def probe(*command: str, env: Mapping[str, str] | None = None) -> tuple[bool, str]:
    """Whether it worked, and the last line of its output or of its complaint."""
    try:
        ran = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=env,
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {_PROBE_SECONDS} s"
    except OSError as error:
        return False, str(error)
    return not ran.returncode, last_line(ran.stderr if ran.returncode else ran.stdout)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][-300:].rstrip(".")
