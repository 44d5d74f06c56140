"""The change report. `make test` runs this under pandas 2 as well."""

import pytest

from turn_steps import Steps

DATA = """
df = pd.DataFrame({"a": [1, 73, 99], "b": 0})
raw = pd.DataFrame({"age": ["41", "n/a", "7"], "kind": pd.Categorical(list("xyx")), "w": [1.5, None, 3]})
table = pl.DataFrame({"a": [3, 1, 2], "s": ["x", "y", None]})
tables = {"sales": df.copy(), "other": df.copy()}
grid, items, n, text = np.zeros((2, 3)), [1, 2], 1000, "secret"
odd = pd.DataFrame({"a": [1, 0], "cells": [np.ones(2), np.ones(3)]})
def cap(): df.loc[df.a > 60, "a"] = 60
"""
CLIPPED = "changed 2 values in a (such as 73 -> 60)"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("df.head(); raw.describe(); table.head(); n = 1000; text = 'sec' + 'ret'", ""),
        ("import os; _hidden = 1", ""),
        (
            "from datetime import date; from os.path import join; kind = date\ndef mine(): ...",
            "new: kind, mine",
        ),
        ("from pandas import concat as n", "n: int -> function"),
        ("df = df[df.a > 1]; margins = 1", "df: 3 -> 2 rows; new: margins"),
        ("df.loc[3] = [4, 0]", "df: 3 -> 4 rows"),
        ("df['c'] = 1; del df['a']", "df: added column c, dropped column a"),
        ("df.columns = [0, pd.NA]", "df: added columns 0, <NA>, dropped columns a, b"),
        ("df['a'] = df.a * 1.0", "df: retyped column a"),
        ("df = df[['b', 'a']]", "df: reordered columns"),
        ("df = df.copy(); df = df.copy()", "changed: df"),
        ("df = df.a", "df: pandas DataFrame -> pandas Series"),
        ("table = table.with_columns(b=1)", "table: added column b"),
        ("grid = grid.T", "grid: shape (2, 3) -> (3, 2)"),
        ("items.append(3)", "items: 2 -> 3 items"),
        ("items[0] = 7; n += 1; text = 'another secret'", "changed: items, n, text"),
        ("del df, n", "deleted: df, n"),
        ('df["a"] = df.a.clip(upper=60)', f"df: {CLIPPED}"),
        ("df = df.assign(a=df.a.clip(upper=60))", f"df: {CLIPPED}"),
        ("cap()", f"df: {CLIPPED}"),
        ("same = df; same.loc[1:, 'a'] = 60", f"df: {CLIPPED}; new: same"),
        ("tables['sales'].loc[1:, 'a'] = 60", f"tables['sales']: {CLIPPED}"),
        ("tables['other'] = tables['other'][:1]", "tables['other']: 3 -> 1 rows"),
        ("df = df[1:].clip(upper=60)", f"df: 3 -> 2 rows, {CLIPPED}"),
        (
            "df = df[1:].clip(upper=60).reset_index(drop=True)",
            "df: 3 -> 2 rows, changed at least 2 values in a",
        ),
        ("df = df[1:].replace(73, 1)", "df: 3 -> 2 rows, changed 1 value in a (such as 73 -> 1)"),
        (
            "table = table.with_columns(pl.col('a').reverse(), s=pl.lit('x'))",
            "table: changed 2 values in a (such as 3 -> 2), changed 2 values in s (such as 'y' -> 'x')",
        ),
        (
            "odd['a'] = 0; odd['cells'] = odd.cells * 2",
            "odd: values not compared in cells, changed 1 value in a (such as 1 -> 0)",
        ),
        ("df = df.sort_values('a', ascending=False)", "df: reordered or relabelled rows"),
        ("raw['w'] = raw.w.fillna(0)", "raw: changed 1 value in w (such as nan -> 0.0)"),
        (
            "raw['kind'] = raw.kind.cat.rename_categories({'y': 'z'})",
            "raw: changed 1 value in kind (such as 'y' -> 'z')",
        ),
        (
            "raw['age'] = pd.to_numeric(raw.age, errors='coerce')",
            "raw: retyped column age, changed 1 value in age (1 now missing, such as 'n/a' -> nan)",
        ),
        (
            "table = table.with_columns(pl.col('a').clip(0, 2))",
            "table: changed 1 value in a (such as 3 -> 2)",
        ),
        ("table[2, 's'] = 'z'", "table: changed 1 value in s (such as None -> 'z')"),
        ("table = table.sort('a')", "table: reordered or relabelled rows"),
        ("table = table.drop_nulls()", "table: 3 -> 2 rows"),
        (
            "table = table.drop_nulls().with_columns(a=9)",
            "table: 3 -> 2 rows, retyped column a, changed at least 2 values in a",
        ),
        ("grid[1] = np.nan", "grid: changed 3 values (3 now missing, such as 0.0 -> nan)"),
    ],
)
def test_changes(code, expected):
    assert Steps(DATA).turn(code) == [expected]


def test_no_value_is_quoted_under_review():
    assert Steps(DATA).turn("cap()", examples=False) == ["df: changed 2 values in a"]


@pytest.mark.parametrize(
    ("rows", "expected"), [(11_400_000, "18.2M -> 11.4M"), (18_199_999, "18,200,000 -> 18,199,999")]
)
def test_large_counts_are_rounded_unless_that_hides_the_change(rows, expected):
    steps = Steps("sales = pd.DataFrame(index=range(18_200_000))")
    assert steps.turn(f"sales = sales[:{rows}]") == [f"sales: {expected} rows"]


def test_the_text_is_bounded():
    steps = Steps("globals().update({f'old{n}': [] for n in range(2000)})")
    (text,) = steps.turn(
        "for _n in range(1000): globals()[f'old{_n}'].append(1); globals()[f'new{_n}' * 50] = 1"
    )
    assert len(text) < 900
    assert "more changed" in text
