"""What Undo puts back, beside a pickled copy. `make test` also runs this under pandas 2 and with pyarrow."""

import pickle
import weakref
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcell import UsageError
from agentcell.notebook.undo.history import ConflictError
from turn_steps import Steps

DATA = """
df = pd.DataFrame({
    "a": [3, 1, 2], "f": [0.5, None, 2], "s": list("xyz"), "c": pd.Categorical(list("ppq")),
    "i": pd.array([1, None, 3]), "t": pd.date_range("2024", periods=3, tz="UTC"), "tags": [[1], [], [2]],
})
series, grid = pd.Series([1.0, 2, 3], name="s"), np.arange(6.0).reshape(2, 3)
table, column = pl.DataFrame({"a": [3, 1, 2], "s": list("xyz")}), pl.Series("p", [2, 1])
masked, cells = np.ma.array([1, 2, 3], mask=[0, 1, 0]), np.array([[1], {}], object)
same, row = df, grid[0]
items, counts, seen = [3, 1, [2]], collections.Counter(a=1), {1, 2}
box = {"df": df, "own": df[["a"]].copy(), "pair": (grid, items), "deep": [{"table": table}]}
n = 1
"""
NAMES = [
    "df",
    "series",
    "grid",
    "table",
    "column",
    "masked",
    "cells",
    "same",
    "row",
    "items",
    "counts",
    "seen",
    "box",
    "n",
]
CHANGES = [
    *(
        f"{frame}{change}"
        for frame in ("df", "box['df']", "box['own']")
        for change in (
            "['a'] = 7",
            "['new'] = 1",
            ".loc[0, 'a'] = 9",
            ".loc[9] = None",
            ".iloc[1, 0] += 1",
            ".pop('a')",
            ".sort_values('a', inplace=True)",
            ".dropna(inplace=True)",
            ".rename(columns=str.upper, inplace=True)",
            ".index.name = 'row'",
            ".attrs['unit'] = 'kg'",
            ".set_index('a', inplace=True)",
        )
    ),
    *("df.fillna({'f': 0, 'i': 0}, inplace=True)", "df.loc[0, 's'] = 'w'", "df.loc[2, 'c'] = 'p'"),
    *("df.tags[0].append(5)", "df.iloc[1, 5] = pd.NaT", "df.i.array[0] = 8", "df.f.values[0] = 8"),
    *("df = df.head(2)", "del df", "same = None", "alias = same; alias['f'] *= 2"),
    *("series[0] = 0", "series.name = 'other'", "series += 1", "series.index = list('abc')"),
    *("grid[1, 1] = np.nan", "grid *= 2", "row[:] = 5", "grid.sort(0)", "np.negative(grid, out=grid)"),
    *("grid.shape = (6,)", "grid.flags.writeable = False", "box['pair'][0][0] = -1"),
    *("masked[1] = 5", "masked[0] = np.ma.masked", "cells[0].append(1)", "cells[1] = None"),
    *(
        "table[0, 'a'] = 0",
        "table.columns = ['x', 'y']",
        "table.drop_in_place('s')",
        "table.extend(table.clone())",
    ),
    *("box['deep'][0]['table'].insert_column(0, pl.Series('k', [0] * 3))", "table = table.head(1)"),
    *("column[0] = 9", "column.append(column.clone())", "column.sort(in_place=True)"),
    *("items.reverse()", "items[2].clear()", "items += [0]", "del items[0]", "counts.update('ab')"),
    *("seen.add(3)", "seen.clear()", "box.clear()", "box['own'] = 1", "box['df'] = box.pop('df')"),
    *("n += 1", "fresh = [df, grid]", "fresh[1][0] = 4", "globals()['items'].pop()"),
    "def later():\n    global n\n    n = 5\n    grid.fill(1)",
    "later()",
    "for each in box.values(): each['z'] = 0",
]


def assert_same(now, then):
    assert type(now) is type(then)
    if isinstance(now, pd.DataFrame | pd.Series):
        (pd.testing.assert_frame_equal if now.ndim == 2 else pd.testing.assert_series_equal)(now, then)
        assert now.attrs == then.attrs
    elif isinstance(now, pl.DataFrame | pl.Series):
        polars.testing.assert_frame_equal(pl.DataFrame(now), pl.DataFrame(then))
    elif isinstance(now, dict | list | tuple):
        assert list(now) == list(then) if isinstance(now, dict) else len(now) == len(then)
        for key in now if isinstance(now, dict) else range(len(now)):
            assert_same(now[key], then[key])
    else:
        assert repr(now) == repr(then)


def variables(steps):
    return {
        name: steps.namespace[name] for name in sorted(steps.namespace.keys() & {*NAMES, "alias", "fresh"})
    }


step = st.lists(st.sampled_from(CHANGES), min_size=1, max_size=3).map("\n".join)


@given(st.lists(st.lists(step, min_size=1, max_size=3), min_size=1, max_size=3))
def test_random_changes_are_undone_turn_by_turn(turns):
    steps, earlier = Steps(DATA), []
    for turn in turns:
        before, kept = (variables(steps), pickle.dumps(variables(steps))), len(steps.history.listed())
        steps.turn(*turn)
        if len(steps.history.listed()) > kept:
            earlier.append(before)
        else:
            assert_same(variables(steps), pickle.loads(before[1]))
    for objects, pickled in reversed(earlier):
        assert "Not restored" not in steps.undo()
        assert_same(variables(steps), pickle.loads(pickled))
        assert all(steps.namespace[name] is objects[name] for name in objects)
    assert steps.value("row.base is grid.base and box['df'] is df is same and grid.flags.writeable")


def test_each_change_alone_is_undone():
    steps = Steps(DATA)
    before = pickle.dumps(variables(steps))
    for change in CHANGES:
        steps.turn(change)
        assert not steps.history.listed() or "Not restored" not in steps.undo(), change
        assert_same(variables(steps), pickle.loads(before))


def test_views_that_overlap_come_back_in_order():
    steps = Steps("grid = np.ones((2, 2)); row = grid[0]")
    steps.turn("grid *= 2", "row[:] = 5")
    assert (steps.undo(), steps.value("grid.sum()")) == ("Restored: grid, row.", 4)


def test_views_and_labels_come_back():
    steps = Steps("base = np.zeros((2, 2)); df = pd.DataFrame(base, copy=False); view = df[0]")
    steps.turn("df.iloc[0, 0] = 5")
    steps.undo()
    assert steps.value("base.sum(), view.sum(), df.sum().sum()") == (0, 0, 0)
    steps.cell("df.columns = pd.Index(['a', 'b'], object)")
    steps.turn("labels = df.columns.values; labels.flags.writeable = True; labels[0] = 'x'")
    steps.undo()
    assert steps.value("list(df)") == ["a", "b"]


def test_the_users_objects_and_a_fitted_model_come_back():
    steps = Steps("""
from sklearn.linear_model import LinearRegression
class Run:
    total = 0
    def note(self): self.log.append(1); Run.total += 1; history["n"] = 1
run, history, model = Run(), {}, LinearRegression().fit([[0], [1]], [0, 1])
run.log = []
""")
    steps.turn("run.note(); run.extra = 1; model.fit([[0], [1]], [0, 5])")
    assert steps.undo() == "Restored: run, model, Run, history."
    assert steps.value("vars(run), Run.total, history, round(model.coef_[0])") == ({"log": []}, 0, {}, 1)


def test_it_names_what_it_cannot_restore():
    steps = Steps("""
import sqlite3
con, rng, idle = sqlite3.connect(":memory:"), np.random.default_rng(0), np.random.default_rng(0)
box = {"rng": np.random.default_rng(1), "n": 1}
""")
    (report,) = steps.turn(
        "con.execute('create table t (a)'); x = rng.random(); idle; box['n'] = box['rng'].random()"
    )
    assert report == "changed: rng, box; new: x"
    assert steps.undo() == (
        "Removed: x. Not restored: box (a Generator cannot be kept), rng (a Generator cannot be kept). "
        "Not undone: whatever was done through con."
    )
    assert steps.value("box['n'], con.close()") == (1, None)


def test_values_past_the_budget_are_named_at_once_and_left_as_they_are():
    steps = Steps(
        "big, other, gone, small = np.zeros(9000), np.zeros(9000), np.zeros(9000), [1]", budget=50_000
    )
    gone = weakref.ref(steps.namespace["gone"])
    (report,) = steps.turn("big[0] = 1; other = other + 1; del gone; small.pop()")
    assert report.endswith("too large for Undo: other, gone, big")
    assert gone() is None
    assert steps.undo() == (
        "Restored: small. Not restored: "
        "other (too large to keep), gone (too large to keep), big (too large to keep)."
    )
    assert steps.value("big[0], other[0], small") == (1, 1, [1])


def test_the_oldest_turns_give_way_and_what_is_only_read_is_not_kept():
    steps = Steps("a, b, c = np.zeros(2500), np.zeros(2500), np.zeros(2500)", budget=50_000)
    for code in ("a += 1", "b += 1", "total = a.sum()", "c += 1"):
        steps.turn(code)
    assert [steps.undo() for _ in range(3)] == ["Restored: c.", "Removed: total.", "Restored: b."]
    with pytest.raises(UsageError, match="raise the setting undo_memory"):
        steps.undo()


@pytest.fixture
def copy_on_write():
    with pd.option_context("mode.copy_on_write", True) if pd.__version__ < "3" else nullcontext():
        yield


def test_under_copy_on_write_only_the_changed_column_counts(copy_on_write):
    steps = Steps("df = pd.DataFrame({name: np.zeros(5000) for name in 'abcdef'})", budget=100_000)
    assert (
        steps.turn("df['a'] = 1.0", "df = df.assign(b=2.0)")[1]
        == "df: changed 5,000 values in b (such as 0.0 -> 2.0)"
    )
    assert (steps.undo(), steps.value("df.sum().sum()")) == ("Restored: df.", 0)


@pytest.mark.parametrize(
    ("later", "name"),
    [
        ("df.loc[2, 'a'] = 5", "df"),
        ("df = 1", "df"),
        ("del df", "df"),
        ("made['b'] = 1", "made"),
        ("def f(): 2", "f"),
    ],
)
def test_it_asks_before_it_overwrites_later_work(later, name):
    steps = Steps("df, limit = pd.DataFrame({'a': [1, 2, 3]}), 1")
    steps.turn("df.loc[0, 'a'] = 0; made = df.copy()\ndef f(): return limit")
    steps.cell(f"limit = 2\n{later}")
    with pytest.raises(ConflictError, match=f"^{name} has changed since"):
        steps.undo()
    assert steps.undo(force=True) == "Restored: df. Removed: made, f."
    assert steps.value("list(df.a), limit") == ([1, 2, 3], 2)


def test_work_between_two_steps_counts_as_later_work():
    steps = Steps("items = [1]")
    steps.turn("items.append(2)", "items.append(4)", between="items.append(3)")
    with pytest.raises(ConflictError, match="items has changed"):
        steps.undo()


def test_a_new_import_stays_and_a_replaced_one_comes_back():
    steps = Steps("")
    steps.turn("import json; from math import sqrt; import decimal as np; made = 1")
    steps.cell("del made")
    assert steps.undo() == "Restored: np. Removed: made."
    assert steps.value("np, json.dumps(sqrt(4))") == (np, "2.0")


@pytest.mark.parametrize(
    ("step", "later", "words"),
    [
        ("df['a'] = 0; df = df.head(1)", "tables['raw']['mine'] = 1", "df has changed"),
        ("Config.a = 2", "Config.mine = 5", "Config has changed"),
        ("import duckdb; con = duckdb.connect()", "con.execute('create table t (a int)')", "would drop con"),
    ],
)
def test_it_also_asks_about_work_that_no_name_shows(step, later, words):
    steps = Steps("df = pd.DataFrame({'a': [1, 2]}); tables = {'raw': df}\nclass Config: a = 1")
    steps.turn(step)
    steps.cell(later)
    with pytest.raises(ConflictError, match=words):
        steps.undo()


RAW = """
from sklearn.preprocessing import StandardScaler
df, scaler = pd.DataFrame(np.arange(6000.0).reshape(-1, 2)), StandardScaler(copy=False)
kinds = pd.DataFrame({"k": pd.Categorical(["a", "b"])}, index=[5, 6])
def poke(): kinds.k.array[0] = "b"
"""


@pytest.mark.parametrize("step", ["scaler.fit_transform(df)", "poke()", "v = kinds.k.array; v[0] = 'b'"])
def test_a_write_past_copy_on_write_is_undone(step):
    steps = Steps(RAW)
    assert "changed" in steps.turn(step)[0]
    assert "Not restored" not in steps.undo()
    assert steps.value("df.iloc[1, 0], list(kinds.k)") == (2, ["a", "b"])


def test_in_a_table_too_large_to_copy_such_a_write_is_at_least_named():
    steps = Steps(RAW, budget=20_000)
    assert "df" in steps.turn("raw = df.to_numpy(); raw.flags.writeable = True; raw[:] = 0")[0]
    assert "Not restored: df (" in steps.undo()
