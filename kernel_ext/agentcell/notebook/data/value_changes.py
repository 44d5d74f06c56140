"""The values that differ between a table or an array and what has become of it, in a few words."""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentcell._libraries import is_a
from agentcell._text import plural
from agentcell.notebook.data.columns import columns_of, names_of
from agentcell.notebook.data.kinds import ARRAY, PANDAS, POLARS, attempt
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import listing, one_line

MAX_UNALIGNED_CELLS = 20_000_000
"""The largest table whose values are compared although its rows have moved."""

_DETAILED = 3

Pair = tuple[str, Any, Any]
"""A column's name, and its values before and after."""


@dataclass(frozen=True)
class _Count:
    """The changed values of one column. Unless `is_exact`, there may be more. `None` is not known."""

    column: str
    changed: int | None
    missing: int = 0
    example: str = ""
    is_exact: bool = True

    def words(self, *, examples: bool) -> str:
        amount = f"{'' if self.is_exact else 'at least '}{plural(self.changed or 0, 'value')}"
        gone = f"{self.missing:,} now missing" if self.missing else ""
        asides = ", ".join(
            filter(None, [gone, f"such as {self.example}" if examples and self.example else ""])
        )
        return f"changed {amount}{self.column and f' in {self.column}'}{asides and f' ({asides})'}"


def value_changes(old: Any, new: Any, *, examples: bool) -> list[str]:
    """Say which values differ. It never raises: what cannot be compared gives nothing."""
    with warnings.catch_warnings(action="ignore"):
        return attempt(lambda: list(_changes(old, new, examples)), lambda _: [])


def _changes(old: Any, new: Any, examples: bool) -> Iterator[str]:
    counts: list[_Count] = []
    if is_a(old, ARRAY) and is_a(new, ARRAY) and old.shape == new.shape:
        counts = [_in_array(old, new)]
    elif any(is_a(old, kind) and is_a(new, kind) for kind in (*PANDAS, *POLARS)) and len(new) <= len(old):
        counts, has_moved = _in_table(old, new)
        yield from ["reordered or relabelled rows"] * (has_moved and len(old) == len(new))
    if skipped := [count.column or "it" for count in counts if count.changed is None]:
        yield f"values not compared in {listing(skipped, 100)}"
    counts = [count for count in counts if count.changed]
    yield from (count.words(examples=examples) for count in counts[:_DETAILED])
    if rest := [count.column for count in counts[_DETAILED:]]:
        yield f"changed values in {listing(rest, 100)}"


def _in_table(old: Any, new: Any) -> tuple[list[_Count], bool]:
    """Count for each column, and say whether the rows have moved."""
    if is_a(old, *PANDAS) and _is_selection(old.index, new.index):
        return _counts(_row_by_row, old.take(old.index.get_indexer(new.index)), new), True
    if len(old) != len(new) or not (is_a(old, *POLARS) or old.index.equals(new.index)):
        return _counts(_in_any_order, old, new), True
    counts = _counts(_row_by_row, old, new)
    if len(differing := {count.column for count in counts if count.changed}) > 1:
        # If most of the columns that differ row by row still hold the same values, they have been sorted.
        unordered = _counts(_in_any_order, old, new)
        if 2 * sum(count.changed == 0 for count in unordered if count.column in differing) > len(differing):
            return unordered, True
    return counts, False


def _is_selection(old: Any, new: Any) -> bool:
    """Whether rows are known by their labels. Labels from 0 up may have been given anew."""
    is_fresh = new.equals(sys.modules["pandas"].RangeIndex(len(new)))
    return bool(not (is_fresh or old.equals(new)) and old.is_unique and new.isin(old).all())


def _counts(count: Callable[[str, Any, Any], _Count], old: Any, new: Any) -> list[_Count]:
    pairs = _common_columns(old, new)
    if count is _in_any_order and len(old) * len(pairs) > MAX_UNALIGNED_CELLS:
        return [_Count(pair[0], None) for pair in pairs]
    return [attempt(partial(count, *pair), lambda _: None) or _Count(pair[0], None) for pair in pairs]


def _common_columns(old: Any, new: Any) -> list[Pair]:
    sides = ([each for each in columns_of(table) if not each.in_index] for table in (old, new))
    before, after = (dict(zip(names_of(columns), columns, strict=True)) for columns in sides)
    if len(old.shape) == 1:
        return [("", old, new)]
    return [
        (one_line(name, 60), each.read(), after[name].read())
        for name, each in before.items()
        if name in after
    ]


def _row_by_row(name: str, old: Any, new: Any) -> _Count:
    """Where the type has become another kind, only the values that went missing count."""
    if is_a(old, "pandas.Series"):
        old, new = old.reset_index(drop=True), new.reset_index(drop=True)
    if attempt(lambda: old.equals(new), lambda _: False):
        return _Count(name, 0)
    was_missing, is_missing = _missing(old), _missing(new)
    differs, lost = was_missing != is_missing, is_missing & ~was_missing
    if _are_alike(old, new):
        differs = differs | (_unequal(old, new) & ~was_missing & ~is_missing)
    if not differs.any():
        return _Count(name, 0)
    shown = lost if lost.any() else differs
    at = int(shown.arg_max() if is_a(shown, "polars.Series") else shown.argmax())
    before, after = (each[at] for each in (old, new))
    return _Count(name, int(differs.sum()), int(lost.sum()), f"{cell(before, 30)} -> {cell(after, 30)}")


def _in_any_order(name: str, old: Any, new: Any) -> _Count:
    """Count the values that a column has more of than it had. Dropping and sorting rows gives none."""

    def count() -> int:
        if not _are_alike(old, new):
            return 0
        if is_a(old, "polars.Series"):
            before, after = (each.alias("value").drop_nulls().value_counts() for each in (old, new))
            both = after.join(before.cast({"value": new.dtype}), on="value", how="left").fill_null(0)
            return int((both["count"].cast(int) - both["count_right"].cast(int)).clip(0).sum())
        before, after = (each.value_counts(sort=False) for each in (old, new))
        return int(after.sub(before, fill_value=0).clip(lower=0).sum())

    missing = max(0, int(_missing(new).sum()) - int(_missing(old).sum()))
    return _Count(name, count() + missing, missing, is_exact=False)


def _in_array(old: Any, new: Any) -> _Count:
    numpy = sys.modules["numpy"]
    old, new = numpy.asarray(old), numpy.asarray(new)
    was_missing, is_missing = old != old, new != new
    differs = (old != new) & ~(was_missing & is_missing)
    at = numpy.unravel_index(differs.argmax(), differs.shape)
    example = f"{cell(old[at], 30)} -> {cell(new[at], 30)}"
    return _Count("", int(differs.sum()), int((is_missing & ~was_missing).sum()), example)


def _missing(column: Any) -> Any:
    if is_a(column, "pandas.Series"):
        return column.isna()
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_null()


def _are_alike(old: Any, new: Any) -> bool:
    """Whether the values of two columns can be compared. A date is no changed text."""
    if is_a(old, "polars.Series"):
        return bool(old.dtype == new.dtype or (old.dtype.is_numeric() and new.dtype.is_numeric()))
    return bool(old.dtype.kind == new.dtype.kind or {old.dtype.kind, new.dtype.kind} <= {*"iuf"})


def _unequal(old: Any, new: Any) -> Any:
    if is_a(old, "polars.Series"):
        return old.ne_missing(new)
    if old.dtype.kind == "O":  # Categories that differ refuse to be compared.
        old, new = (each.astype(object).where(each.notna(), None) for each in (old, new))
    return (old != new).fillna(True).astype(bool)
