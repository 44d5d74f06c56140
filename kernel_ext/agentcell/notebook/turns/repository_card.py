"""The card that offers, once, to show the repository around a notebook's folder."""

from pathlib import Path

from agentcell.agents.approvals import Gate
from agentcell.agents.run.config import RunConfig
from agentcell.driver import Ask, Part
from agentcell.errors import SetupError
from agentcell.workcell.hidden_paths import with_read
from agentcell.workcell.repository import repository_above, save_answer, saved_answer


def with_repository(setting: str, workspace: Path) -> str:
    """Return a boundary's setting, with the repository if the user has chosen to show that."""
    root = repository_above(workspace.expanduser().resolve())
    is_wanted = root and saved_answer(root) and with_read("", root) not in setting
    return with_read(setting, root) if root and is_wanted else setting


def repository_to_offer(config: RunConfig) -> Path | None:
    """Return the root, if the boundary hides it and the person has not yet been asked."""
    boundary, root = config.plan.boundary, repository_above(config.plan.workspace)
    if not (root and boundary.sandbox and config.options.approve in ("ask", "sandboxed")):
        return None
    return None if boundary.reads(root) or saved_answer(root) is not None else root


async def offer_repository(root: Path, gate: Gate) -> None:
    """Ask the person, and keep their answer."""
    text = (
        f"The agent sees only this notebook's folder. Allow lets it read all of `{root.name}`, "
        "with its history and any `.env` file. It can change nothing there.\n\n"
        "Your answer is kept for this repository. `%agentcell revoke` forgets it."
    )
    ask = Ask("share", "Show the repository to the agent, read-only", Part(text, "text/markdown"))
    answer = await gate.ask(ask, person_only=True)
    try:
        save_answer(root, is_shown=answer.allowed)
    except OSError as error:
        raise SetupError(
            f"Cannot keep your answer: {error}. Set AGENTCELL_HOME to a folder of yours."
        ) from None
