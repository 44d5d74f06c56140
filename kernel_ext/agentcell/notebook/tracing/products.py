"""The versions of what a step makes. They leave aside what differs between two runs on the same data."""

import ast
import datetime
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data import UNKNOWN, version_of
from agentcell.notebook.data.kinds import ARRAY, FRAMES, SERIES, attempt
from agentcell.notebook.data.pictures.charts import charts_in_html, find_chart

MAX_CELLS = 2_000_000
"""A larger table counts as it is, with the order of its rows and the last digits of its numbers."""

_SORTS = re.compile(r"(?i)sort|order\s+by|n(larg|small)est|(top|bottom)_k|most_common|rank|maintain_order")
_UNORDERED = re.compile(
    r"""(?i)group.?by|distinct|unique|\bset\(|(?<!["']\.)(?<!path\.)\bjoin\b|value_counts|listdir|glob|iterdir"""
)
_TIMING = re.compile(r"(\w+_)?(fit|score)_time")
_SCALARS = (str, bytes, int, bool, complex, type(None), Decimal, datetime.date, datetime.timedelta)
_MAX_ITEMS = 10_000
_MAX_DEPTH = 4


def leaves_order_open(code: str) -> bool:
    """Whether code may give its rows in any order, as the groups of polars and of SQL come."""
    return not _SORTS.search(code) and bool(_UNORDERED.search(code) or _builds_set(code))


def _builds_set(code: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return any(isinstance(node, ast.Set | ast.SetComp) for node in ast.walk(ast.parse(code)))
    return "{" in code


def product_version(value: object, *, any_order: bool) -> str:
    """The version of a table, an array, a plain value or a container of such. Anything else is unknown.

    A fitted model is not compared, since its state differs with the machine. What it predicts is.
    """
    return attempt(lambda: version_of(_settled(value, any_order, _MAX_DEPTH)), lambda _: UNKNOWN)


def is_small_table(value: Any) -> bool:
    return is_a(value, *FRAMES) and value.shape[0] * value.shape[1] <= MAX_CELLS


def chart_versions(bundle: Mapping[str, Any]) -> Iterator[str]:
    """The versions of the data in an output's Altair and Plotly charts."""
    chart = find_chart(bundle)
    for each in [chart] if chart else charts_in_html(str(bundle.get("text/html", ""))):
        datasets = each.spec.get("datasets")  # Their names are hashes of their rows.
        yield version_of(sorted(datasets) if datasets else each.spec.get("data"))


def _settled(value: Any, any_order: bool, depth: int) -> object:
    kind = type(value)
    if issubclass(kind, float) or is_a(value, "numpy.floating"):
        return f"{value:.9g}"
    if issubclass(kind, _SCALARS) or is_a(value, "numpy.generic"):
        return value
    if is_a(value, ARRAY):
        return value.astype("f4") if value.dtype.kind == "f" and value.size <= MAX_CELLS else value
    if is_a(value, *FRAMES, *SERIES):
        return attempt(lambda: _table(value, any_order), lambda _: value)
    if not issubclass(kind, list | tuple | set | frozenset | dict):
        return iter(())  # Its version is unknown.
    if len(value) > _MAX_ITEMS or not depth or isinstance(value, set | frozenset):
        return value
    if isinstance(value, dict):
        kept = (item for item in value.items() if not _TIMING.fullmatch(str(item[0])))
        return {key: _settled(each, any_order, depth - 1) for key, each in kept}
    items = [_settled(each, any_order, depth - 1) for each in value]
    return sorted(items, key=version_of) if any_order and kind is list else items


def _table(table: Any, any_order: bool) -> object:
    import narwhals as nw

    native = nw.from_native(table, eager_only=True, allow_series=True)
    frame = native.alias("values").to_frame() if isinstance(native, nw.Series) else native
    if not is_small_table(frame.to_native()):
        return table
    frame = frame.drop([name for name in frame.columns if _TIMING.fullmatch(str(name))])
    frame = frame.with_columns(nw.selectors.by_dtype(nw.Float64).cast(nw.Float32))
    index = nw.maybe_get_index(frame)
    if any_order and (index is None or is_a(index, "pandas.RangeIndex")):
        frame = nw.maybe_reset_index(frame.sort(frame.columns))
    return frame.to_native()
