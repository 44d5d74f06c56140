"""The cache folder in which a CLI unpacks itself.

It outlasts the process and holds code, so an agent must not write to it. Inside a boundary it is read-only,
and is filled beforehand by a run of the CLI that has no agent, no workspace and no network.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

from platformdirs import user_cache_path

from agentcell.driver import Launch
from agentcell.errors import SetupError
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import run_to_end
from agentcell.workcell.plan import Plan
from agentcell.workcell.sandbox.base import last_line
from agentcell.workcell.sandbox.mount_rules import process_spec
from agentcell.workcell.sandbox.mounts import show


def cache_folder(plan: Plan) -> Path:
    """Return the CLI's cache folder.

    An image has its own, since what it unpacks must never run on the host.
    """
    image = plan.boundary.image_id
    name = f"{plan.driver.spec.name}-{_digest(image)}" if image else plan.driver.spec.name
    return (user_cache_path("agentcell", appauthor=False) / name).resolve()


async def fill_cache(plan: Plan, launch: Launch, home: Home, cache: Path) -> None:
    """Have the CLI unpack itself, unless this installation of it has done so."""
    spec, sandbox = plan.driver.spec, plan.boundary.sandbox
    if not (spec.unpack and sandbox):
        return
    stamp = _stamp(cache, plan.executable, sandbox.image_id)
    if stamp.exists():
        return
    stamp.parent.mkdir(parents=True, exist_ok=True)
    command = process_spec(plan, launch, home, home.scratch, show(cache, access="write"))
    command = replace(command, argv=[str(plan.executable), *spec.unpack], cwd=home.scratch)
    ran = await run_to_end(command, sandbox, home.spare_folder())
    if ran.returncode:
        raise SetupError(
            f"{spec.title} could not unpack itself into {cache} ({last_line(ran.stderr)}). "
            "Check that it is installed, and that the folder has room."
        )
    stamp.touch()


def _stamp(cache: Path, executable: Path, image: str | None) -> Path:
    installation = executable if image else (executable.resolve(), executable.stat().st_ctime_ns)
    return cache / f".unpacked-{_digest(installation)}"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
