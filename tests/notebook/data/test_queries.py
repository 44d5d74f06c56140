import operator
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agentcell.notebook.data import Query, digest, run_query
from agentcell.toolsy import ToolError
from support import cases

SALES = {
    "id": [1, 2, 3, 4],
    "region": ["north", "south", "north", None],
    "price": [10.0, 2.5, float("nan"), 4.0],
    "paid": [True, False, True, None],
    "day": [date(2024, 1, 9), date(2024, 1, 10), date(2024, 10, 1), None],
    "at": [datetime(2024, 1, 9, 12), datetime(2024, 1, 10), datetime(2024, 10, 1), None],
    "wait": [timedelta(seconds=30), timedelta(hours=1), None, None],
    "fee": [Decimal("0.10"), Decimal("2.50"), None, None],
}
MAKERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "lazy": pl.LazyFrame}
with suppress(ImportError):  # `make test` runs this folder with it and without.
    import pyarrow as pa

    MAKERS |= {
        "arrow": pa.table,
        "pandas on arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    }


@pytest.fixture(params=MAKERS)
def make_table(request):
    return MAKERS[request.param]


def ask(table, **query):
    return run_query(table, Query(**query)).splitlines()


def where(column, operator, value=None):
    return [{"column": column, "operator": operator, "value": value}]


def ids(table, *test):
    return [int(line) for line in ask(table, columns=["id"], filters=where(*test))[2:]]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (("price", ">", 3), [1, 4]),
        (("price", "!=", "10"), [2, 4]),
        (("price", "is_null"), [3]),
        (("price", "in", [4, 2.5]), [2, 4]),
        (("id", "in", [1, "2", 3.5]), [1, 2]),
        (("id", "<", 2.5), [1, 2]),
        (("id", "in", []), []),
        (("region", "not_in", ["north"]), [2]),
        (("region", "==", "c1"), []),
        (("region", "contains", "ort"), [1, 3]),
        (("region", "contains", "(.*)*"), []),
        (("region", "starts_with", "s"), [2]),
        (("region", "ends_with", "."), []),
        (("region", "==", "__import__('os').getpid()"), []),
        (("paid", "==", False), [2]),
        (("paid", "in", ["true"]), [1, 3]),
        (("day", ">=", "2024-01-10"), [2, 3]),
        (("day", ">", "2024-01-09T12:00"), [2, 3]),
        (("day", "in", ["2024-10-01"]), [3]),
        (("at", "<", "2024-01-10"), [1]),
        (("at", "not_in", ["2024-01-09 12:00"]), [2, 3]),
        (("wait", ">", 60), [2]),
        (("fee", "==", 0.1), [1]),
    ],
)
def test_filters(make_table, test, expected):
    assert ids(make_table(SALES), *test) == expected


def test_time_zones():
    frame = pl.DataFrame(SALES).with_columns(pl.col("at").dt.replace_time_zone("Asia/Tokyo"))
    times = pd.DataFrame(SALES).set_index("at")
    for table in (frame, times.tz_localize("Asia/Tokyo"), times.tz_localize("+09:00")):
        assert (
            ids(table, "at", "==", "2024-01-09T12:00") == ids(table, "at", "==", "2024-01-09T03:00Z") == [1]
        )


def test_ordered_categories_compare_in_their_order():
    sizes, order = ["high", "low", "mid", None], ["low", "mid", "high"]
    for table in (
        pd.DataFrame({"id": range(4), "size": pd.Categorical(sizes, order, ordered=True)}),
        pl.DataFrame({"id": range(4), "size": pl.Series(sizes, dtype=pl.Enum(order))}),
    ):
        assert ids(table, "size", ">=", "mid") == [0, 2]
        assert ids(table, "size", "==", "other") == []
        assert ask(table, group_by=["size"])[2:] == ["'low' | 1", "'mid' | 1", "'high' | 1", "null | 1"]


def test_groups(make_table):
    aggregates = [{"function": f, "column": "price"} for f in ("sum", "count", "n_unique", "mean")]
    sort = [{"column": "sum_price", "descending": True}]
    assert ask(make_table(SALES), group_by=["region"], aggregates=aggregates, sort=sort, limit=2) == [
        "3 rows, showing the first 2",
        "region | sum_price | count_price | n_unique_price | mean_price",
        "'north' | 10.0 | 1 | 1 | 10.0",
        "null | 4.0 | 1 | 1 | 4.0",
    ]


def test_a_median_is_exact_or_refused(make_table):
    table = make_table({"group": [1] * 1000, "square": [number**2 for number in range(1000)]})
    median = [{"function": "median", "column": "square"}]
    assert ask(table, aggregates=median)[2] == "249500.5"
    if make_table is MAKERS.get("arrow"):
        with pytest.raises(ToolError, match="only estimates"):
            ask(table, aggregates=median, group_by=["group"])
    else:
        assert ask(table, aggregates=median, group_by=["group"])[2] == "1 | 249500.5"


@pytest.mark.parametrize("group_by", [[], ["region"]])
@pytest.mark.parametrize("column", SALES)
def test_every_type_has_extremes_and_counts(make_table, column, group_by):
    aggregates = [{"function": f, "column": column} for f in ("min", "max", "n_unique", "count")]
    if column == "wait" and make_table is MAKERS.get("arrow"):  # pyarrow has no way to compute these.
        with pytest.raises(ToolError, match="duration"):
            ask(make_table(SALES), aggregates=aggregates, group_by=group_by)
    else:
        assert len(ask(make_table(SALES), aggregates=aggregates, group_by=group_by)) == (5 if group_by else 3)


def test_aggregates_of_no_rows(make_table):
    aggregates = [{"function": "count"}, *({"function": f, "column": "id"} for f in ("mean", "n_unique"))]
    assert ask(make_table(SALES), filters=where("id", ">", 9), aggregates=aggregates)[2:] == ["0 | null | 0"]


def test_a_sum_does_not_wrap_around():
    for table in (
        pl.Series("n", [2**31 - 1] * 2, pl.Int32),
        pd.Series([2**31 - 1] * 2, dtype="int32", name="n"),
    ):
        assert ask(table, group_by=["n"], aggregates=[{"function": "sum", "column": "n"}])[2].endswith(
            "4294967294"
        )


COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
rows = st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.integers(-3, 3)), min_size=1, max_size=12)


@settings(max_examples=cases(60))
@given(
    rows,
    st.sampled_from(list(MAKERS.values())),
    st.sampled_from(list(COMPARISONS)),
    st.integers(-3, 3),
    st.sampled_from(["sum", "mean", "median", "std", "min", "max", "count", "n_unique"]),
)
def test_answers_agree_with_plain_pandas(rows, make, comparison, bound, function):
    assume(function != "median" or make is not MAKERS.get("arrow"))  # It is refused, as tested above.
    data = {"id": range(len(rows)), "key": [k for k, _ in rows], "x": np.array([x for _, x in rows], float)}
    plain = pd.DataFrame(data).dropna()
    plain = plain[COMPARISONS[comparison](plain.x, bound)]
    filters = where("x", comparison, bound)

    lines = ask(make(data), columns=["id"], filters=filters, sort=[{"column": "x", "descending": True}])
    assert list(map(int, lines[2:])) == list(plain.sort_values("x", ascending=False, kind="stable").id)

    lines = ask(
        make(data), filters=filters, group_by=["key"], aggregates=[{"function": function, "column": "x"}]
    )
    answer = {line[1]: float(line[6:].replace("null", "nan")) for line in lines[2:]}
    expected = plain.groupby("key").x.agg(function.replace("_", "")).to_dict()
    assert answer == pytest.approx(expected, nan_ok=True)


def test_an_index_is_queried_like_columns_and_nothing_changes():
    frame = pd.DataFrame(SALES).set_index(["region", "id"])
    before = digest(frame)
    assert ids(frame, "region", "==", "north") == [1, 3]
    assert ids(frame, "id", ">", 2) == [3, 4]
    assert ids(frame, "day", "<", "2024-02-01") == [1, 2]
    assert ask(frame.price, limit=1) == [
        "4 rows, showing the first 1",
        "region | id | price",
        "'north' | 1 | 10.0",
    ]
    assert digest(frame) == before


def test_odd_names():
    frame = pd.DataFrame([range(5)], columns=[2024, ("price", "max"), "a", "a", "two\nlines"])
    assert ask(frame, columns=["2024", "('price', 'max')", "a#2", "two\nlines"])[2] == "0 | 1 | 3 | 4"
    with pytest.raises(ToolError, match="Choose from: 'a#1', 'a#2'"):
        ask(frame, columns=["a"])
    patterns = pl.DataFrame({"*": [1], "^.*$": [2], "c0": [3]})
    for table in (patterns, patterns.lazy()):
        assert ask(table, columns=["^.*$"], filters=where("*", "==", 1)) == ["1 row", "^.*$", "2"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"columns": ["prise"]}, "Did you mean 'price'"),
        ({"sort": [{"column": "id"}], "group_by": ["region"]}, "There are: 'region', 'count'"),
        ({"filters": where("id", "__class__", 1)}, "Use one of: ==, !="),
        ({"filters": where("id", "==", "one")}, "give a number"),
        ({"filters": where("id", "==")}, "is_null"),
        ({"filters": where("id", "==", [1])}, "take a list"),
        ({"filters": where("id", "contains", "1")}, "is for text"),
        ({"filters": where("day", ">", "last week")}, "ISO text"),
        ({"filters": where("at", ">", "2024-01-01T00:00Z")}, "no time zone"),
        ({"aggregates": [{"function": "to_csv", "column": "id"}]}, "Use one of: count"),
        ({"aggregates": [{"function": "sum", "column": "region"}]}, "sum needs numbers"),
        ({"aggregates": [{"function": "sum"}]}, "needs a column"),
    ],
)
def test_a_mistake_says_how_to_mend_it(make_table, query, message):
    with pytest.raises(ToolError, match=message) as caught:
        ask(make_table(SALES), **query)
    assert caught.value.fixable
    assert not caught.value.infrastructure


def test_other_failures_are_tool_errors_too():
    with pytest.raises(ToolError, match="this is a list"):
        ask([1])
    with pytest.raises(ToolError, match="The query failed"):
        ask(pl.LazyFrame({"a": ["x"]}).cast(pl.Int64))


def test_an_answer_is_bounded():
    lines = ask(pd.DataFrame([["long | " * 500] * 300] * 300), limit=200)
    assert len("\n".join(lines)) <= 8000
    assert lines[0] == f"300 rows, showing the first {len(lines) - 3}"
    assert "more columns left out" in lines[-1]
