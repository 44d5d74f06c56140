"""The sandbox that confines a process in Linux namespaces, with bubblewrap."""

import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from agentcell.errors import SetupError
from agentcell.workcell.sandbox.base import ProcessSpec, probe

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL")
_NO_NESTING = ("--unshare-user", "--disable-userns")  # From version 0.8, and not where it is setuid.
_VIRTUAL = ("--proc", "/proc", "--dev", "/dev")
_SETTINGS = Path("/proc/sys")
_RESTRICTIONS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "gives bwrap an AppArmor profile, or sets {}=0"),
    "kernel.unprivileged_userns_clone": ("0", "sets {}=1"),
    "user.max_user_namespaces": ("0", "sets {}=10000"),
}
"""Settings of the Linux kernel, each with the value that stands in the way, and the remedy."""


@dataclass(frozen=True)
class Bubblewrap:
    """The `Sandbox` that runs on this machine's own system."""

    name: ClassVar[str] = "bubblewrap"
    grace: ClassVar[float] = 0
    image_id: ClassVar[None] = None

    program: str
    options: tuple[str, ...]

    @classmethod
    def find(cls) -> Self:
        """Return a bubblewrap that works here.

        Raises `SetupError`, with the reason and the fix, if it cannot start.
        """
        if sys.platform != "linux":
            raise SetupError("Bubblewrap needs Linux. Use the boundary `container`.")
        if not (program := shutil.which("bwrap")):
            raise SetupError("Bubblewrap is not installed: install the system's package `bubblewrap`.")
        for options in ((*_ISOLATION, *_NO_NESTING), _ISOLATION):
            worked, words = probe(
                program, *options, "--ro-bind", "/", "/", *_VIRTUAL, program, "--version", env={}
            )
            if worked:
                return cls(program, options)
        raise SetupError(f"Bubblewrap cannot start ({words}). {_remedy()}")

    def command(self, spec: ProcessSpec, entrypoint: Path) -> list[str]:
        words = [self.program, *self.options, *_VIRTUAL, "--tmpfs", "/tmp"]
        words += ["--share-net"] if spec.open_network else []
        for mount in spec.mounts:
            if mount.access == "link":
                words += ["--symlink", str(mount.path.readlink()), str(mount.path)]
            else:
                bind = "--bind" if mount.access == "write" else "--ro-bind"
                words += [bind, str(mount.source), str(mount.path)]
        words += ["--remount-ro", "/", "--chdir", str(spec.cwd), "--"]
        return [*words, os.path.realpath(sys.executable), "-I", "-S", str(entrypoint), *spec.argv]

    def environment(self) -> dict[str, str]:
        return {"LANG": "C.UTF-8"}


def _remedy() -> str:
    for setting, (blocking, remedy) in _RESTRICTIONS.items():
        with suppress(OSError):
            if _SETTINGS.joinpath(*setting.split(".")).read_text().strip() == blocking:
                return (
                    f"User namespaces are restricted here, until an administrator {remedy.format(setting)}."
                )
    return (
        "It needs user namespaces and a /proc of its own, which a container usually restricts: "
        "allow them in its security options, or use the boundary `host` if it is boundary enough."
    )
