"""`query_table` on tables as they are really imported: it is right, or it refuses."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from agentcell.notebook.data import Query, describe, run_query
from agentcell.toolsy import ToolError
from support import cases

pa = None
with suppress(ImportError):  # `make test` runs this folder with it and without.
    import pyarrow as pa


def rows(table, **query):
    return [line.split(" | ") for line in run_query(table, Query(**query)).splitlines()[2:]]


def where(operator, value=None):
    return {"columns": ["id"], "filters": [{"column": "x", "operator": operator, "value": value}]}


def of(function):
    return {"aggregates": [{"function": function, "column": "x"}]}


def frame(values, dtype=None):
    return pd.DataFrame({"id": range(len(values)), "x": pd.Series(values, dtype=dtype)})


SORTED = {"columns": ["id"], "sort": [{"column": "x"}]}
MIXED = frame([5, 90, 1200, 30000, "n/a"])
MONTHS = pd.concat(
    {month: frame([id]).assign(id=id) for id, month in enumerate(["2024-03", "2024-01", "2024-02"])}
)
LONG = 2**53 + 1


@pytest.mark.parametrize(
    ("table", "query", "expected"),
    [
        (MIXED, where("==", "n/a"), [4]),
        (MIXED, of("n_unique"), [5]),
        (frame(["02134", "10001", "00501"]), SORTED, [2, 0, 1]),
        (frame(["02134", "10001", "00501"]), where(">", "02000"), [0, 1]),
        (frame(["5", "90"]), where("==", 90), [1]),
        (frame(["2024-01", "2023-12"]), where(">=", "2024"), [0]),
        (MONTHS.drop(columns="x").rename_axis(["x", "n"]), SORTED, [1, 2, 0]),
        (frame(pd.Categorical([3, 1, 2], [3, 1, 2], ordered=True)), SORTED, [0, 1, 2]),
        (frame(pd.Categorical([LONG, None])), of("max"), [LONG]),
        (frame(pd.cut([50, 5], [0, 9, 10, 99])).set_index(["x", "id"]), SORTED, [1, 0]),
        (frame(pd.IntervalIndex.from_breaks([2, 10, 11])), SORTED, [0, 1]),
        (frame([timedelta(days=10), timedelta(days=9)], object), SORTED, [1, 0]),
        (frame([0.1, 0.2], "float32"), where("==", 0.1), [0]),
        (frame([0.1, 0.2], "float32"), of("min"), [0.1]),
        (frame([1234567890123457.0]), of("max"), [1234567890123457.0]),
        (frame([123456789012.34, 0.01]), of("sum"), [123456789012.35]),
        (frame([LONG, None], object), of("max"), [LONG]),
        (frame([LONG, LONG - 1]), where(">", float(LONG - 1)), [0]),
        (frame([1, None]), where("is_null", False), [0]),
        (frame([1, None]), where("not_null", "false"), [1]),
        (frame([1, None]), where("is_null", True), [1]),
    ],
)
def test_it_is_right(table, query, expected):
    assert [cells[0] for cells in rows(table, **query)] == list(map(str, expected))


@pytest.mark.parametrize(
    ("table", "query", "words"),
    [
        (MIXED, where(">", 100), r"mixed \(4 numeric, 1 text\)"),
        (MIXED, where("==", 5.0), "mixed"),
        (MIXED, of("max"), "mixed"),
        (frame([1, "1"]), {"group_by": ["x"]}, "differ only in their type"),
        (frame(["5", "90", "1200", "n/a"]), where(">", "100"), "numbers as text"),
        (frame(["$1,200.00", "$90.00"]), SORTED, "numbers as text"),
        (frame(["5", "90"], "category"), {"group_by": ["x"], "sort": [{"column": "x"}]}, "numbers as text"),
        (pl.LazyFrame({"id": [0, 1], "x": ["9", "10"]}), of("max"), "numbers as text"),
        (frame(["5.0", "7.5"]), where("==", 5), "in quotes"),
        (frame(["02134", "10001"]), where("in", [2134]), "in quotes"),
        (frame(["12/1/2023", "3/1/2024"]), of("max"), "dates as text"),
        (frame(["2024-9-1", "2024-10-1"]), where("<", "2024-10-01"), "dates as text"),
        (frame([[10], [9]]), SORTED, "Python objects"),
        (frame([2**62, 2**62]), of("sum"), "too large to be exact"),
        (frame([LONG]), of("median"), "too large to be exact"),
        (frame([2**70, 1]), of("max"), "over 64 bits"),
        (frame([Decimal("12345678901234567.89")]), of("sum"), "more digits than a float"),
        (frame([1.0]), where("!=", "nan"), "give a number"),
        (frame([1, None]), where("is_null", "maybe"), "true or false"),
        (frame([pd.Timestamp("2024")]), where("==", "2024-01-01T00:00:00.000000001"), "microseconds"),
    ],
)
def test_or_it_refuses(table, query, words):
    with pytest.raises(ToolError, match=words):
        rows(table, **query)


def test_a_description_warns_of_such_a_column():
    table = pd.DataFrame(
        {"a": MIXED.x, "b": ["5", "90", "1,200", "-", "7"], "c": "3/1/2024", "d": list("vwxyz")}
    )
    a, b, c, d = describe("table", table).splitlines()[2:6]
    assert "mixed (4 numeric, 1 text)" in a
    assert "numbers as text" in b
    assert "dates as text" in c
    assert "as text" not in d


BERLIN = ZoneInfo("Europe/Berlin")
AUTUMN = [
    (datetime(2024, 10, 27, tzinfo=UTC) + timedelta(minutes=50 * n)).astimezone(BERLIN) for n in range(4)
]
CENTS = [Decimal(text) for text in ("19.99", "0.10", "-3.05", "1234567.01")]
KINDS = {  # The values, and their types in DuckDB, pandas and polars.
    "long": ([LONG, LONG + 1, -LONG, 7], "BIGINT", ["Int64", object], pl.Int64),
    "narrow": ([127, 100, -128, 3], "TINYINT", ["Int8", object, "category"], pl.Int8),
    "single": ([0.1, 0.25, 16777216.0, -1.1], "FLOAT", ["float32", "Float32"], pl.Float32),
    "double": ([0.1, 1234567890123457.0, -2.5, 1e-9], "DOUBLE", ["float64", object, "Sparse"], pl.Float64),
    "decimal": (CENTS, "DECIMAL(12, 2)", [object], pl.Decimal(12, 2)),
    "text": (["pear", "Zoë", "apple", ""], "VARCHAR", ["string", object, "category"], pl.Categorical),
    "zoned": (AUTUMN, "BIGINT", [pd.DatetimeTZDtype("us", BERLIN)], pl.Datetime("us", "Europe/Berlin")),
}


@st.composite
def tables(draw, holders):
    """The kind of its column `x`, its rows, and a table of them."""
    values, _, dtypes, of_polars = KINDS[kind := draw(st.sampled_from(list(KINDS)))]
    pairs = draw(
        st.lists(st.tuples(st.sampled_from("cab"), st.sampled_from([*values, None])), min_size=1, max_size=9)
    )
    assume(any(x is not None for _, x in pairs))  # Or a column of objects would have no type.
    data = {"id": list(range(len(pairs))), "key": [key for key, _ in pairs], "x": [x for _, x in pairs]}
    holder = draw(st.sampled_from(holders))
    if holder == "duckdb":
        sql_type, rows = KINDS[kind][1], zip(data["id"], data["key"], map(comparable, data["x"]), strict=True)
        literals = ", ".join(
            f"({id}, '{key}', {'NULL' if x is None else repr(str(x))})" for id, key, x in rows
        )
        x = "to_timestamp(x::BIGINT)" if kind == "zoned" else f"x::{sql_type}"
        return kind, data, duckdb.sql(f"SELECT id, key, {x} AS x FROM (VALUES {literals}) t(id, key, x)")
    if holder in ("pandas", "levels", "dask"):
        dtypes = [each for each in dtypes if holder != "dask" or each not in (object, "Sparse")]
        assume(dtypes)
        dtype = draw(st.sampled_from(dtypes))
        column = pd.Series(data["x"], dtype=float if dtype == "Sparse" else object).astype(dtype)
        table = pd.DataFrame(data | {"x": column})
        if holder == "levels":  # Their labels are numbered as they come, and not in order.
            table = pd.concat(
                {(id, row.key.item()): row[["x"]] for id, row in reversed(list(table.groupby("id")))}
            )
            table = table.droplevel(2).rename_axis(["id", "key"])[::-1]
        if holder == "dask":
            import dask.dataframe

            table = dask.dataframe.from_pandas(table, npartitions=3)
        return kind, data, table
    table = pl.DataFrame(
        data,
        schema_overrides={
            "x": pl.String if holder not in ("polars", "lazy") and kind == "text" else of_polars
        },
    )
    if holder == "ibis":
        import ibis

        return kind, data, ibis.memtable(table.to_arrow())
    if "arrow" in holder:
        table = (
            table.to_arrow() if holder == "arrow" else table.to_arrow().to_pandas(types_mapper=pd.ArrowDtype)
        )
    return kind, data, table.lazy() if holder == "lazy" else table


def comparable(value):
    """A cell as DuckDB is given it and gives it back. A moment is its seconds."""
    return int(value.timestamp()) if isinstance(value, datetime) else value


def assert_equal(text, expected, kind, *, exactly=True):
    if expected is None or kind == "text":
        assert text == ("null" if expected is None else repr(expected))
    elif kind == "zoned":
        assert comparable(datetime.fromisoformat(text)) == expected
    elif exactly:
        assert Decimal(text) == Decimal(str(np.float32(expected) if kind == "single" else expected))
    else:
        assert math.isclose(float(text), expected, rel_tol=1e-12, abs_tol=1e-9)


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection


@pytest.mark.parametrize(
    ("holders", "count"),
    [(["pandas", "levels", "arrow", "on arrow"], 80), (["ibis"], 20), (["dask"], 10)]
    if pa
    else [(["pandas", "pandas", "levels", "polars", "lazy"], 120), (["duckdb"], 50)],
    ids=str,
)
def test_generated_tables_agree_with_duckdb_and_pandas(database, holders, count):
    @settings(max_examples=cases(count), phases=[Phase.generate])  # Shrinking takes minutes on Dask.
    @given(table=tables(holders), more=st.data())
    def check(table, more):
        compare_with_duckdb_and_pandas(database, table, more)

    check()


def compare_with_duckdb_and_pandas(database, table, more):
    kind, data, table = table
    values, sql_type = KINDS[kind][:2]
    operator = more.draw(st.sampled_from(["==", "!=", "<", ">=", "in"]))
    bound, descending, limit = more.draw(st.tuples(st.sampled_from(values), st.booleans(), st.integers(1, 5)))
    given = bound.isoformat() if kind == "zoned" else float(bound) if kind == "decimal" else bound
    database.execute(f"create or replace table t (id INT, key VARCHAR, x {sql_type})")
    database.executemany(
        "insert into t values (?, ?, ?)",
        zip(data["id"], data["key"], map(comparable, data["x"]), strict=True),
    )

    def ask(sql, *arguments):
        return database.execute(sql, arguments).fetchall()

    expected = ask(f"select id from t where x {operator} (?::{sql_type}) order by id", comparable(bound))
    assert rows(table, **where(operator, given)) == [[str(id)] for (id,) in expected]

    sort = [{"column": "key"}] * more.draw(st.booleans()) + [{"column": "x", "descending": descending}]
    ranks = pd.DataFrame(
        data
        | {
            "x": [
                sorted(map(comparable, values)).index(comparable(x)) if x is not None else None
                for x in data["x"]
            ]
        }
    )
    ascending = [not each.get("descending") for each in sort]
    by_pandas = ranks.sort_values([each["column"] for each in sort], ascending=ascending, kind="stable").id[
        :limit
    ]
    found = rows(table, columns=["id", "x"], sort=sort, limit=limit)
    assert [int(id) for id, _ in found] == list(by_pandas)
    for id, text in found:
        assert_equal(text, comparable(data["x"][int(id)]), kind)

    functions = ["min", "max", *["sum", "mean"] * (kind not in ("text", "zoned"))]
    function = more.draw(st.sampled_from(functions))
    figure = "coalesce(sum(x), 0)" if function == "sum" else f"{function}(x)"
    expected = ask(f"select key, {figure}, count(distinct x) from t group by key order by key")
    aggregates = [*of(function)["aggregates"], *of("n_unique")["aggregates"]]
    found = rows(table, group_by=["key"], aggregates=aggregates, sort=[{"column": "key"}])
    assert [(key, count) for key, _, count in found] == [
        (repr(key), str(count)) for key, _, count in expected
    ]
    is_exact = function in ("min", "max") or (function == "sum" and kind in ("long", "narrow", "decimal"))
    for (_, text, _), (_, value, _) in zip(found, expected, strict=True):
        if (kind, function) != ("long", "mean"):  # Terms of that size cancel each other's last digits.
            assert_equal(text, value, kind, exactly=is_exact)


@pytest.mark.parametrize("descending", [False, True])
def test_a_nan_sorts_last_and_is_skipped_in_an_engine(descending):
    relation = duckdb.sql("FROM (VALUES (0, 2.0::DOUBLE), (1, 'nan'), (2, NULL), (3, 1), (4, 3)) t(id, x)")
    lazy = pl.LazyFrame(relation.fetchall(), ["id", "x"], orient="row")
    expected = [4, 0, 3, 1, 2] if descending else [3, 0, 4, 1, 2]
    for table, limit in product([relation, lazy], [1, 5]):
        found = rows(table, columns=["id"], sort=[{"column": "x", "descending": descending}], limit=limit)
        assert [int(id) for (id,) in found] == expected[:limit]
        assert rows(table, **of("mean")) == [["2.0"]]
        assert rows(table, filters=where(">", 1)["filters"], **of("mean")) == [["2.5"]]
