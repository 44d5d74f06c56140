"""The trial of a CLI inside its boundary, and the choice of another where a wrapper fails there."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import anyio

from agentcell.driver import Launch
from agentcell.workcell.launch.command import installed_clis
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import run_to_end
from agentcell.workcell.launch.wrappers import is_wrapper, wrapped_commands
from agentcell.workcell.plan import Plan
from agentcell.workcell.sandbox.mount_rules import process_spec

_TRIAL_SECONDS = 60

_working: set[tuple[Path, int, str]] = set()
"""The programs that have passed, each with the time of its last change and the boundary's setting."""


class Trial(NamedTuple):
    """What a CLI said when it was asked for its version. `problem` is empty if it ran."""

    version: str
    problem: str


class Choice(NamedTuple):
    """The CLI to start. `remark` is what the user should know of that choice."""

    executable: Path
    remark: str = ""


async def try_cli(plan: Plan) -> Trial:
    """Ask the plan's CLI for its version, with the files and variables of a run, but with no credential.

    Raises `SetupError` if the boundary does not start.
    """
    home = Home()
    try:
        spec = process_spec(plan, Launch(args=()), home, plan.workspace or home.scratch, ())
        spec = replace(spec, argv=[str(plan.executable), "--version"])
        with anyio.move_on_after(_TRIAL_SECONDS):
            ran = await run_to_end(spec, plan.boundary.sandbox, home.root)
            problem = _first_line(ran.stderr) or f"it ends with code {ran.returncode}"
            return Trial(_first_line(ran.stdout), problem if ran.returncode else "")
        return Trial("", f"`--version` did not end in {_TRIAL_SECONDS} s")
    finally:
        home.remove()


async def choose_cli(plan: Plan) -> Choice:
    """Keep the plan's CLI, unless it is a wrapper with a fault, and another installation has none.

    A program that the user has named is never replaced.
    """
    first = plan.executable
    if plan.driver.executable or plan.boundary.image_id or not is_wrapper(first):
        return Choice(first)
    others = [each for each in installed_clis(plan.driver.spec) if each.resolve() != first.resolve()]
    if others and (fault := await _fault(plan)):
        for other in dict.fromkeys(others):
            if not await _fault(replace(plan, executable=other)):
                return Choice(other, f"{fault} So {other} is used. To choose another, set executable=.")
    return Choice(first, _unsafe_flag(plan))


async def _fault(plan: Plan) -> str:
    if fault := _unsafe_flag(plan):
        return fault
    key = plan.executable, plan.executable.stat().st_ctime_ns, plan.boundary.text
    if key not in _working and (problem := (await try_cli(plan)).problem):
        return f"{plan.executable} does not run without your own files and variables ({problem})."
    _working.add(key)
    return ""


def _unsafe_flag(plan: Plan) -> str:
    """Tell of a flag that a wrapper adds, and that `args=` would refuse."""
    added = {word.partition("=")[0] for words in wrapped_commands(plan.executable) for word in words}
    flag = min(added & plan.driver.spec.unsafe_flags, default="")
    return flag and f"{plan.executable} adds {flag}, which may skip approval, load code or reach further."


def _first_line(output: str) -> str:
    return output.strip().partition("\n")[0][:200].rstrip(".")
