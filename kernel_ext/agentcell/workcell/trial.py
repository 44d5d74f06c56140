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
        local = (
            []
            if boundary.sandbox.image_id
            else [*installs.system_paths(), *installs.kernel_paths(home.scratch)]
        )
        mounts = [Mount(home.scratch, "write"), *show(*local, *boundary.read)]
        blueprint = Blueprint(argv=["true"], env={}, cwd=home.scratch, mounts=mounts)
        await (await Process.start(blueprint, boundary.sandbox, home.root)).close()
    finally:
        home.remove()
