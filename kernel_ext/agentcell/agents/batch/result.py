"""The result of a batch: `MapResult`, or `MapError` if it ends early.

It also turns the answers into pandas or polars tables, and into a short preview in text and HTML.
"""

import importlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from html import escape
from itertools import islice
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.rows import Rows
from agentcell.agents.result import RunError
from agentcell.driver import Part, Reason, Usage
from agentcell.errors import SetupError

Column = tuple[str, list[Any]]

_NULLABLE = {int: "Int64", bool: "boolean"}

_FIRST_ROWS = 8
_FIRST_FAILURES = 3
_CELL_CHARACTERS = 48
_ERROR_CHARACTERS = 300


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MapResult:
    """The answers of `Agent.map`, in the order of its rows."""

    values: list[Any]
    """For each row its text, or its value if the call had `output=`. `None` where there is no answer."""
    errors: Mapping[int, RunError]
    """The rows that failed, by position."""
    missing: Sequence[int]
    """The positions of the rows that never finished. Only a `MapError`'s result has any."""
    progress: MapProgress
    """The counts at the end."""
    _rows: Rows
    _fields: Sequence[str]

    @property
    def usage(self) -> Usage:
        """What this call consumed. Answers from the store count nothing."""
        return self.progress.usage

    def to_series(self, name: str = "answer") -> Any:
        """Return the values, on the input's index.

        It is polars for polars input, and pandas for any other.
        """
        return _series(self._rows, self.values, name)

    def to_frame(self) -> Any:
        """Return the input's columns, then one for each field of the answer (or just `answer`), and `error`.

        A new column whose name is taken gets the suffix `_answer`.
        """
        problems = dict.fromkeys(self.missing, "Not run.") | {at: str(e) for at, e in self.errors.items()}
        columns = [
            *_answer_columns(self.values, self._fields),
            ("error", [problems.get(position) for position in range(len(self))]),
        ]
        return _frame(self._rows, columns)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<MapResult: {self.progress}>"

    def _repr_html_(self) -> str:
        return f"{preview(self).html}<p>{self.progress}</p>"


class MapError(RunError):
    """The error of a batch that ended before its last row.

    `result` holds the answers that it had by then.

    `reason` is `cancelled`; or that of the rows, if they all failed alike; or `halted`, by the token budget
    or by the fault in `__cause__`.
    """

    result: MapResult  # type: ignore[assignment]

    def __init__(self, message: str, reason: Reason, result: MapResult) -> None:
        super().__init__(message, reason, result)  # type: ignore[arg-type]


def _answer_columns(values: list[Any], fields: Sequence[str]) -> list[Column]:
    """Return a column for each field of a record, or one for values that have no fields."""
    if not fields:
        return [("answer", values)]
    return [(name, [_field(value, name) for value in values]) for name in fields]


def _series(rows: Rows, values: list[Any], name: str) -> Any:
    library = _library(rows)
    if rows.library == "polars":  # Models become structs, on which polars can compute.
        return library.Series(name, _without_enums(TypeAdapter(Any).dump_python(values)), strict=False)
    kinds = {type(value) for value in values if value is not None}
    # Left to pandas, one failed row would turn integers into floats, and booleans into objects.
    dtype = _NULLABLE.get(kinds.pop()) if len(kinds) == 1 and None in values else None
    return library.Series(values, rows.source.index if rows.library else None, dtype, name)


def _frame(rows: Rows, columns: Iterable[Column]) -> Any:
    table = _input_frame(rows)
    for name, values in columns:
        while name in table.columns:
            name += "_answer"
        column = _series(rows, values, name)
        if rows.library == "polars":
            table = table.with_columns(column)
        else:
            table[name] = column.array  # By position: labels may repeat.
    return table


def _input_frame(rows: Rows) -> Any:
    source = rows.source
    if rows.library == "polars":
        return source if rows.is_frame else source.to_frame(source.name or "row")
    if rows.library == "pandas":
        return (
            source.copy() if rows.is_frame else source.to_frame("row" if source.name is None else source.name)
        )
    records = source and all(isinstance(row, dict) for row in source)
    return _library(rows).DataFrame(source if records else {"row": source})


def _without_enums(value: Any) -> Any:
    """Replace each member of an Enum with its value.

    A single one would make polars keep its whole struct as an object.
    """
    if isinstance(value, dict):
        return {name: _without_enums(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_without_enums, value))
    return value.value if isinstance(value, Enum) else value


def _field(record: object, name: str) -> object:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def _library(rows: Rows) -> Any:
    try:
        return importlib.import_module(rows.library or "pandas")
    except ImportError:
        raise SetupError("A table of a list's answers needs pandas. Install it, or use `values`.") from None


def preview(result: MapResult) -> Part:
    """Return the first rows and the first failures, as text and as a table."""
    positions = sorted({*range(min(_FIRST_ROWS, len(result))), *islice(result.errors, _FIRST_FAILURES)})
    columns = _answer_columns([result.values[position] for position in positions], result._fields)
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
    """Return one row of an HTML table. The last cell takes the room of any that are missing."""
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
