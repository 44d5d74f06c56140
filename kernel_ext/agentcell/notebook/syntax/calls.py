"""The calls of the magic that a cell's text holds, read without running it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from agentcell.errors import UsageError
from agentcell.notebook.syntax.arguments import Arguments, parse

_CELL = re.compile(r"\s*(?:%%(?:time|capture)\b.*\n\s*)?%%agent(?:[^\S\n]+(.*))?(?:\n|\Z)")
_LINE = re.compile(r"(?m)^[ \t]*%agent[ \t]+([^\s?].*)")


def magic_calls(source: str) -> list[Arguments]:
    """The `%%agent` call that a cell is, or the `%agent` lines in it. Any that do not parse are left out."""
    return list(_calls(source.replace("\r\n", "\n")))


def is_agent_cell(source: str) -> bool:
    """Whether all of the cell is one `%%agent` call."""
    return bool(_CELL.match(source.replace("\r\n", "\n")))


def _calls(source: str) -> Iterator[Arguments]:
    first = _CELL.match(source)
    calls = [(first[1] or "", source[first.end() :])] if first else [(x, None) for x in _LINE.findall(source)]
    for line, body in calls:
        with suppress(UsageError):
            yield parse(line, body)
