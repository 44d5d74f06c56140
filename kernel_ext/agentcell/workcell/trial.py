"""Starts a boundary the way a run would, but with no provider in it."""

from agentcell.workcell import installs
from agentcell.workcell.blueprint import Blueprint
from agentcell.workcell.boundary import Boundary
from agentcell.workcell.home import Home
from agentcell.workcell.mounts import Mount, show
from agentcell.workcell.process import Process


async def try_boundary(boundary: Boundary) -> None:
    """Raises `SetupError` if it does not start."""
    if boundary.sandbox is None:
        return
    home = Home(None)
    try:
        mounts = [Mount(home.scratch, "write"), *show(*boundary.read)]
        if boundary.sandbox.image_id is None:
            mounts += [*installs.system_mounts(), *installs.kernel_mounts(home.scratch)]
        blueprint = Blueprint(argv=["true"], env={}, cwd=home.scratch, mounts=mounts)
        await (await Process.start(blueprint, boundary.sandbox, home.root)).close()
    finally:
        home.remove()
