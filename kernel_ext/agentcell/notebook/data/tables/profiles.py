"""The profile of a column in memory: its missing values, and its range or some examples."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import narwhals as nw

from agentcell._libraries import is_a
from agentcell.notebook.data.columns import Column, rows_of, values_of
from agentcell.notebook.data.kinds import attempt
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import listing
from agentcell.notebook.data.text_columns import disguise_of, mixture_of

_BLOCK = 1 << 19  # Reductions in pandas copy what they reduce, so they get a block at a time.
_SAMPLED = 200


@dataclass(frozen=True)
class Profile:
    """A profile holds the facts about a column.

    The null count and the range are of all of it, never of a sample.
    """

    nulls: str
    values: str


def profile(column: Column) -> Profile:
    """Read a column, and return its profile.

    One that cannot be read does not spoil its table's description.
    """
    return attempt(lambda: _read_profile(column.read()), lambda _: Profile("unreadable", ""))


def _read_profile(native: Any) -> Profile:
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
    return Profile(f"{nulls:,} null" + (f", {nans:,} NaN" if nans else ""), values)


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
