"""A few of a batch's rows beside their answers, for a person to judge the rest by."""

import json
from collections.abc import Sequence
from html import escape
from itertools import islice
from typing import TYPE_CHECKING

from pydantic_core import to_json

from agentcell.agents.batch.tables import answer_columns
from agentcell.driver import Part

if TYPE_CHECKING:
    from agentcell.agents.batch.result import MapResult

_FIRST_ROWS = 8
_FIRST_FAILURES = 3
_CELL_CHARACTERS = 48
_ERROR_CHARACTERS = 300


def glance(result: "MapResult") -> Part:
    """The first rows and the first failures, as text and as a table."""
    positions = sorted({*range(min(_FIRST_ROWS, len(result))), *islice(result.errors, _FIRST_FAILURES)})
    columns = answer_columns([result.values[position] for position in positions], result._fields)
    head = ["", "row", *(name for name, _ in columns)]
    lines = []
    for number, position in enumerate(positions):
        row = json.loads(result._rows.texts(position, position + 1)[0])
        shown = " · ".join(map(_text, row.values())) if isinstance(row, dict) else _text(row)
        if position in result.errors:
            answer = [_cut(f"Failed: {result.errors[position]}", _ERROR_CHARACTERS)]
        else:
            answer = [_cut(_text(cells[number]), _CELL_CHARACTERS) for _, cells in columns]
        lines.append([str(position), _cut(shown, _CELL_CHARACTERS), *answer])
    text = "\n".join(" | ".join(line).strip() for line in [head, *lines])
    body = "".join(_table_row("td", line, len(head)) for line in lines)
    return Part(
        text, html=f"<table><thead>{_table_row('th', head, len(head))}</thead><tbody>{body}</tbody></table>"
    )


def _table_row(tag: str, cells: Sequence[str], width: int) -> str:
    """The last cell takes the room of any that are missing."""
    *first, last = map(escape, cells)
    others = "".join(f"<{tag}>{cell}</{tag}>" for cell in first)
    return f'<tr>{others}<{tag} colspan="{width - len(first)}">{last}</{tag}></tr>'


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return to_json(value, fallback=repr).decode().strip('"')


def _cut(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
