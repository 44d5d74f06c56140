"""The list of a table's columns in a description, as rich as its room allows."""

from collections.abc import Callable, Sequence

from agentcell._text import plural
from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import ROOM, fitting, one_line


def schema_lines(columns: list[Column], styles: Sequence[Callable[[Column], str]] = ()) -> list[str]:
    """List the columns, in the richest style in which all of them fit.

    The model cannot use a column that goes unnamed.
    """
    for style in (*styles, typed):
        lines = fitting(map(style, columns), ROOM)
        if len(lines) == len(columns):
            return lines
    return _names_by_type(columns)


def _names_by_type(columns: list[Column]) -> list[str]:
    groups: dict[str, list[str]] = {}
    room = ROOM
    for column in columns:
        label, dtype = _label(column), _dtype(column.dtype)
        room -= len(label) + 2 + (0 if dtype in groups else len(dtype) + 3)
        if room < 0:
            break
        groups.setdefault(dtype, []).append(label)
    lines = [f"- {dtype}: {', '.join(labels)}" for dtype, labels in groups.items()]
    if left_out := len(columns) - sum(map(len, groups.values())):
        lines.append(f"{plural(left_out, 'more column')} left out; the last is {_label(columns[-1])}.")
    return lines


def _label(column: Column) -> str:
    return cell(column.label, 100) + (" (index)" if column.in_index else "")


def _dtype(dtype: object) -> str:
    return one_line(str(dtype), 120)


def typed(column: Column) -> str:
    return f"- {_label(column)}: {_dtype(column.dtype)}"
