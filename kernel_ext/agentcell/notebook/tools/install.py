"""The tool that installs packages into the kernel's environment, with whichever installer that has."""

import importlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import anyio
from pydantic import Field

from agentcell._text import cut_middle
from agentcell.agents.toolbox import Card
from agentcell.driver import Part, command_preview
from agentcell.notebook.views.code import printable
from agentcell.toolsy import ToolError, tool

_VERSION = r"(==|>=|<=|~=|!=|<|>)[\w.*+!-]+"
Requirement = Annotated[
    str, Field(pattern=rf"^[A-Za-z0-9][\w.-]*(\[[\w,.-]+\])?({_VERSION}(,{_VERSION})*)?$", max_length=200)
]
"""A package's name, so that nothing in it can be an option, a path or an address."""

_LOG_CHARACTERS = 4000


@tool(requires_confirmation=True)
async def install_packages(packages: Annotated[list[Requirement], Field(min_length=1, max_length=20)]) -> str:
    """Install Python packages into the kernel's environment.

    Args:
        packages: Their names, each with a version if one is needed, as in "seaborn" or "polars>=1".
    """
    with TemporaryDirectory() as empty:  # In the workspace, a pip.py or uv.toml could be the agent's own.
        ran = await anyio.run_process(
            _command(packages), cwd=empty, check=False, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
    log = cut_middle(printable(ran.stdout.decode(errors="replace")), _LOG_CHARACTERS)
    if ran.returncode:
        raise ToolError(f"The installation failed with exit code {ran.returncode}:\n{log}")
    importlib.invalidate_caches()
    return f"{log}\nInstalled. A package that is imported already keeps its old version until a restart."


def _command(packages: list[str]) -> list[str]:
    """The command for this environment: its own pip, else uv, else for a conda environment conda."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", "--no-input", *packages]
    if uv := _program("UV", "uv"):
        return [uv, "pip", "install", "--python", sys.executable, *packages]
    conda = _program("CONDA_EXE", "conda") or _program("MAMBA_EXE", "mamba") or _program("", "micromamba")
    if conda and Path(sys.prefix, "conda-meta").is_dir():
        return [conda, "install", "--yes", "--prefix", sys.prefix, *packages]
    raise ToolError(
        f"The environment {sys.prefix} has no pip, and neither uv nor its conda is on PATH. "
        "Ask the user to install the packages with the tool that made it."
    )


def _program(variable: str, name: str) -> str | None:
    """An installer that started the kernel names itself in a variable."""
    return shutil.which(os.environ.get(variable) or name)


def _preview(arguments: Mapping[str, Any]) -> Part:
    try:
        return command_preview(shlex.join(_command(list(map(str, arguments["packages"])))))
    except (ToolError, KeyError, TypeError):  # The call is refused before anyone is asked.
        return Part()


INSTALL_CARD = Card("Install packages", _preview, verify=lambda call: _command(call["packages"]))
