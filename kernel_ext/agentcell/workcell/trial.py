"""Runs a program the way a run would start it, but with no agent, no workspace and no credential."""

from subprocess import CompletedProcess

import anyio

from agentcell.errors import SetupError
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import run_to_end
from agentcell.workcell.sandbox import system_paths
from agentcell.workcell.sandbox.base import Blueprint
from agentcell.workcell.sandbox.boundary import Boundary
from agentcell.workcell.sandbox.mount_rules import environment_within
from agentcell.workcell.sandbox.mounts import show

_SECONDS = 60


async def try_within(boundary: Boundary, *argv: str) -> CompletedProcess[str]:
    """Raises `SetupError` if the boundary does not start, or the program does not end."""
    home = Home()
    try:
        mounts = [*show(home.path, home.temporary, home.scratch, access="write"), *show(*boundary.read)]
        if not boundary.image_id:
            mounts += [*system_paths.system_mounts(), *system_paths.kernel_mounts(home.scratch)]
        env = environment_within(boundary, home)
        blueprint = Blueprint(argv=argv, env=env, cwd=home.scratch, mounts=mounts)
        with anyio.move_on_after(_SECONDS):
            return await run_to_end(blueprint, boundary.sandbox, home.root)
        raise SetupError(f"`{' '.join(argv)}` did not end in {_SECONDS} s.")
    finally:
        home.remove()
