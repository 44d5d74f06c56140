"""The engine that answers a `Query`. Nothing in one is evaluated: its words pick from fixed tables."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import narwhals as nw
from narwhals.dtypes import DType

from agentcell.notebook.data.queries.filters import condition
from agentcell.notebook.data.queries.language import FUNCTIONS, NULL_TESTS, Aggregate, Query
from agentcell.notebook.data.queries.names import ELSEWHERE, find, refusal
from agentcell.notebook.data.queries.results import MAX_COLUMNS, cells, layout
from agentcell.notebook.data.reprs import cell
from agentcell.notebook.data.text import clip, one_line

if TYPE_CHECKING:
    from agentcell.notebook.data.tables.table import Table, Values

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
_TOTAL = "total"

Plan = nw.LazyFrame[Any]


@dataclass(frozen=True)
class _Result:
    """The rows that answer a query, not yet computed and not yet in order.

    Attributes:
        names: The name of each column to show, by its key.
        order: The keys to sort by.
        rounded: The keys of the figures whose last digits depend on the order of adding.
        sizes: The keys that hold, in every row, the size of an aggregate's largest figure.
    """

    plan: Plan
    names: dict[str, str]
    order: list[str]
    rounded: Collection[str] = ()
    sizes: Mapping[str, Aggregate] = field(default_factory=dict)


def answer(table: "Table", query: Query) -> str:
    """Have the table's own engine compute the answer. Only the rows that are shown come back from it."""
    if not table.names:
        return "The table has no columns."
    result = (_groups if query.group_by or query.aggregates else _rows)(table, query)
    plan, shown, schema = result.plan, list(result.names)[:MAX_COLUMNS], result.plan.collect_schema()
    needed = dict.fromkeys([*shown, *result.order, *result.sizes, *[_TOTAL] * (_TOTAL in schema)])
    head = _head(table, result, list(needed), query)
    for key, each in result.sizes.items():
        if any(size is not None and size >= _EXACT_BELOW[each.function] // _WORD for size in head[key][:1]):
            problem = f"The {each.function} of {cell(each.column, 100)} is too large to be exact."
            raise refusal(f"{problem} {ELSEWHERE}", "aggregates")
    if (total := len(head[shown[0]])) > query.limit:
        total = int(head[_TOTAL][0]) if _TOTAL in head else table.count(plan)
    columns = [
        [
            one_line(result.names[key], 100),
            *cells(
                head[key][: query.limit], is_single=schema[key] == nw.Float32, rounded=key in result.rounded
            ),
        ]
        for key in shown
    ]
    return layout(columns, total, len(result.names))


def _head(table: "Table", result: _Result, keys: list[str], query: Query) -> "Values":
    """Compute the first rows, and one more."""
    plan, directions = result.plan.select(keys), dict[str, bool]()
    for position, key in enumerate(result.order):
        directions.setdefault(key, position < len(query.sort) and query.sort[position].descending)
    # Sorted as they are stored, most rows need not be read. That is right unless a NaN has come to the top.
    head, schema = table.head(plan, directions, query.limit + 1), plan.collect_schema()
    doubtful = [key for key in directions if table.has_nan and schema[key].is_float()]
    if any(None in head[key] for key in doubtful):
        return table.head(_without_nan(table, plan, doubtful), directions, query.limit + 1)
    return head


def _without_nan(table: "Table", plan: Plan, keys: Collection[str]) -> Plan:
    schema = plan.collect_schema()
    filled = [nw.col(key).fill_nan(None) for key in {*keys} if table.has_nan and schema[key].is_float()]
    return plan.with_columns(filled) if filled else plan


def _filtered(table: "Table", query: Query, computed: list[str], shown: list[str], ranked: list[str]) -> Plan:
    """Return the matching rows. `ranked` are the columns whose values will be put in order."""
    tested = [table.key(test.column, "filters") for test in query.filters]
    # Counting rows takes some column, even if the query names none.
    plan = table.plan({*computed, *tested}, shown or table.keys[:1], numbered=bool(shown and query.sort))
    schema, disguise = plan.collect_schema(), cache(lambda key: table.disguise(key, plan))
    for key in ranked:
        if (found := disguise(key)) and not found.width:
            problem = f"{table.name_of(key)} holds {found.words}, whose order as text would mislead."
            raise refusal(f"{problem} {ELSEWHERE}")
    tests = [
        condition(table, test, key, schema[key], disguise(key))
        for test, key in zip(query.filters, tested, strict=True)
    ]
    return plan.filter(*tests) if tests else plan


def _rows(table: "Table", query: Query) -> _Result:
    shown = [table.key(name, "columns") for name in query.columns] or table.keys
    order = [table.key(sort.column, "sort") for sort in query.sort]
    plan = _filtered(table, query, order, shown[:MAX_COLUMNS], order)
    names = dict(zip(table.keys, table.names, strict=True))
    # Ties are broken, or the same query could give other rows when it is replayed.
    ties = table.tie_breakers(plan, shown[:MAX_COLUMNS]) if order else []
    return _Result(plan, {key: names[key] for key in shown}, order + ties)


def _groups(table: "Table", query: Query) -> _Result:
    names = {table.key(name, "group_by"): name for name in query.group_by}
    by = list(names)
    aggregates = query.aggregates or [Aggregate(function="count")]
    inputs = [(each, table.key(each.column, "aggregates") if each.column else "") for each in aggregates]
    for number, each in enumerate(aggregates):
        names[f"a{number}"] = each.name or "_".join(filter(None, [each.function, each.column]))
    keys, labels = list(names), list(names.values())
    order = [keys[find(sort.column, labels, "sort")] for sort in query.sort]
    ranked = [key for each, key in inputs if key and each.function in ("min", "max")]
    ranked += (key for key in order if key in by)
    computed = [*by, *(key for _, key in inputs if key)]
    plan = _filtered(table, query, computed, [], ranked)
    present = {table.key(x.column, "filters") for x in query.filters if x.operator not in NULL_TESTS}
    plan = _without_nan(table, plan, {*computed} - present)
    plan, sizes = _aggregated(table, plan, by, inputs)
    shown = [keys[find(name, labels, "columns")] for name in query.columns if name in labels]
    # Models often list the input columns here as well, which must not hide the figures that they asked for.
    if query.columns and len(shown) == len(query.columns) and set(shown) - set(by):
        names = {key: names[key] for key in shown}
    for name in query.columns:
        find(name, [*labels, *table.names], "columns")
    rounded = [f"a{number}" for number, each in enumerate(aggregates) if each.function in _ADDING]
    return _Result(plan, names, order + by, rounded, sizes)  # Groups come in no order of their own.


def _aggregated(
    table: "Table", plan: Plan, by: list[str], aggregates: list[tuple[Aggregate, str]]
) -> tuple[Plan, dict[str, Aggregate]]:
    """Return the groups, each with their number, and the `sizes` of a result."""
    schema = plan.collect_schema()
    grouped = {each.function for each, _ in aggregates if by}
    inputs, figures, corrections, sizes = {}, {}, {}, {}
    for number, (aggregate, key) in enumerate(aggregates):
        name, function = f"a{number}", aggregate.function
        _check(aggregate, schema.get(key))
        if problem := table.shortcoming(function, schema.get(key), grouped):
            raise refusal(f"{problem} Compute it with run_python.", "aggregates")
        if not key:
            figures[name] = nw.len()
            continue
        inputs[f"in{number}"] = _widened(nw.col(key), schema[key], function)
        figures[name] = _COMPUTE[function](nw.col(f"in{number}"))
        if schema[key] in (nw.Int64, nw.UInt64) and function in table.INEXACT:
            inputs[f"high{number}"] = (nw.col(key) // _WORD).cast(nw.Int64)
            figures[f"size{number}"] = _COMPUTE[function](nw.col(f"high{number}"))
            sizes[f"size{number}"] = aggregate
        if function == "n_unique":  # It takes null for a value, and pandas can only group simple expressions.
            inputs[f"null{number}"] = nw.col(key).is_null().cast(nw.Int32)
            figures[f"any{number}"] = nw.col(f"null{number}").max()
            has_null = nw.col(f"any{number}").fill_null(0).cast(nw.Int64)
            corrections[name] = nw.col(name).fill_null(0).cast(nw.Int64) - has_null
    plan = plan.with_columns(**inputs) if inputs else plan
    if grouped & {"n_unique", "median"}:
        plan = table.with_whole_groups(plan, by)
    plan = plan.group_by(by).agg(**figures) if by else plan.select(**figures)
    corrections |= {key: nw.col(key).abs().max() for key in sizes}
    plan = plan.with_columns(**corrections) if corrections else plan
    return (table.with_count(plan, _TOTAL) if by else plan), sizes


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
