"""The base that all sandboxes share.

`ProcessSpec` describes a process, a `Sandbox` turns that into a confined command, and `probe` tries whether a
sandbox's program works on this machine.
"""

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
    """The description of a process and its surroundings.

    On the host, only the first three fields count.
    """

    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    cwd: Path
    mounts: Sequence[Mount] = ()
    ports: Mapping[int, Handler] = field(default_factory=dict)
    open_network: bool = False
    has_own_python: bool = False
    """Whether its mounts bring this machine's system and Python, and so cover those of an image."""


class Sandbox(Protocol):
    """A kind of boundary that is known to work on this machine."""

    name: ClassVar[str]
    grace: ClassVar[float]
    """Seconds that its command needs to clean up after itself. With none, it is killed at once."""

    @property
    def image_id(self) -> str | None:
        """Where the system and the programs come from. `None` means from this machine."""

    def command(self, spec: ProcessSpec, entrypoint: Path) -> list[str]:
        """Return the command that runs `spec.argv` under `entrypoint`, with its mounts and network."""

    def environment(self) -> dict[str, str]:
        """Return the environment of that command itself.

        The confined program's own environment goes to the entry point, over its input.
        """


def probe(*command: str, env: Mapping[str, str] | None = None) -> tuple[bool, str]:
    """Run a command, and return whether it worked, with the last line of its output or its error."""
    try:
        ran = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=env,
            timeout=_PROBE_SECONDS,
            start_new_session=True,  # Or an interrupt of the kernel's group would read as "does not work".
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {_PROBE_SECONDS} s"
    except OSError as error:
        return False, str(error)
    return not ran.returncode, last_line(ran.stderr if ran.returncode else ran.stdout)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][-300:].rstrip(".")
