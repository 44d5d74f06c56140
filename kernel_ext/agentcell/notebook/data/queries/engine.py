"""The engine that answers a `Query`. Nothing in one is evaluated: its words pick from fixed tables."""

import math
from collections.abc import Callable
from typing import Any

import narwhals as nw
from narwhals.dtypes import DType

from agentcell._text import plural
from agentcell.notebook.data.columns import values_of
from agentcell.notebook.data.kinds import attempt, is_table, type_name
from agentcell.notebook.data.queries.filters import condition
from agentcell.notebook.data.queries.frame import ROW, Source, find, refusal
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


def _answer(table: Any, query: Query) -> str:
    source = Source(table)
    if not source.names:
        return "The table has no columns."
    frame, names = (_groups if query.group_by or query.aggregates else _rows)(source, query)
    total = frame.select(nw.len()).collect().item()
    keys = list(names)[:_MAX_COLUMNS]
    head = frame.head(query.limit).select(keys).collect()
    columns = [
        [
            one_line(names[key], 100),
            *(_cell(value, rounded=key not in source.keys) for value in values_of(head[key].to_native())),
        ]
        for key in keys
    ]
    return _layout(columns, total, len(names))


def _filtered(source: Source, query: Query, computed: list[str], shown: list[str]) -> Frame:
    tested = [source.key(test.column, "filters") for test in query.filters]
    # Counting rows takes some column, even if the query names none.
    frame = source.frame([*computed, *tested], shown or source.keys[:1], numbered=bool(shown and query.sort))
    schema = frame.collect_schema()
    tests = [condition(test, key, schema[key]) for test, key in zip(query.filters, tested, strict=True)]
    return frame.filter(*tests) if tests else frame


def _rows(source: Source, query: Query) -> tuple[Frame, dict[str, str]]:
    """Return the matching rows in order, and the name of each column to show, by its key."""
    shown = [source.key(name, "columns") for name in query.columns] or source.keys
    order = [source.key(sort.column, "sort") for sort in query.sort]
    frame = _filtered(source, query, order, shown[:_MAX_COLUMNS])
    names = dict(zip(source.keys, source.names, strict=True))
    # Ties keep their order, or the same query could give other rows when it is replayed.
    return _sorted(frame, [*order, ROW] if order else [], query), {key: names[key] for key in shown}


def _groups(source: Source, query: Query) -> tuple[Frame, dict[str, str]]:
    """Return the groups in order, and the name of each column to show, by its key."""
    names = {source.key(name, "group_by"): name for name in query.group_by}
    by = list(names)
    aggregates = query.aggregates or [Aggregate(function="count")]
    inputs = [source.key(each.column, "aggregates") if each.column else "" for each in aggregates]
    frame = _filtered(source, query, [*by, *filter(None, inputs)], [])
    frame = _aggregated(frame, by, list(zip(aggregates, inputs, strict=True)))
    for number, each in enumerate(aggregates):
        names[f"a{number}"] = each.name or "_".join(filter(None, [each.function, each.column]))
    keys, labels = list(names), list(names.values())
    order = [keys[find(sort.column, labels, "sort")] for sort in query.sort]
    shown = [keys[find(name, labels, "columns")] for name in query.columns if name in labels]
    # Models often list the input columns here as well, which must not hide the figures that they asked for.
    if query.columns and len(shown) == len(query.columns) and set(shown) - set(by):
        names = {key: names[key] for key in shown}
    for name in query.columns:
        find(name, [*labels, *source.names], "columns")
    return _sorted(frame, order + by, query), names  # Groups come in no order of their own.


def _aggregated(frame: Frame, by: list[str], aggregates: list[tuple[Aggregate, str]]) -> Frame:
    schema = frame.collect_schema()
    inputs, figures, corrections = {}, {}, {}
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
        if function == "n_unique":  # It takes null for a value, and pandas can only group simple expressions.
            inputs[f"null{number}"] = nw.col(key).is_null().cast(nw.Int8)
            figures[f"any{number}"] = nw.col(f"null{number}").max()
            has_null = nw.col(f"any{number}").fill_null(0).cast(nw.Int64)
            corrections[name] = nw.col(name).cast(nw.Int64) - has_null
    frame = frame.with_columns(**inputs) if inputs else frame
    frame = frame.group_by(by).agg(**figures) if by else frame.select(**figures)
    return frame.with_columns(**corrections) if corrections else frame


def _widened(column: nw.Expr, dtype: DType, function: str) -> nw.Expr:
    if function == "sum" and dtype in (nw.Int32, nw.UInt32):  # polars would let the total wrap around.
        return column.cast(nw.Int64)
    if function in {"mean", "median", "std"} and dtype == nw.Boolean:
        return column.cast(nw.Float64)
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


def _sorted(frame: Frame, keys: list[str], query: Query) -> Frame:
    directions: dict[str, bool] = {}
    for position, key in enumerate(keys):
        directions.setdefault(key, position < len(query.sort) and query.sort[position].descending)
    if not directions:
        return frame
    return frame.sort(list(directions), descending=list(directions.values()), nulls_last=True)


def _cell(value: object, *, rounded: bool) -> str:
    if value is None or type(value).__name__ in {"NAType", "NaTType"}:
        return "null"
    if not isinstance(value, float):
        return cell(value, 200)
    # The last digits of a sum depend on the order of adding, and would make a replay look different.
    return "null" if math.isnan(value) else str(float(f"{value:.13g}") if rounded else value)


def _layout(columns: list[list[str]], total: int, width: int) -> str:
    # Columns give way until the heading and a few rows fit; after that, rows do.
    while len(columns) > 1 and sum(len(line) + 1 for line in grid(cells[:4] for cells in columns)) > _ROOM:
        columns.pop()
    lines = fitting(grid(columns), _ROOM)
    heading = plural(total, "row") + (f", showing the first {len(lines) - 1}" if len(lines) <= total else "")
    if len(columns) < width:
        lines.append(f"{plural(width - len(columns), 'more column')} left out: choose with `columns`.")
    return "\n".join([heading, *lines])
