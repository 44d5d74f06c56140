"""Terminal output, printed so that no text can steer the terminal.

Models, tools and files wrote much of that text.
"""

import re
from collections.abc import Sequence

from agentcell.errors import UsageError

# Controls but for tab and line feed, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def spell_controls(text: str) -> str:
    """Return the text with each control character written as its escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def say(text: str) -> None:
    print(spell_controls(text), flush=True)


def warn(caution: str | None) -> None:
    if caution:
        say(f"Warning: {caution}")


def confirm(question: str, unanswered: str) -> bool:
    """Ask for a yes. Where nobody can answer, `UsageError` is raised with the message `unanswered`."""
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except (EOFError, NotImplementedError):  # The latter is a kernel with no stdin.
        raise UsageError(unanswered) from None


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[spell_controls(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
