"""Descriptions of values for a model, each in a bounded amount of text.

It covers tables, arrays, figures and other values, and profiles each column of a table: its missing values,
and its range or some examples.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import narwhals as nw

from agentcell._libraries import is_a
from agentcell._text import plural
from agentcell.notebook.data.columns import Column, columns_of, rows_of, values_of
from agentcell.notebook.data.figures import figure_lines, is_figure
from agentcell.notebook.data.kinds import ARRAY, LAZY, attempt, is_table, summary
from agentcell.notebook.data.reprs import bounded_repr, cell
from agentcell.notebook.data.text import LIMIT, clip, fitting, grid, listing, one_line
from agentcell.notebook.data.text_columns import disguise_of, mixture_of

_ROOM = LIMIT - 500  # The rest is for the heading, and for saying what was left out.
_ROWS = 5
_BLOCK = 1 << 19  # Reductions in pandas copy what they reduce, so they get a block at a time.
_SAMPLED = 200


def describe(name: str, value: object) -> str:
    """Describe a value in at most 8,000 characters. It never raises, and never collects a lazy frame.

    Args:
        name: The variable's name, for the heading.
        value: Anything. Tables, arrays and figures are understood; the rest get a bounded repr.
    """
    lines = attempt(lambda: _body(value), lambda error: [f"Reading it raised {type(error).__name__}."])
    text = "\n".join([f"{one_line(name, 100)}: {summary(value)}", *lines])
    # A lone surrogate, as in a badly decoded file name, could not be sent.
    return clip(text.encode(errors="backslashreplace").decode(), LIMIT)


def _body(value: Any) -> list[str]:
    if is_table(value):
        return _table(value)
    if is_a(value, ARRAY):
        return list(_array(value))
    if is_figure(value):
        lines = list(figure_lines(value))
        shown = fitting(lines, _ROOM)
        return shown + ([f"{len(lines) - len(shown)} more axes are left out."] if shown != lines else [])
    return [bounded_repr(value, _ROOM)]


def _table(table: Any) -> list[str]:
    columns = columns_of(table)
    if not columns:
        return []
    lines = ["Columns:"]
    if is_a(table, "pandas.DataFrame") and table.columns.nlevels > 1:
        lines = [f"Columns (a MultiIndex with levels {cell(list(table.columns.names), 100)}):"]
    if is_a(table, LAZY):
        return lines + _schema(columns, [_typed])
    facts = cache(_profile)
    lines += _schema(
        columns,
        [
            lambda column: ", ".join(
                filter(None, [_typed(column), facts(column).nulls, facts(column).values])
            ),
            lambda column: f"{_typed(column)}, {facts(column).nulls}",
            _typed,
        ],
    )
    if len(table):
        lines += _first_rows(columns, _ROOM - sum(len(line) + 1 for line in lines))
    return lines


def _schema(columns: list[Column], styles: list[Callable[[Column], str]]) -> list[str]:
    """List the columns, in the richest style in which all of them fit.

    The model cannot use a column that goes unnamed.
    """
    for style in styles:
        lines = fitting(map(style, columns), _ROOM)
        if len(lines) == len(columns):
            return lines
    return _names_by_type(columns)


def _names_by_type(columns: list[Column]) -> list[str]:
    groups: dict[str, list[str]] = {}
    room = _ROOM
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


def _typed(column: Column) -> str:
    return f"- {_label(column)}: {_dtype(column.dtype)}"


def _first_rows(columns: list[Column], room: int) -> list[str]:
    shown = []
    for column in columns:
        cells = [cell(value, 40) for value in [column.label, *values_of(rows_of(column.read(), 0, _ROWS))]]
        room -= sum(len(text) + text.count("|") + 3 for text in cells)
        if room < 0:
            break
        shown.append(cells)
    part = f", in the first {plural(len(shown), 'column')}" if len(shown) < len(columns) else ""
    return [f"First rows{part}:", *grid(shown)] if shown else []


def _array(array: Any) -> Iterator[str]:
    numpy = sys.modules["numpy"]
    if array.dtype.names:
        yield f"Fields: {one_line(str(array.dtype), 3000)}"
    if is_a(array, "numpy.ma.MaskedArray") and not array.dtype.names:
        yield f"{numpy.ma.count_masked(array):,} masked"
    if array.size > 1 and array.dtype.kind in "biufmM":
        yield _range(array)
    # Every dimension multiplies what is printed, so with many of them only a flat start is.
    if array.ndim > 4:
        yield "The first values, flattened:"
        array = array.flat[:50]
    if is_a(array, "numpy.ma.MaskedArray"):  # Only its own `str` knows how to show a masked cell.
        yield clip(str(array), 4000)
        return
    formats = {kind: lambda value: cell(value, 60) for kind in ("object", "numpystr")}
    edge = 3 if array.ndim < 3 else 2
    text = numpy.array2string(
        array, max_line_width=120, threshold=100, edgeitems=edge, separator=", ", formatter=formats
    )
    yield clip(text, 4000)


def _range(array: Any) -> str:
    numpy = sys.modules["numpy"]
    ends = []
    missing = 0
    flat = array.reshape(-1) if type(array) is numpy.ndarray and array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        block = block.compressed() if is_a(block, "numpy.ma.MaskedArray") else numpy.asarray(block).ravel()
        present = block[block == block]
        missing += block.size - present.size
        if present.size:
            ends += [present.min(), present.max()]
    span = f"Range: {min(ends)} to {max(ends)}" if ends else "No values"
    return span + (f", {missing:,} NaN" if array.dtype.kind in "fmM" else "")


@dataclass(frozen=True)
class _Profile:
    """A profile holds the facts about a column.

    The null count and the range are of all of it, never of a sample.
    """

    nulls: str
    values: str


def _profile(column: Column) -> _Profile:
    """Read a column, and return its profile.

    One that cannot be read does not spoil its table's description.
    """
    return attempt(lambda: _read_profile(column.read()), lambda _: _Profile("unreadable", ""))


def _read_profile(native: Any) -> _Profile:
    if is_a(native, "pyarrow.Array"):
        native = sys.modules["pyarrow"].chunked_array([native])
    if is_a(native, "polars.Series"):
        native = native.alias("value")  # Its own methods would take a name like `^a$` for a pattern.
    nulls = nans = 0
    ends = []
    sample: list[Any] = []
    for block in _blocks(native):
        missing = block.null_count()
        nulls += missing
        if missing == len(block):
            continue
        if block.dtype.is_float() and not block.implementation.is_pandas():  # There, NaN is the null.
            nans += int(block.is_nan().sum())
        if block.dtype.is_numeric() or block.dtype.is_temporal():
            ends += [end for end in (block.min(), block.max()) if end == end]
        elif not sample:
            present = block.drop_nulls() if missing else block
            sample = values_of(present.gather_every(max(1, len(present) // _SAMPLED)).to_native())
    values = f"{cell(min(ends), 40)} to {cell(max(ends), 40)}" if ends else _examples(native, sample)
    if held := mixture_of(native) or ((disguise := disguise_of(sample)) and disguise.words):
        values = f"{held}, {values}"
    return _Profile(f"{nulls:,} null" + (f", {nans:,} NaN" if nans else ""), values)


def _blocks(native: Any) -> Iterator[nw.Series[Any]]:
    for start in range(0, len(native), _BLOCK):
        yield nw.from_native(rows_of(native, start, start + _BLOCK), series_only=True)


def _examples(native: Any, sample: list[Any]) -> str:
    if is_a(getattr(native, "dtype", None), "pandas.CategoricalDtype"):
        categories = native.dtype.categories
        shown = [cell(category, 30) for category in categories[:6]]
        more = f", ... {cell(categories[-1], 30)}" if len(categories) > 6 else ""
        order = "ordered" if native.dtype.ordered else "distinct"
        return f"{len(categories):,} {order}: {', '.join(shown)}{more}"
    distinct: dict[str, None] = {}
    for value in sample:
        distinct[cell(value, 40)] = None
        if len(distinct) == 4:
            break
    return f"e.g. {listing(list(distinct), 200)}" if distinct else ""
