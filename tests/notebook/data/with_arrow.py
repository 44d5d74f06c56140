"""pandas keeps text another way once pyarrow is installed, so `make test` adds it for a run of its own."""

from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

from agentcell.notebook.data import describe, digest, summary
from turn_steps import Steps

SALES = {"region": ["north", None, "south"], "price": [1.5, None, 9.0]}
COLUMNS = {
    "text": (["a", None, "b"], ["a", "", "b"]),
    "text with zeros": (["a\0", "b", ""], ["a", "\0b", ""]),
    "numbers": ([1, None, 3], [1, 3, None]),
    "booleans": ([True, None, False], [True, None, True]),
    "days": ([date(2024, 1, 1)] * 3, [date(2024, 1, 1), date(2024, 1, 1), date(2024, 1, 2)]),
    "lists": ([[1], [2, 3], None], [[1, 2], [3], None]),
}
HOLDERS = {
    "table": lambda column: pa.table({"a": column}),
    "column": lambda column: column,
    "pandas": lambda column: pd.Series(pd.arrays.ArrowExtensionArray(column)),
}


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_a_table_is_described(make):
    assert describe("sales", make(SALES)).splitlines()[1:] == [
        "Columns:",
        "- 'region': string, 1 null, e.g. 'north', 'south'",
        "- 'price': double, 1 null, 1.5 to 9.0",
        "First rows:",
        "'region' | 'price'",
        "'north' | 1.5",
        "None | None",
        "'south' | 9.0",
    ]


def test_a_column_is_described():
    assert summary(pa.array([1, None, 3])) == "pyarrow Int64Array, 3 rows"
    assert "- 'value': int64, 1 null, 1 to 3" in describe("a", pa.array([1, None, 3]))


def test_a_change_is_told():
    steps = Steps(f"import pyarrow as pa; a = pa.table({SALES})")
    assert steps.turn("a = a.drop_columns('price').slice(1)") == ["a: 3 -> 2 rows, dropped column price"]


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize(("values", "others"), COLUMNS.values(), ids=COLUMNS)
def test_a_digest_follows_the_values_and_not_their_layout(hold, values, others):
    whole = pa.chunked_array([values])
    in_pieces = pa.chunked_array([values[:1] * 2, values[1:]], whole.type).slice(1)
    assert digest(hold(whole)) == digest(hold(in_pieces)) != digest(hold(pa.chunked_array([others])))


@pytest.mark.parametrize("values", [["a", "b"], ["a", None, "é"], ["a\0", None], [None], []])
def test_installing_pyarrow_changes_no_digest_of_text(values):
    plain, arrow = (pd.Series(values, dtype=pd.StringDtype(storage)) for storage in ("python", "pyarrow"))
    assert digest(plain) == digest(arrow)
