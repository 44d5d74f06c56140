import io
import re
import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from PIL import Image

from agentcell.errors import UsageError
from agentcell.notebook.data import describe, figure_png, is_data, is_figure, summary

SALES = {"region": ["north", None, "south"], "price": [1.5, None, 9.0]}


class Touchy(list):
    """Notes every way in which it is asked about itself."""

    touched = ()

    def __len__(self):
        Touchy.touched += ("len",)
        return 0

    def __repr__(self):
        Touchy.touched += ("repr",)
        raise SystemExit

    def __getattribute__(self, name):
        Touchy.touched += (name,)
        raise RuntimeError


class Grid:
    def __init__(self, figure):
        self._figure = figure

    @property
    def figure(self):
        return self._figure


def test_a_pandas_frame():
    assert describe("sales", pd.DataFrame(SALES)).splitlines() == [
        "sales: pandas DataFrame, 3 rows x 2 columns",
        "Columns:",
        "- 'region': str, 1 null, e.g. 'north', 'south'",
        "- 'price': float64, 1 null, 1.5 to 9.0",
        "First rows:",
        "'region' | 'price'",
        "'north' | 1.5",
        "nan | nan",
        "'south' | 9.0",
    ]


def test_polars_tells_nan_from_null():
    assert "'x': Float64, 1 null, 1 NaN, 1.0 to 2.0" in describe(
        "s", pl.Series("x", [1, None, np.nan, 2.0], pl.Float64)
    )


def test_nulls_and_ranges_are_of_the_whole_column():
    values = np.zeros(1_200_000)
    values[[600_001, 1_100_003, -1]] = -7, np.nan, 12
    assert "1 null, -7.0 to 12.0" in describe("s", pd.Series(values))
    assert "-7.0 to 12.0, 1 NaN" in describe("a", values)


def test_a_lazy_frame_is_not_run():
    calls = []
    lazy = pl.LazyFrame(SALES).with_columns(pl.col("price").map_batches(calls.append, pl.Float64))
    assert "'price': Float64" in describe("lazy", lazy)
    assert calls == []


@pytest.mark.parametrize(
    "hold", [lambda x: x, lambda x: {"a": [x]}, lambda x: SimpleNamespace(a=defaultdict(a=x)), nw.from_native]
)
def test_a_relation_is_not_run_wherever_it_is_held(hold):
    calls = []
    with duckdb.connect() as warehouse:
        warehouse.create_function(
            "note", lambda x: calls.append(x) or x, ["BIGINT"], "BIGINT", side_effects=True
        )
        relation = warehouse.sql("select note(range) as number from range(1)")
        assert re.search(
            "not collected.*'number'|<(DuckDBPyRelation|narwhals LazyFrame)>",
            describe("value", hold(relation)),
            re.DOTALL,
        )
        assert calls == []
        repr(relation)
        assert calls == [0]


def test_an_interactive_ibis_table_is_not_run(monkeypatch):
    import ibis  # Here, or every worker would spend seconds on it.

    monkeypatch.setattr(ibis.options, "interactive", True)
    table = ibis.table({"price": "float"}, "sales")
    assert all("- 'price': float64" in describe("value", each) for each in (table, table.price))


@pytest.mark.parametrize("width", [100, 220, 350, 700, 5000])
@pytest.mark.parametrize("library", [pd, pl])
def test_every_column_of_a_wide_table_is_named_or_counted(library, width):
    text = describe("wide", library.DataFrame({f"col{n}": [n, 1] for n in range(width)}))
    schema, _, last = text.partition("; the last is")
    left_out = re.search(r"([\d,]+) more columns left out", text)
    assert len(text) <= 8000
    assert bool(left_out) == bool(last) == (width == 5000)
    assert (
        len(set(re.findall(r"'col\d+'", schema))) + int(left_out[1].replace(",", "") if last else 0) == width
    )


def test_odd_column_names():
    text = describe("odd", pd.DataFrame([range(6)], columns=[1, "1", "a", "a", "two\nlines", "x" * 100_000]))
    for line in ("- 1: int64", "- '1': int64", "2 to 2", "3 to 3", r"- 'two\nlines'", "xxx...: int64"):
        assert line in text


def test_a_multiindex_on_both_axes():
    rows = pd.MultiIndex.from_product([["a", "b"], [2023, 2024]], names=["shop", None])
    columns = pd.MultiIndex.from_product([["price"], ["min", "max"]], names=["field", "stat"])
    text = describe("pivot", pd.DataFrame(np.arange(8).reshape(4, 2), rows, columns))
    for line in (
        "levels ['field', 'stat']",
        "'shop' (index): str",
        "'level_1' (index): int64",
        "('price', 'max')",
    ):
        assert line in text
    assert "'a' | 2024 | 2 | 3" in text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.Series(pd.Categorical(["lo"], ["lo", "hi"], ordered=True)), "2 ordered: 'lo', 'hi'"),
        (pd.Series([{"k": [1]}, list(range(10**5)), pd.DataFrame(SALES)]), "{'k': [1]}, [0, 1, 2"),
        (pd.Series(["a", 1, None]), "1 null, mixed (1 text, 1 numeric), e.g. 'a', 1"),
        (pd.Series([1, None], dtype="Int64"), "1 null, 1 to 1"),
        (pd.Series([1j]), "0 null"),
        (pd.Series([0, 1], dtype="Sparse[int]"), "0 null"),
        (pd.Series([np.nan]), "1 null"),
        (pd.Series(pd.period_range("2024-01", periods=2, freq="M")), "2024-01"),
        (pd.Series([1, 2], pd.date_range("2024", periods=2, tz="UTC")), "to 2024-01-02 00:00:00+00:00"),
        (pd.Series(["\ud800"], dtype=object), r"\ud800"),
        (pd.DataFrame(), "0 rows x 0 columns"),
        (pd.DataFrame(SALES)[:0], "'price': float64, 0 null"),
        (pl.DataFrame(), "0 rows x 0 columns"),
        (pl.DataFrame({"*": [{"a": [1]}], "^a$": [None]}), "{'a': [1]}"),
        (pl.DataFrame({"*": [1.0], "^a$": [2.0]}), "0 null, 2.0 to 2.0"),
        (pl.Series([object()]), "<object"),
        (np.array(5), "shape (), int64\n5"),
        (np.array([(1, "a")], "i4,U1"), "('f0', '<i4')"),
        (np.array([{"a": 1}, None]), "[{'a': 1}, None]"),
        (np.zeros((0, 3)), "shape (0, 3)"),
        (np.zeros((2,) * 20), "flattened"),
        (np.ma.array([1, 2, 99], mask=[0, 0, 1]), "1 masked\nRange: 1 to 2"),
        (np.array(["2024-01-01", "NaT"], "M8[D]"), "2024-01-01 to 2024-01-01"),
        (
            {"sales": pd.DataFrame(SALES)},
            "- ['sales']: pandas DataFrame, 3 rows x 2 columns: 'region', 'price'",
        ),
        (list(range(10**6)), "1,000,000 items\n[0, 1, 2"),
        (type("Huge", (), {"__repr__": lambda self: "x" * 10**7})(), "xxx..."),
        ([1, Touchy()], "[1, <Touchy, whose repr raised SystemExit>]"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_awkward_values(value, expected):
    text = describe("value", value)
    assert expected in text
    assert "unreadable" not in text
    assert len(text.encode().decode()) <= 8000


def test_a_summary_shows_no_content_and_runs_no_code():
    Touchy.touched = ()
    touchy = Touchy([1, 2])
    assert (summary(touchy), is_data(touchy), is_figure(touchy)) == ("Touchy, 2 items", False, False)
    assert Touchy.touched == ()
    values = [
        "secret",
        42,
        pd.Series([1], name="secret"),
        np.zeros(2, [("secret", "i4")]),
        pl.LazyFrame(SALES),
    ]
    assert list(map(summary, values)) == [
        "str, 6 characters",
        "int",
        "pandas Series, 1 row",
        "numpy ndarray, shape (2,), structured",
        "polars LazyFrame, not collected",
    ]
    assert list(map(is_data, values)) == [False, False, True, True, True]


def test_figures():
    figure = Figure(figsize=(40, 10), dpi=300)
    figure.suptitle("Sales")
    left, right = figure.subplots(1, 2)
    left.bar(["north", "south"], [1, 2], label="2024")
    left.set(title="By region", ylabel="EUR")
    left.legend()
    for value in (figure, right, Grid(figure)):
        assert is_figure(value)
        for words in (
            "'Sales'",
            "title 'By region'",
            "x (north, south)",
            "y 'EUR'",
            "legend '2024'",
            "Axes 1",
        ):
            assert words in describe("plot", value)
    assert 1500 < max(Image.open(io.BytesIO(figure_png(right))).size) <= 1600
    assert (tuple(figure.get_size_inches()), figure.dpi) == ((40, 10), 300)
    assert figure_png(Figure()).startswith(b"\x89PNG")
    assert not any(map(is_figure, [left.patches[0], Grid(None), Figure]))
    with pytest.raises(UsageError, match="not a matplotlib figure"):
        figure_png(3)


def test_no_library_is_imported_for_the_user():
    script = """
import sys
from agentcell.notebook.data import *
describe("a", [1]), digest({1: object()}), is_figure(1), Snapshot({"a": 1})
assert not {"IPython", "matplotlib", "numpy", "pandas", "polars", "pyarrow"} & set(sys.modules)
import polars
frame = polars.DataFrame({"a": [1.5, None]})
describe("a", frame), run_query(frame, Query(group_by=["a"]))
without_numpy = digest(frame)
assert not {"numpy", "pandas", "pyarrow"} & set(sys.modules)
import numpy
assert digest(frame) == without_numpy
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
