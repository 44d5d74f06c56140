"""The context that the model gets besides the prompt: instructions, and a list of skills."""

import re
from pathlib import Path

from agentcell.errors import UsageError
from agentcell_gemini._journal import PROJECT

CONTEXT = ".gemini/GEMINI.md"
SKILLS = f".gemini/tmp/{PROJECT}/skills"
"""In the one folder outside the workspace that the CLI's tools may read."""


def verbatim(text: str) -> str:
    """Put text in a code fence, for a context file.

    Outside a fence, the CLI takes every `@word` for a file to import.
    """
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}markdown\n{text}\n{fence}\n" if text else ""


def list_skills(home: Path) -> None:
    """Add the home's skills to its context file.

    The CLI's own support for skills is off: it cannot be had without those of the workspace.
    """
    entries = []
    for main in sorted((home / SKILLS).glob("*/SKILL.md")):
        front_matter = re.match(r"(?s)---\n(.*?)\n---", main.read_text(encoding="utf-8"))
        entries.append(f"## {main}\n{front_matter[1] if front_matter else ''}")
    if entries:
        advice = (
            "# Skills\nWhen one of these fits the task, first read its file with read_file, and follow it."
        )
        with (home / CONTEXT).open("a", encoding="utf-8") as context:
            context.write(verbatim("\n\n".join([advice, *entries])))


def check_own_context(workspace: Path) -> None:
    """Raise `UsageError` if the workspace's GEMINI.md is a link that leads out of it.

    The CLI reads that file whatever its settings say, and follows a link anywhere.
    """
    file = workspace / "GEMINI.md"
    if file.is_file() and not file.resolve().is_relative_to(workspace):
        raise UsageError(
            f"{file} is a link out of the workspace, and Gemini CLI would send its target to the model. "
            "Remove it, or replace it with a copy."
        )
