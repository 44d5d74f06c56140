"""A shell command that runs in a boundary with no provider, and so with no gateway and no network."""

from pathlib import Path
from subprocess import CompletedProcess

from agentcell.errors import SetupError
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import run_to_end
from agentcell.workcell.sandbox.boundary import Boundary
from agentcell.workcell.sandbox.mount_rules import command_spec


async def run_shell(
    command: str, boundary: Boundary, workspace: Path, secrets: tuple[Path, ...]
) -> CompletedProcess[str]:
    """Run a command to its end. It sees the files that a provider would, and `secrets` are hidden too."""
    home = Home()
    try:
        (script := home.path / "command").write_text(f"exec </dev/null\n{command}\n", encoding="utf-8")
        spec = command_spec(["bash", str(script)], boundary, secrets, home, workspace)
        return await run_to_end(spec, boundary.sandbox, home.root)
    except OSError as error:
        raise SetupError(f"Cannot start bash: {error}. Install it, or run the command yourself.") from error
    finally:
        home.remove()
