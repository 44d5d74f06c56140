"""The rules for what a confined provider may write, what it may read, and what is hidden from it."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from agentcell.driver import Launch
from agentcell.errors import UsageError
from agentcell.workcell.launch.environment import CERTIFICATE_FILES, base_environment, search_path
from agentcell.workcell.launch.home import Home
from agentcell.workcell.mcp_paths import own_folder, server_program
from agentcell.workcell.paths import private_paths, state_folder
from agentcell.workcell.plan import Plan
from agentcell.workcell.sandbox import system_paths
from agentcell.workcell.sandbox.base import ProcessSpec
from agentcell.workcell.sandbox.boundary import Boundary
from agentcell.workcell.sandbox.mounts import Mount, hide, links_to, show


def process_spec(
    plan: Plan, launch: Launch, home: Home, workspace: Path, more: Iterable[Mount]
) -> ProcessSpec:
    """Describe the process for an adapter's launch, with its environment and mounts but no network yet."""
    mounts = chain(
        _data_mounts(plan.boundary, plan.secrets, home, workspace, home.policy(plan.driver.spec)),
        _program_mounts(plan.boundary, _needed(plan, launch, workspace), workspace),
        more,
    )
    return ProcessSpec(
        argv=[str(plan.executable), *launch.args, *plan.driver.args],
        env=environment_within(plan.boundary, home) | dict(launch.env),
        cwd=launch.cwd or workspace,
        mounts=list(mounts) if plan.boundary.sandbox else (),
    )


def command_spec(
    argv: Sequence[str], boundary: Boundary, secrets: Iterable[Path], home: Home, workspace: Path
) -> ProcessSpec:
    """Describe a process that is no provider. It has a network only under breakglass."""
    needed = _foreign(system_paths.editable_paths(), workspace)
    mounts = chain(
        _data_mounts(boundary, secrets, home, workspace, ()), _program_mounts(boundary, needed, workspace)
    )
    return ProcessSpec(
        argv=argv,
        env=environment_within(boundary, home),
        cwd=workspace,
        mounts=list(mounts) if boundary.sandbox else (),
        open_network=boundary.breakglass,
    )


def python_spec(
    arguments: Sequence[str],
    boundary: Boundary,
    secrets: Iterable[Path],
    home: Home,
    workspace: Path,
    inbox: Path,
) -> ProcessSpec:
    """Describe a process of this Python that can write only to its own home, and that has no network.

    Breakglass and `allow=` open nothing for it. In a container too it has this machine's system.
    """
    installed = (Path(each) for each in sys.path if each and next(Path(each).glob("*.dist-info"), None))
    needed = _foreign([*system_paths.editable_paths(), *installed, Path(__file__).parents[2]], workspace)
    strict = replace(boundary, breakglass=False, sandbox=None)
    wishes = chain(
        _data_mounts(strict, secrets, home, workspace, [inbox]), _program_mounts(strict, needed, workspace)
    )
    env = {"LANG": "C.UTF-8", "HOME": str(home.path), "TMPDIR": str(home.temporary)}
    env |= {
        name: os.environ[name] for name in ("TZ", "LD_LIBRARY_PATH", "PYTHONUSERBASE") if name in os.environ
    }
    return ProcessSpec(
        argv=[sys.executable, *arguments],
        env=env | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath])},
        cwd=workspace,
        mounts=[*wishes, Mount(workspace, "read")],
        has_own_python=True,
    )


def environment_within(boundary: Boundary, home: Home) -> dict[str, str]:
    env = base_environment(home.path, home.temporary)
    if boundary.image_id:
        del env["PATH"]  # An image knows its own.
    return env


def replaceable_paths(
    boundary: Boundary, secrets: Iterable[Path], workspace: Path | None, *more: Path
) -> Iterator[Path]:
    """Yield the user's paths that a running process would not follow if they were made or replaced."""
    if workspace:
        yield workspace
    if boundary.sandbox:
        yield from (*boundary.read, *more)
        protected = (*private_paths(), *secrets, workspace / ".git") if workspace else ()
        yield from (path for path in protected if workspace in Path(os.path.realpath(path)).parents)


def _data_mounts(
    boundary: Boundary, secrets: Iterable[Path], home: Home, workspace: Path, policy: Iterable[Path]
) -> Iterator[Mount]:
    yield from (Mount(folder, "write") for folder in (workspace, home.path, home.temporary))
    yield from show(*policy)
    if state_folder().resolve().is_relative_to(workspace):  # Or the agent could make it, with a login in it.
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not boundary.breakglass:
        yield from (mount for mount in show(workspace / ".git") if workspace in mount.path.parents)
    yield from hide(*private_paths(), *secrets, Path.home(), home.root)
    if (temporary := Path(tempfile.gettempdir()).resolve()) != workspace:  # It holds other providers' homes.
        yield Mount(temporary, "hide")
    yield from show(*_asked_for(boundary, workspace))


def _program_mounts(boundary: Boundary, needed: Iterable[Path], workspace: Path) -> Iterator[Mount]:
    """Yield read-only mounts for the programs that the provider needs.

    Those outside the workspace are mounted so that they can run, and those in it so that they stay as they
    are.
    """
    from_here = boundary.image_id is None
    yield from system_paths.system_mounts() if from_here else ()
    needed = needed if from_here else ()
    for mount in (*system_paths.kernel_mounts(workspace), *show(*_safe(needed, workspace))):
        in_workspace = mount.path.is_relative_to(workspace)
        if (in_workspace and not boundary.breakglass) or (from_here and not in_workspace):
            yield mount
    yield from show(*_foreign(_safe(_certificates(), workspace), workspace))


def _needed(plan: Plan, launch: Launch, workspace: Path) -> Iterator[Path]:
    """Yield the paths that the provider and its MCP servers need in order to run."""
    yield from map(Path, plan.driver.spec.managed)
    servers = [server for server in plan.servers.values() if server.command]
    commands = [(server_program(server, workspace), server.args) for server in servers]
    for program, args in [(str(plan.executable), launch.args), *commands]:
        yield from system_paths.program_paths(program, search_path(), workspace)
        scripts = (Path(arg) for arg in args if os.path.isabs(arg) and os.path.isfile(arg))  # noqa: PTH113, PTH117
        yield from _foreign(scripts, workspace)
    yield from _foreign((path for server in servers for path in own_folder(server, workspace)), workspace)
    yield from _foreign(system_paths.editable_paths(), workspace)


def _asked_for(boundary: Boundary, workspace: Path) -> Iterator[Path]:
    for path in boundary.read:
        if _led_by_workspace(path, workspace):
            problem = (
                f"read={path} goes through a link in the workspace, which the agent could point anywhere."
            )
            raise UsageError(f"{problem} Name the real path, {path.resolve()}.")
        yield path


def _foreign(paths: Iterable[Path], workspace: Path) -> Iterator[Path]:
    """Keep only the paths outside the workspace, so that what is in it stays writable."""
    return (path for path in paths if not Path(os.path.realpath(path)).is_relative_to(workspace))


def _safe(paths: Iterable[Path], workspace: Path) -> Iterator[Path]:
    """Yield the paths that are safe to show.

    One is not if it holds the user's home, or if a link of the agent's making could lead out to it.
    """
    home = Path.home().resolve()
    for path in filter(os.path.exists, dict.fromkeys(paths)):
        real = path.resolve()
        led_out = real != path and workspace not in real.parents and _led_by_workspace(path, workspace)
        if not (led_out or home.is_relative_to(real)):
            yield path


def _led_by_workspace(path: Path, workspace: Path) -> bool:
    return any(link.is_relative_to(workspace) for link in links_to(path))


def _certificates() -> list[Path]:
    return [Path(os.environ[name]).absolute() for name in CERTIFICATE_FILES if os.environ.get(name)]
