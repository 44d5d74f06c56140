"""The sandbox that confines a process in a container, under Podman or Docker."""

import csv
import io
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from agentcell.errors import SetupError
from agentcell.workcell.launch.environment import PROXIES
from agentcell.workcell.sandbox.base import ProcessSpec, probe
from agentcell.workcell.sandbox.mounts import Mount

IMAGE = "localhost/agentcell"
CONTAINERFILE = Path(__file__).with_name("Containerfile")

_ISOLATION = (
    *("--rm", "--interactive", "--pull=never", "--read-only", "--tmpfs=/tmp:exec,mode=1777"),
    *("--cap-drop=ALL", "--security-opt=no-new-privileges"),
    "--security-opt=label=disable",  # Or SELinux would have the workspace relabelled.
    "--log-driver=none",  # Or the engine would keep the whole conversation.
    *(f"--env={name}=" for name in PROXIES),  # Engines pass on the host's, with any password in them.
)


def engines() -> list[str]:
    """Return the paths of the installed container engines. Raises `SetupError` if there is none."""
    if sys.platform == "win32":
        raise SetupError("A container needs paths that Linux can have too. Run the kernel under WSL.")
    if found := [program for program in map(shutil.which, ("podman", "docker")) if program]:
        return found
    raise SetupError("A container needs Podman or Docker: install one, then run `agentcell image`.")


@dataclass(frozen=True)
class Container:
    """The `Sandbox` whose system and CLIs are an image's. It needs `python3` there."""

    name: ClassVar[str] = "container"
    grace: ClassVar[float] = 4

    engine: str
    image_id: str

    @classmethod
    def find(cls, image: str) -> Self:
        """Return a container on the first engine that has the image. Nothing is ever pulled.

        Raises:
            SetupError: With the reason and the fix.
        """
        complaints = []
        for engine in engines():
            worked, words = probe(engine, "image", "inspect", "--format={{.Id}}", image)
            if worked:
                return cls(engine, words)
            complaints.append(f"{Path(engine).name}: {words}")
        fix = "run `agentcell image`" if image == IMAGE else "pull or build it"
        raise SetupError(
            f"A container needs the image {image} ({'; '.join(complaints)}): start the engine, and {fix}."
        )

    def command(self, spec: ProcessSpec, entrypoint: Path) -> list[str]:
        words = [self.engine, "run", *_ISOLATION, f"--user={os.getuid()}:{os.getgid()}"]
        words += ["--userns=keep-id"] if os.getuid() and Path(self.engine).name == "podman" else []
        words += [] if spec.open_network else ["--network=none"]
        words += [f"--mount={_option(mount)}" for mount in spec.mounts if mount.access != "link"]
        python = os.path.realpath(sys.executable) if spec.has_own_python else "python3"
        words += [f"--workdir={spec.cwd}", f"--entrypoint={python}", self.image_id]
        return [*words, "-I", "-S", str(entrypoint), *spec.argv]

    def environment(self) -> dict[str, str]:
        """Return the user's whole environment, for the engine's client.

        The client stays outside, and finds its storage or its daemon by the user's settings.
        """
        return dict(os.environ)


def _option(mount: Mount) -> str:
    """Write a mount as a line of CSV, as engines read it, so that a path may hold a comma or a quote."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.path}"]
    line = io.StringIO()
    csv.writer(line).writerow(fields if mount.access == "write" else [*fields, "readonly"])
    return line.getvalue().removesuffix("\r\n")
