"""The engine that answers a `Query`. Nothing in one is evaluated: its words pick from fixed tables."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import narwhals as nw
from narwhals.dtypes import DType

from agentcell._libraries import is_a
from agentcell._text import plural
from agentcell.notebook.data.columns import values_of
from agentcell.notebook.data.kinds import attempt, is_table, type_name
from agentcell.notebook.data.queries.filters import condition, single_precision
from agentcell.notebook.data.queries.frame import ELSEWHERE, ROW, Source, find, refusal
from agentcell.notebook.data.queries.language import FUNCTIONS, Aggregate, Query
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import LIMIT, clip, fitting, grid, one_line
from agentcell.toolsy import ToolError

_COMPUTE: dict[str, Callable[[nw.Expr], nw.Expr]] = {
    "count": nw.Expr.count,
    "n_unique": nw.Expr.n_unique,
    "sum": nw.Expr.sum,
    "mean": nw.Expr.mean,
    "median": nw.Expr.median,
    "std": nw.Expr.std,
    "min": nw.Expr.min,
    "max": nw.Expr.max,
}
_ADDING = ("sum", "mean", "std")
_WORD = 2**32
_EXACT_BELOW = {"sum": 2**62, "median": 2**52}
"""For integers: a larger total may have wrapped around, and a larger median has gone through a float."""
_MAX_COLUMNS = 60
_ROOM = LIMIT - 300  # The rest is for the count, and for saying what was left out.

Frame = nw.LazyFrame[Any]


def run_query(table: object, query: Query) -> str:
    """Answer a query with its total number of rows and a text table, in at most 8,000 characters.

    Args:
        table: A pandas, polars or pyarrow frame, lazy frame or Series. It is not changed.
        query: What to ask.

    Raises:
        ToolError: The value is not a table, or the query does not suit it. The message says what to change.
    """
    if not is_table(table):
        raise refusal(f"Only a data frame or a Series can be queried, and this is a {type_name(table)}.")
    return attempt(lambda: _answer(table, query), _fail)


def _fail(error: BaseException) -> str:
    if isinstance(error, ToolError):
        raise error
    reason = one_line(str(error).partition("\n")[0], 300)
    raise ToolError(f"The query failed with {type(error).__name__}: {reason}") from error


@dataclass(frozen=True)
class _Result:
    """The rows that answer a query, not yet in order.

    Attributes:
        names: The name of each column to show, by its key.
        order: The keys to sort by.
        rounded: The keys of the figures whose last digits depend on the order of adding.
    """

    frame: Frame
    names: dict[str, str]
    order: list[str]
    rounded: Collection[str] = ()


def _answer(table: Any, query: Query) -> str:
    source = Source(table)
    if not source.names:
        return "The table has no columns."
    result = (_groups if query.group_by or query.aggregates else _rows)(source, query)
    total = result.frame.select(nw.len()).collect().item()
    keys = list(result.names)[:_MAX_COLUMNS]
    head = _first(result.frame, result.order, query).select(keys).collect()
    columns = [
        [one_line(result.names[key], 100), *_cells(head[key], rounded=key in result.rounded)] for key in keys
    ]
    return _layout(columns, total, len(result.names))


def _filtered(
    source: Source, query: Query, computed: list[str], shown: list[str], ranked: list[str]
) -> Frame:
    """Return the matching rows. `ranked` are the columns whose values will be put in order."""
    tested = [source.key(test.column, "filters") for test in query.filters]
    # Counting rows takes some column, even if the query names none.
    frame = source.frame([*computed, *tested], shown or source.keys[:1], numbered=bool(shown and query.sort))
    schema, disguise = frame.collect_schema(), cache(lambda key: source.disguise(key, frame))
    for key in ranked:
        if (found := disguise(key)) and not found.width:
            name = cell(source.names[source.keys.index(key)], 100)
            raise refusal(f"{name} holds {found.words}, whose order as text would mislead. {ELSEWHERE}")
    pairs = zip(query.filters, tested, strict=True)
    tests = [condition(test, key, schema[key], disguise(key)) for test, key in pairs]
    return frame.filter(*tests) if tests else frame


def _rows(source: Source, query: Query) -> _Result:
    shown = [source.key(name, "columns") for name in query.columns] or source.keys
    order = [source.key(sort.column, "sort") for sort in query.sort]
    frame = _filtered(source, query, order, shown[:_MAX_COLUMNS], order)
    names = dict(zip(source.keys, source.names, strict=True))
    # Ties keep their order, or the same query could give other rows when it is replayed.
    return _Result(frame, {key: names[key] for key in shown}, [*order, ROW] if order else [])


def _groups(source: Source, query: Query) -> _Result:
    names = {source.key(name, "group_by"): name for name in query.group_by}
    by = list(names)
    aggregates = query.aggregates or [Aggregate(function="count")]
    inputs = [(each, source.key(each.column, "aggregates") if each.column else "") for each in aggregates]
    for number, each in enumerate(aggregates):
        names[f"a{number}"] = each.name or "_".join(filter(None, [each.function, each.column]))
    keys, labels = list(names), list(names.values())
    order = [keys[find(sort.column, labels, "sort")] for sort in query.sort]
    ranked = [key for each, key in inputs if key and each.function in ("min", "max")]
    ranked += (key for key in order if key in by)
    frame = _filtered(source, query, [*by, *(key for _, key in inputs if key)], [], ranked)
    frame = _aggregated(frame, by, inputs)
    shown = [keys[find(name, labels, "columns")] for name in query.columns if name in labels]
    # Models often list the input columns here as well, which must not hide the figures that they asked for.
    if query.columns and len(shown) == len(query.columns) and set(shown) - set(by):
        names = {key: names[key] for key in shown}
    for name in query.columns:
        find(name, [*labels, *source.names], "columns")
    rounded = [f"a{number}" for number, each in enumerate(aggregates) if each.function in _ADDING]
    return _Result(frame, names, order + by, rounded)  # Groups come in no order of their own.


def _aggregated(frame: Frame, by: list[str], aggregates: list[tuple[Aggregate, str]]) -> Frame:
    schema = frame.collect_schema()
    inputs, figures, corrections, bounds = {}, {}, {}, {}
    for number, (aggregate, key) in enumerate(aggregates):
        name, function = f"a{number}", aggregate.function
        _check(aggregate, schema.get(key))
        if by and function == "median" and frame.implementation.is_pyarrow():
            raise refusal(
                "pyarrow only estimates a group's median. Compute it with run_python.", "aggregates"
            )
        if not key:
            figures[name] = nw.len()
            continue
        inputs[f"in{number}"] = _widened(nw.col(key), schema[key], function)
        figures[name] = _COMPUTE[function](nw.col(f"in{number}"))
        if schema[key] in (nw.Int64, nw.UInt64) and function in _EXACT_BELOW:
            inputs[f"high{number}"] = (nw.col(key) // _WORD).cast(nw.Int64)
            figures[f"size{number}"] = _COMPUTE[function](nw.col(f"high{number}"))
            bounds[f"size{number}"] = aggregate
        if function == "n_unique":  # It takes null for a value, and pandas can only group simple expressions.
            inputs[f"null{number}"] = nw.col(key).is_null().cast(nw.Int8)
            figures[f"any{number}"] = nw.col(f"null{number}").max()
            has_null = nw.col(f"any{number}").fill_null(0).cast(nw.Int64)
            corrections[name] = nw.col(name).cast(nw.Int64) - has_null
    frame = frame.with_columns(**inputs) if inputs else frame
    frame = frame.group_by(by).agg(**figures) if by else frame.select(**figures)
    frame = frame.with_columns(**corrections) if corrections else frame
    if not bounds:
        return frame
    groups = frame.collect()
    for key, each in bounds.items():
        if (groups[key].abs() >= _EXACT_BELOW[each.function] // _WORD).any():
            name = cell(each.column, 100)
            raise refusal(
                f"The {each.function} of {name} is too large to be exact. {ELSEWHERE}", "aggregates"
            )
    return groups.lazy()


def _widened(column: nw.Expr, dtype: DType, function: str) -> nw.Expr:
    if function == "sum" and dtype.is_integer() and dtype not in (nw.UInt64, nw.Int128):
        return column.cast(nw.Int64)  # A narrow total would wrap around.
    if function == "sum" and dtype == nw.Float32:
        return column.cast(nw.Float64)
    if function in {"mean", "median", "std"} and dtype in (nw.Boolean, nw.Float32, nw.Decimal):
        return column.cast(nw.Float64)  # Arrow would round the mean of decimals to their scale.
    if function in {"min", "max"} and dtype == nw.Categorical:
        return column.cast(nw.String)
    return column


def _check(aggregate: Aggregate, dtype: DType | None) -> None:
    function = aggregate.function
    if function not in FUNCTIONS:
        problem = f"There is no function {cell(function, 40)}. Use one of: {', '.join(FUNCTIONS)}."
    elif dtype is None and function != "count":
        problem = f"{function} needs a column."
    elif (
        dtype is not None
        and function in {"sum", "mean", "median", "std"}
        and not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration))
    ):
        column = f"{cell(aggregate.column, 100)} is {clip(str(dtype), 100)}"
        problem = f"{function} needs numbers, and {column}. Try count, n_unique, min or max."
    else:
        return
    raise refusal(problem, "aggregates")


def _first(frame: Frame, keys: list[str], query: Query) -> Frame:
    """Return the first rows in the order of these keys."""
    directions: dict[str, bool] = {}
    for position, key in enumerate(keys):
        directions.setdefault(key, position < len(query.sort) and query.sort[position].descending)
    if directions:
        frame = _contenders(frame, keys[0], directions[keys[0]], query.limit)
        frame = frame.sort(list(directions), descending=list(directions.values()), nulls_last=True)
    return frame.head(query.limit)


def _contenders(frame: Frame, key: str, descending: bool, limit: int) -> Frame:
    """Drop the rows that cannot be among the first. polars sees to that, but pandas would sort them all."""
    if not (frame.implementation.is_pandas() and limit):
        return frame
    dtype = (native := frame.to_native())[key].dtype
    if dtype.kind not in ("iuf" if is_a(dtype, "pandas.ArrowDtype") else "iufmM"):
        return frame
    best = (native[key].nlargest if descending else native[key].nsmallest)(limit).dropna()
    if len(best) < limit:
        return frame
    passes = native[key] >= best.iloc[-1] if descending else native[key] <= best.iloc[-1]
    return cast("Frame", nw.from_native(native.take(passes.fillna(False).to_numpy(bool).nonzero()[0])).lazy())


def _cells(column: nw.Series[Any], *, rounded: bool) -> Iterator[str]:
    for value in values_of(column.to_native()):
        if (
            value is None
            or type(value).__name__ in {"NAType", "NaTType"}
            or (isinstance(value, float) and math.isnan(value))
        ):
            yield "null"
        elif not isinstance(value, float):
            yield cell(value, 200)
        elif column.dtype == nw.Float32:
            yield str(_as_written(value))
        else:
            yield str(_rounded(value) if rounded else value)


def _rounded(value: float) -> float:
    """Without the last digits, which would make a replay look different. Units and cents always stay."""
    return float(f"{value:.13g}") if abs(value) < 1e10 else round(value, 3)


def _as_written(value: float) -> float:
    """The shortest number that is this one in single precision."""
    shorter = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((each for each in shorter if single_precision(each) == value), value)


def _layout(columns: list[list[str]], total: int, width: int) -> str:
    # Columns give way until the heading and a few rows fit; after that, rows do.
    while len(columns) > 1 and sum(len(line) + 1 for line in grid(cells[:4] for cells in columns)) > _ROOM:
        columns.pop()
    lines = fitting(grid(columns), _ROOM)
    heading = plural(total, "row") + (f", showing the first {len(lines) - 1}" if len(lines) <= total else "")
    if len(columns) < width:
        lines.append(f"{plural(width - len(columns), 'more column')} left out: choose with `columns`.")
    return "\n".join([heading, *lines])
