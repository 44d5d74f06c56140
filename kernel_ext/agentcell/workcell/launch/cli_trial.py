"""The trial of a CLI inside its boundary, and the choice of another where a wrapper fails there."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import anyio

from agentcell._text import EXCEPTION_LINE
from agentcell.driver import Launch
from agentcell.workcell.launch.command import installed_clis
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import run_to_end
from agentcell.workcell.launch.wrappers import assigned_variables, is_wrapper, wrapped_commands
from agentcell.workcell.plan import Plan
from agentcell.workcell.sandbox.mount_rules import process_spec

_TRIAL_SECONDS = 60
_VERSION_LINE = re.compile(r".*\d\.\d.*")
_ADDRESS_VARIABLE = re.compile(r"\w+_(BASE|API)_URL")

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
            problem = _line(ran.stderr, EXCEPTION_LINE) or f"it ends with code {ran.returncode}"
            return Trial(_line(ran.stdout, _VERSION_LINE), problem if ran.returncode else "")
        return Trial("", f"`--version` did not end in {_TRIAL_SECONDS} s")
    finally:
        home.remove()


async def choose_cli(plan: Plan) -> Choice:
    """Keep the plan's CLI, unless it is a wrapper with a fault, and another installation has none.

    A program that the user has named is never replaced. Nor is one that alone knows the model's address:
    another would send the key and the data to the vendor.
    """
    first = plan.executable
    if plan.driver.executable or plan.boundary.image_id or not is_wrapper(first):
        return Choice(first)
    if not plan.access.base_url and (name := _address_variable(first)):
        login = f"`%agentcell login {plan.driver.spec.name} --base-url URL`"
        remark = f"{first} sets {name}, which the boundary does not follow. Save that address with {login}."
        return Choice(first, f"{_interference(plan)} {remark if plan.boundary.sandbox else ''}".strip())
    others = [each for each in installed_clis(plan.driver.spec) if each.resolve() != first.resolve()]
    if others and (fault := await _fault(plan)):
        for other in dict.fromkeys(others):
            if not await _fault(replace(plan, executable=other)):
                return Choice(other, f"{fault} So {other} is used. To choose another, set executable=.")
    return Choice(first, _interference(plan))


async def _fault(plan: Plan) -> str:
    if fault := _interference(plan):
        return fault
    key = plan.executable, plan.executable.stat().st_ctime_ns, plan.boundary.text
    if key not in _working and (problem := (await try_cli(plan)).problem):
        return f"{plan.executable} does not run without your own files and variables ({problem})."
    _working.add(key)
    return ""


def _interference(plan: Plan) -> str:
    """Tell of what a wrapper does to a run, and `--version` does not show."""
    wrapper, spec = plan.executable, plan.driver.spec
    added = {word.partition("=")[0] for words in wrapped_commands(wrapper) for word in words}
    if flag := min(added & spec.unsafe_flags, default=""):
        return f"{wrapper} adds {flag}, which may skip approval, load code or reach further."
    # The CLI's folder holds the settings that make it ask, and the conversation.
    folders = (f"{spec.command.upper()}_{end}" for end in ("HOME", "CLI_HOME", "CONFIG_DIR"))
    names = assigned_variables(wrapper) & {"HOME", *folders, *spec.credentials}
    if name := min(names, default=_address_variable(wrapper) if plan.access.base_url else ""):
        return f"{wrapper} sets {name}, which is agentcell's to set."
    return ""


def _address_variable(wrapper: Path) -> str:
    return min(filter(_ADDRESS_VARIABLE.fullmatch, assigned_variables(wrapper)), default="")


def _line(output: str, telling: re.Pattern[str]) -> str:
    """Return the line that tells most, or else the first."""
    line = found[0] if (found := telling.search(output)) else output.strip().partition("\n")[0]
    return line.strip()[:200].rstrip(".")
