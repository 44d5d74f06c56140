"""Runs a program the way a run would start it, but with no agent, no workspace and no credential."""

from subprocess import CompletedProcess

import anyio

from agentcell.errors import SetupError
from agentcell.workcell import installs
from agentcell.workcell.blueprint import Blueprint
from agentcell.workcell.boundary import Boundary
from agentcell.workcell.home import Home
from agentcell.workcell.mounts import show
from agentcell.workcell.posture import environment_within
from agentcell.workcell.process import run_to_end

_SECONDS = 60


async def try_within(boundary: Boundary, *argv: str) -> CompletedProcess[str]:
    """Raises `SetupError` if the boundary does not start, or the program does not end."""
    home = Home()
    try:
        mounts = [*show(home.path, home.temporary, home.scratch, access="write"), *show(*boundary.read)]
        if not boundary.image_id:
            mounts += [*installs.system_mounts(), *installs.kernel_mounts(home.scratch)]
        env = environment_within(boundary, home)
        blueprint = Blueprint(argv=argv, env=env, cwd=home.scratch, mounts=mounts)
        with anyio.move_on_after(_SECONDS):
            return await run_to_end(blueprint, boundary.sandbox, home.root)
        raise SetupError(f"`{' '.join(argv)}` did not end in {_SECONDS} s.")
    finally:
        home.remove()
