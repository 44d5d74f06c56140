"""One view of every library's tables: columns by position, whatever their labels are."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.kinds import SERIES
from agentcell.notebook.data.reprs import cell


@dataclass(frozen=True, eq=False)
class Column:
    """A column of a table, or a level of its pandas index.

    Attributes:
        label: What the library calls it. pandas allows any value here, and the same one twice.
        dtype: The library's own type.
        read: Gives its values as the library's own Series. A lazy frame has none to give.
        in_index: Whether it is a level of the index.
    """

    label: object
    dtype: object
    read: Callable[[], Any] = lambda: None
    in_index: bool = False


def columns_of(table: Any) -> list[Column]:
    """Return the columns of a frame or a Series, after those of its index. No data is read."""
    if is_a(table, "polars.DataFrame"):
        return [Column(s.name, s.dtype, s.clone) for s in table.get_columns()]
    if is_a(table, "polars.Series"):
        return [Column(table.name or "value", table.dtype, table.clone)]
    if is_a(table, "pandas.Series"):
        label = "value" if table.name is None else table.name
        return [*_index_of(table), Column(label, table.dtype, lambda: table)]
    if is_a(table, "pandas.DataFrame"):
        pairs = enumerate(zip(table.columns, table.dtypes, strict=True))
        return _index_of(table) + [Column(*pair, partial(_pandas_column, table, i)) for i, pair in pairs]
    if is_a(table, *SERIES):
        return [Column("value", table.type, lambda: table)]
    return [Column(field.name, field.type, partial(table.column, i)) for i, field in enumerate(table.schema)]


def names_of(columns: list[Column]) -> list[str]:
    """Return a distinct text name for each column. Those that would share `a` become `a#1` and `a#2`."""
    texts = [str(c.label) if isinstance(c.label, str) else cell(c.label, 200) for c in columns]
    counts = Counter(texts)
    taken = set(texts)
    numbers: Counter[str] = Counter()
    names = []
    for text in texts:
        name = text
        while counts[text] > 1 and name in taken:
            numbers[text] += 1
            name = f"{text}#{numbers[text]}"
        taken.add(name)
        names.append(name)
    return names


def has_labels(index: Any) -> bool:
    """Whether a pandas index is more than unnamed whole numbers."""
    return any(index.names) or index.dtype.kind not in "iu"


def values_of(series: Any) -> list[Any]:
    """Return the cells of any library's Series, as Python values."""
    return list(series.to_pylist() if hasattr(type(series), "to_pylist") else series.to_list())


def rows_of(series: Any, start: int, stop: int) -> Any:
    """Return a view of part of any library's Series."""
    return (series.iloc if is_a(series, "pandas.Series") else series)[start:stop]


def _pandas_column(frame: Any, position: int) -> Any:
    return frame.iloc[:, position]


def _index_of(table: Any) -> list[Column]:
    index = table.index
    if is_a(index, "pandas.RangeIndex") and index.name is None and (index.start, index.step) == (0, 1):
        return []  # It only numbers the rows.
    levels = index.levels if is_a(index, "pandas.MultiIndex") else [index]
    return [
        Column(_level_label(index, number), level.dtype, partial(_level, index, number), in_index=True)
        for number, level in enumerate(levels)
    ]


def _level_label(index: Any, number: int) -> object:
    if index.names[number] is not None:
        return index.names[number]
    return f"level_{number}" if index.nlevels > 1 else "index"


def _level(index: Any, number: int) -> Any:
    pandas = sys.modules["pandas"]
    if not is_a(index, "pandas.MultiIndex"):
        return pandas.Series(index.array, dtype=index.dtype, copy=False)
    # As categories, a level needs no more memory than it has already.
    codes, level = index.codes[number], index.levels[number]
    if level.hasnans or is_a(level, "pandas.CategoricalIndex"):
        return pandas.Series(index.get_level_values(number))
    return pandas.Series(pandas.Categorical.from_codes(codes, level, validate=False), copy=False)
