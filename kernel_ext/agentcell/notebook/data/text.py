"""Words, lists and tables, fitted into a number of characters."""

from collections.abc import Iterable, Sequence

LIMIT = 8000
"""The most characters in a description, or in the answer to a query."""
ROOM = LIMIT - 500
"""That of a description's body. The rest is for its heading, and for saying what was left out."""


def clip(text: str, limit: int) -> str:
    """Cut text to `limit` characters, ending in dots if it was longer."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def one_line(text: str, limit: int) -> str:
    """Clip text, and escape its line breaks and whatever else cannot be printed."""
    return clip("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1]), limit)


def fitting(parts: Iterable[str], room: int, gap: int = 1) -> list[str]:
    """Return the leading parts that fit in `room`, with `gap` characters after each.

    The rest are never made.
    """
    taken = []
    for part in parts:
        room -= len(part) + gap
        if room < 0:
            break
        taken.append(part)
    return taken


def lines_of(lines: Iterable[str], count: int, what: str, room: int = ROOM) -> list[str]:
    """Return as many of `count` lines as fit, and then one that says how many of `what` are left out."""
    shown = fitting(lines, room)
    return shown + [f"{count - len(shown):,} more {what} are left out."] * (len(shown) < count)


def listing(parts: Sequence[str], room: int) -> str:
    """Join as many parts as fit in about `room` with commas, and count the rest."""
    taken = fitting(parts, room, gap=2) or [clip(part, room) for part in parts[:1]]
    rest = len(parts) - len(taken)
    return ", ".join(taken) + (f" and {rest:,} more" if rest else "")


def grid(columns: Iterable[Sequence[str]]) -> list[str]:
    """Lay out columns of cells as lines. Nothing is padded: a model pays for spaces and gains nothing."""
    return [" | ".join(cell.replace("|", "\\|") for cell in row) for row in zip(*columns, strict=True)]
