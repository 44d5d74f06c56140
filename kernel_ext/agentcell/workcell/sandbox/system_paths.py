"""The files that it takes to run a program: the system, the kernel's Python, a CLI."""

import os
import re
import shutil
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from agentcell.workcell.launch.wrappers import interpreter_of, wrapped_commands
from agentcell.workcell.sandbox.mounts import Mount, show

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store")
_OF_ETC = (  # Not all of it: a kernel that runs as root owns the machine's secrets there.
    *("alternatives", "ld.so.cache", "os-release", "localtime", "fonts", "R", "chromium.d"),
    *("passwd", "group", "hosts", "nsswitch.conf", "resolv.conf", "protocols", "services", "mime.types"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "matplotlibrc"),
)
_OF_A_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg")
_PACKAGE_MARKS = ("pyvenv.cfg", "conda-meta", "*package.json")
_PACKAGE_FOLDERS = ("node_modules", ".pnpm", "store/v*/links")
"""The folders in which a Node program finds what it imports. The last two are pnpm's."""


@cache
def system_mounts() -> list[Mount]:
    return list(show(*map(Path, _SYSTEM), *(Path("/etc", name) for name in _OF_ETC)))


def kernel_mounts(workspace: Path) -> Iterator[Mount]:
    """Yield mounts for the Python that we run on, and for its packages."""
    for mount in _kernel():
        yield from [mount] if mount.access == "link" else show(*_prefix_paths(mount.path, workspace))


def editable_paths() -> Iterator[Path]:
    """Yield the source folders that are installed in place, through a `.pth` file."""
    for file in (file for folder in _site_folders() for file in folder.glob("*.pth")):
        with suppress(OSError, UnicodeError):
            lines = (line.strip() for line in file.read_text(encoding="utf-8").splitlines())
            yield from (file.parent / line for line in lines if line and not re.match(r"#|import\s", line))


def program_paths(program: str, search: str, workspace: Path, depth: int = 4) -> Iterator[Path]:
    """Yield a program, the package that it is part of, and likewise the programs that it hands over to."""
    if not depth or not (found := shutil.which(program, path=search)):
        return
    yield (named := Path(found).absolute())
    real = named.resolve()
    if modules := [folder for folder in real.parents if any(map(folder.match, _PACKAGE_FOLDERS))]:
        yield modules[-1]
    for prefix in {file.parent.parent for file in (named, real) if file.parent.name == "bin"}:
        if any(next(prefix.glob(mark), None) for mark in _PACKAGE_MARKS):
            yield from _prefix_paths(prefix, workspace)
        else:
            yield prefix / "lib"  # No more of it: it may be ~/.local or ~/.cargo, which hold keys.
    successors = {interpreter_of(real)}
    if not real.is_relative_to(workspace):  # The agent may have written it, and must not choose what it sees.
        for command, *words in wrapped_commands(named):
            successors |= {command, *filter(os.path.isabs, words)}
    for successor in sorted(successors - {""}):
        yield from program_paths(os.path.normpath(successor), search, workspace, depth - 1)


@cache
def _kernel() -> list[Mount]:
    """Return the mounts of the kernel's Python.

    They are found once, since a link to the environment may lie in a workspace, where an agent can change it.
    """
    return list(show(*map(Path, (sys.executable, sys.prefix, sys.base_prefix)), *_site_folders()))


def _prefix_paths(prefix: Path, workspace: Path) -> list[Path]:
    """Return all of an installation, or just its standard folders if the user's own files lie in it too."""
    if not any(folder.is_relative_to(prefix.resolve()) for folder in (Path.home().resolve(), workspace)):
        return [prefix]
    return [prefix / name for name in _OF_A_PREFIX if not (prefix / name).is_symlink()]


def _site_folders() -> list[Path]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(folder) for folder in (*site.getsitepackages(), *user)]
