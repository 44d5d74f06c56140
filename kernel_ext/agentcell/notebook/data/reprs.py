"""Bounded reprs, which show any value in a fixed space however large or broken it is."""

import datetime
import gc
import heapq
import sys
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from types import FrameType, FunctionType, ModuleType
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.kinds import ARRAY, FRAMES, SERIES, attempt, dimensions, type_name
from agentcell.notebook.data.text import clip, one_line

_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}", deque: "[]"}
_DEPTH = 6
UNSHOWN = (
    *("duckdb.DuckDBPyRelation", "ibis.expr.types.Expr", "narwhals.LazyFrame", "datafusion.DataFrame"),
    *("polars.LazyFrame", "pyspark.sql.DataFrame", "django.db.models.QuerySet", "dask.dataframe.DataFrame"),
    *(
        "sqlalchemy.engine.Engine",
        "sqlalchemy.engine.URL",
        "psycopg.pq.PGconn",
        "psycopg2.extensions.connection",
    ),
)
"""The classes that may hold a password, or whose repr runs a query, always or by a setting."""
_MAX_SEARCHED = 1000


def bounded_repr(value: object, limit: int) -> str:
    """Return a value's `repr`, cut at `limit` characters. It does not raise."""
    pieces = attempt(lambda: _take(_pieces(value, limit, 0), limit), lambda error: [_failure(value, error)])
    return clip("".join(pieces), limit)


def cell(value: Any, limit: int) -> str:
    """Format one cell of a table, on one line. Text is quoted, so that `1` and `'1'` can be told apart."""
    if is_a(value, "numpy.number", "numpy.bool_", "numpy.datetime64", "numpy.timedelta64"):
        return str(value)
    if issubclass(type(value), datetime.date | datetime.time | datetime.timedelta | Decimal) or is_a(
        value, "pandas.Period", "pandas.Interval"
    ):
        return one_line(str(value), limit)
    return one_line(bounded_repr(value, limit), limit)


def _take(pieces: Iterator[str], room: int) -> list[str]:
    taken = []
    for piece in pieces:
        taken.append(piece)
        room -= len(piece)
        if room < 0:
            break
    return taken


def _pieces(value: Any, limit: int, depth: int) -> Iterator[str]:
    """Yield a repr bit by bit, so that only the start of a huge container is ever visited."""
    kind = type(value)
    if kind in (str, bytes, bytearray):
        yield repr(value[:limit])
    elif is_a(value, "numpy.str_", "numpy.bool_", "numpy.integer", "numpy.float64"):
        yield from _pieces(value.item(), limit, depth)
    elif kind in _BRACKETS and value:
        yield from _container(value, limit, depth)
    elif is_a(value, ARRAY) and value.size <= 20:
        yield from _pieces(value.tolist(), limit, depth + 1) if depth < _DEPTH else "..."
    elif is_a(value, *FRAMES, *SERIES, ARRAY):
        yield f"<{type_name(value)}, {dimensions(value)}>"
    elif unshown := _unshown_within(value):
        names = ", ".join(f"<{type_name(each)}>" for each in unshown)
        yield names if unshown[0] is value else f"<{type(value).__name__}, which holds {names}>"
    else:
        yield attempt(lambda: repr(value)[: limit + 1], lambda error: _failure(value, error))


def _container(value: Any, limit: int, depth: int) -> Iterator[str]:
    brackets = _BRACKETS[type(value)]
    yield brackets[0]
    is_set_of_texts = type(value) in (set, frozenset) and set(map(type, value)) == {str}
    # Their own order differs in every kernel.
    for number, item in enumerate(heapq.nsmallest(limit, value) if is_set_of_texts else value):
        if depth >= _DEPTH:
            yield "..."
            break
        if number:
            yield ", "
        yield from _pieces(item, limit, depth + 1)
        if type(value) is dict:
            yield ": "
            yield from _pieces(value[item], limit, depth + 1)
    yield ",)" if type(value) is tuple and len(value) == 1 else brackets[1]


def _unshown_within(value: object) -> list[object]:
    """Return the values that a repr must not show: the value itself, or the nearest that it holds."""
    loaded = [path for path in UNSHOWN if path.partition(".")[0] in sys.modules]
    is_unshown: dict[type, bool] = {}
    level, room = [value] if loaded else [], _MAX_SEARCHED
    for _ in range(_DEPTH):
        is_unshown |= {
            kind: is_a(x, *loaded)
            for kind, x in {type(x): x for x in level}.items()
            if kind not in is_unshown
        }
        if found := [each for each in level if is_unshown[type(each)]]:
            return found
        holders = [each for each in level if _may_show_parts(type(each))]
        level = gc.get_referents(*holders)[:room]
        room -= len(level)
    return []


def _may_show_parts(kind: Any) -> bool:
    is_code = issubclass(kind, type | ModuleType | FunctionType | FrameType)
    return not is_code and kind.__repr__ is not object.__repr__


def _failure(value: object, error: BaseException) -> str:
    return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"
