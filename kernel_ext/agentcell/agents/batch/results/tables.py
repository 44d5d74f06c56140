"""The answers of a batch as columns, and as tables of the input's library: polars, or else pandas."""

import importlib
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

from pydantic import TypeAdapter

from agentcell.agents.batch.rows import Rows
from agentcell.errors import SetupError

Column = tuple[str, list[Any]]

ANSWER = "answer"
"""The name of the column of values that have no fields."""
_NULLABLE = {int: "Int64", bool: "boolean"}


def answer_columns(values: list[Any], fields: Sequence[str]) -> list[Column]:
    """Return a column for each field of a record, or one for values that have no fields."""
    if not fields:
        return [(ANSWER, values)]
    return [(name, [field_of(value, name) for value in values]) for name in fields]


def field_of(record: object, name: str) -> object:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def series_beside(rows: Rows, values: list[Any], name: str) -> Any:
    """Return a Series with a value for each row, on the rows' index."""
    library = library_of(rows)
    if rows.library == "polars":  # Models become structs, on which polars can compute.
        return library.Series(name, _without_enums(TypeAdapter(Any).dump_python(values)), strict=False)
    kinds = {type(value) for value in values if value is not None}
    # Left to pandas, one failed row would turn integers into floats, and booleans into objects.
    dtype = _NULLABLE.get(kinds.pop()) if len(kinds) == 1 and None in values else None
    return library.Series(values, rows.source.index if rows.library else rows.positions, dtype, name)


def frame_beside(rows: Rows, columns: Iterable[Column]) -> Any:
    """Return the rows' own columns, followed by these."""
    table = _input_frame(rows)
    for name, values in columns:
        while name in table.columns:
            name += "_answer"
        column = series_beside(rows, values, name)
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
    return library_of(rows).DataFrame(source if records else {"row": source}, rows.positions)


def _without_enums(value: Any) -> Any:
    """Replace each member of an Enum with its value.

    A single one would make polars keep its whole struct as an object.
    """
    if isinstance(value, dict):
        return {name: _without_enums(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_without_enums, value))
    return value.value if isinstance(value, Enum) else value


def library_of(rows: Rows) -> Any:
    try:
        return importlib.import_module(rows.library or "pandas")
    except ImportError:
        raise SetupError("A table of a list's answers needs pandas. Install it, or use `values`.") from None
