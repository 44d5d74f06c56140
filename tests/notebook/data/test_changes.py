import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest

from agentcell.notebook.data import Snapshot


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("df.head(); n = 1000; text = 'sec' + 'ret'", ""),
        ("import os; _hidden = 1", ""),
        ("df = df[df.a > 1]; margins = 1", "df: 3 -> 2 rows; new: margins"),
        ("df.loc[3] = [4, 0]", "df: 3 -> 4 rows"),
        ("df['c'] = 1; del df['a']", "df: added column c, dropped column a"),
        ("df.columns = [0, pd.NA]", "df: added columns 0, <NA>, dropped columns a, b"),
        ("df['a'] = df.a / 2", "df: retyped column a"),
        ("df = df[['b', 'a']]", "df: reordered columns"),
        ("df = df.copy(); df = df.copy()", "changed: df"),
        ("df = df.a", "df: pandas DataFrame -> pandas Series"),
        ("table = table.with_columns(b=1)", "table: added column b"),
        ("grid = grid.T", "grid: shape (2, 3) -> (3, 2)"),
        ("items.append(3)", "items: 2 -> 3 items"),
        ("items[0] = 7; n += 1; text = 'another secret'", "changed: items, n, text"),
        ("del df, n", "deleted: df, n"),
    ],
)
def test_changes(code, expected):
    namespace = {
        "pd": pd,
        "df": pd.DataFrame({"a": [1, 2, 3], "b": 0}),
        "table": pl.DataFrame({"a": [1]}),
        "grid": np.zeros((2, 3)),
        "items": [1, 2],
        "n": 1000,
        "text": "secret",
    }
    snapshot = Snapshot(namespace)
    exec(code, namespace)
    assert snapshot.changes(namespace) == expected


@pytest.mark.parametrize(
    ("rows", "expected"), [(11_400_000, "18.2M -> 11.4M"), (18_199_999, "18,200,000 -> 18,199,999")]
)
def test_large_counts_are_rounded_unless_that_hides_the_change(rows, expected):
    sales = pd.DataFrame(index=range(18_200_000))
    assert Snapshot({"sales": sales}).changes({"sales": sales[:rows]}) == f"sales: {expected} rows"


def test_nothing_is_kept_alive():
    namespace = {"df": pd.DataFrame({"a": [1]})}
    namespace["tables"] = [namespace["df"]]
    frame = weakref.ref(namespace["df"])
    snapshot = Snapshot(namespace)
    namespace.clear()
    assert frame() is None
    assert snapshot.changes(namespace) == "deleted: df, tables"


def test_the_text_is_bounded():
    snapshot = Snapshot({f"old{n}": [] for n in range(2000)})
    text = snapshot.changes({f"old{n}": [1] for n in range(1000)} | {f"new{n}" * 50: 1 for n in range(1000)})
    assert len(text) < 900
    assert "more changed shape" in text
