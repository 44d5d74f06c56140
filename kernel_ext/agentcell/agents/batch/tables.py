"""A batch's answers as a Series or a frame, in the library that its rows came from."""

import importlib
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

from pydantic import TypeAdapter

from agentcell.agents.batch.rows import Rows
from agentcell.errors import SetupError

Column = tuple[str, list[Any]]

_NULLABLE = {int: "Int64", bool: "boolean"}


def answer_columns(values: list[Any], fields: Sequence[str]) -> list[Column]:
    """A column for each field of a record, or one for values that have no fields."""
    if not fields:
        return [("answer", values)]
    return [(name, [_field(value, name) for value in values]) for name in fields]


def series(rows: Rows, values: list[Any], name: str) -> Any:
    library = _library(rows)
    if rows.library == "polars":  # Models become structs, on which polars can compute.
        return library.Series(name, _without_enums(TypeAdapter(Any).dump_python(values)), strict=False)
    kinds = {type(value) for value in values if value is not None}
    # Left to pandas, one failed row would turn integers into floats, and booleans into objects.
    dtype = _NULLABLE.get(kinds.pop()) if len(kinds) == 1 and None in values else None
    return library.Series(values, rows.source.index if rows.library else None, dtype, name)


def frame(rows: Rows, columns: Iterable[Column]) -> Any:
    table = _input_frame(rows)
    for name, values in columns:
        while name in table.columns:
            name += "_answer"
        column = series(rows, values, name)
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
    """One member of an Enum would make polars keep its whole struct as an object."""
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
