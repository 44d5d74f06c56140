"""What goes in as rows, and what comes out as tables."""

import datetime as dt
import enum
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from agentcell import UsageError
from agentcell.agents.batch.rows import Rows
from agentcell.driver import ProviderError

DAY = dt.datetime(2024, 5, 1, 12)
COLUMNS = {"n": [1, None], "x": [float("nan"), 0.5], "day": [DAY, None], "text": ["é", None]}
RECORDS = [
    {"n": 1, "x": None, "day": "2024-05-01T12:00:00", "text": "é"},
    {"n": None, "x": 0.5, "day": None, "text": None},
]


class Mood(enum.Enum):
    GLAD = "glad"


class Verdict(BaseModel):
    n: int
    mood: Mood = Field(alias="feeling")
    tags: list[str]


@dataclass
class Point:
    x: float


class Count(TypedDict):
    count: int


def verdict(row):
    if row["n"] is None:
        raise ProviderError("No number.")
    return {"n": 7, "feeling": "glad", "tags": ["a"]}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (pd.DataFrame(COLUMNS), RECORDS),
        (pd.DataFrame(COLUMNS).convert_dtypes(), RECORDS),
        (pl.DataFrame(COLUMNS), RECORDS),
        (pd.Series([1.5, np.nan, np.inf], index=[9, 9, 9]), [1.5, None, "inf"]),
        (pd.Series([pd.Timedelta(hours=1), pd.Period("2024-05")]), ["PT1H", "2024-05"]),
        (pd.DataFrame({("a", 1): [[np.int8(1)]], 0: pd.Categorical(["c"])}), [{"('a', 1)": [1], "0": "c"}]),
        (pl.Series([[1], None]), [[1], None]),
        (np.array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (np.array([DAY, "NaT"], "M8[ns]"), ["2024-05-01T12:00:00", None]),
        (iter([Point(np.nan), namedtuple("P", "x")(1), {3, 1}]), [{"x": None}, {"x": 1}, [1, 3]]),
        ([Decimal("0.10"), Mood.GLAD, DAY.date(), "\ud800"], ["0.10", "glad", "2024-05-01", "?"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_rows_travel_as_json(fake, sent, rows, expected):
    answers = fake(store=None).map("Echo.", rows, concurrency=1)
    assert sent == expected
    assert len(answers.to_series()) == len(answers.to_frame()) == len(expected)


@pytest.mark.parametrize("rows", [[], pd.Series([]), pd.DataFrame(COLUMNS)[:0], pl.DataFrame(COLUMNS)[:0]])
def test_no_rows_need_no_provider(make, rows):
    answers = make("claude").map("Go.", rows, output=Count)
    assert (answers.values, answers.errors, len(answers.to_series())) == ([], {}, 0)
    assert list(answers.to_frame().columns)[-2:] == ["count", "error"]


def test_pandas_keeps_its_index_and_whole_numbers(fake):
    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 1)])
    table = pd.DataFrame(COLUMNS, index)
    answers = fake(verdict).map("Judge.", table, output=Verdict)
    frame = answers.to_frame()
    assert list(frame.columns) == [*COLUMNS, "n_answer", "mood", "tags", "error"]
    assert frame.index.equals(index)
    assert frame["n_answer"].dtype == "Int64"
    assert frame.iloc[0, 4:7].tolist() == [7, Mood.GLAD, ["a"]]
    assert frame["error"].isna().tolist() == [True, False]
    assert list(table.columns) == list(COLUMNS)
    table["verdict"] = answers.to_series()
    assert table["verdict"].tolist() == answers.values


def test_polars_gets_polars(fake):
    answers = fake(verdict).map("Judge.", pl.DataFrame(COLUMNS), output=Verdict)
    assert answers.to_series().struct.field("n").to_list() == [7, None]
    assert answers.to_frame().select("n_answer", "mood", "tags", "error").rows() == [
        (7, "glad", ["a"], None),
        (None, None, None, "No number."),
    ]


def test_a_list_gets_pandas(fake):
    counts = fake(lambda row: {"count": len(row)}).map("Count.", ["ab"], output=Count).to_frame()
    assert counts.to_dict("records") == [{"row": "ab", "count": 2, "error": None}]
    texts = fake(lambda row: "Yes.").map("Well?", [{"a": 1}]).to_frame()
    assert texts.to_dict("records") == [{"a": 1, "answer": "Yes.", "error": None}]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("text", {}, "str has no rows"),
        ({"a": [1]}, {}, "dict has no rows"),
        (pl.LazyFrame(COLUMNS), {}, r"collect\(\)"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "same name"),
        ([*range(600), object()], {}, "Row 600 cannot be sent"),
        ([1], {"concurrency": 0}, "concurrency takes a whole number from 1"),
        ([1], {"rows_per_request": None}, "rows_per_request takes a whole number from 1"),
        ([1], {"rows_per_request": 1001}, "at most 1,000 rows"),
        ([1], {"sample": 0.1}, "sample takes a whole number from 1"),
        ([1], {"limit": -1}, "limit takes"),
        ([1], {"token_budget": 1.5}, "token_budget takes"),
        ([1], {"tools": [print]}, "True or False"),
        ([1], {"approve": "all"}, "Add tools=True"),
        ([1], {"executor": "threads"}, "executor takes"),
        ([1], {"progress": "yes"}, "progress takes"),
        ([1], {"output": object()}, "not a type"),
        ([1], {"colour": "red"}, "no option colour"),
    ],
)
def test_a_wrong_call_sends_nothing(fake, sent, rows, options, message):
    with pytest.raises(UsageError, match=message):
        fake().map("Go.", rows, **options)
    assert sent == []


@pytest.mark.parametrize("library", [pd, pl])
def test_a_row_is_empty_if_all_of_it_is_missing(library):
    table = library.DataFrame({"n": [1, None, None], "text": [None, None, ""]})
    counts = [Rows(each, None).count_empty() for each in (table, table["n"], table[:0], [None, 0])]
    assert counts == [1, 2, 0, 1]
