import copy
import datetime
import os
import sqlite3
import subprocess
import sys
import threading
from collections import OrderedDict
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from agentcell.notebook.data import describe, digest, figure_png
from support import cases

ZOO = """
import abc, collections, dataclasses, datetime, decimal, enum, fractions, functools, pathlib, re, typing
import uuid, zoneinfo
import numpy as np, pandas as pd, polars as pl, pydantic
from matplotlib.figure import Figure

class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"

@dataclasses.dataclass(frozen=True)
class Point:
    x: str
    tags: frozenset = dataclasses.field(default_factory=frozenset)

class Order(pydantic.BaseModel):
    item: str
    note: typing.Literal["a", "b"] | None = None
    units: int = pydantic.Field(1, gt=0)

    @pydantic.field_validator("item")
    @classmethod
    def strip(cls, item):
        return item.strip()

class Estimator(abc.ABC):
    def __init__(self):
        super().__init__()
        self.coef_, self.random = np.arange(3.0), np.random.default_rng(0)

    @property
    def size(self):
        return len(self.coef_)

class Slotted:
    __slots__ = ("a",)

@functools.cache
def vowel(letter):
    return letter in {"a", "e", "i", "o", "u"}

Pair = collections.namedtuple("Pair", "a b")
loop = {"name": "loop"}
loop["self"] = [loop]
figure = Figure(layout="constrained")
figure.subplots().bar(["a", "b"], [1, 2])
zoo = [
    set("abcdef"), {frozenset("abc"): 1, ("x", 1): 2}, {name: 1 for name in set("abcdef")}, set(Colour),
    {Point("a", frozenset("xyz")), Point("b"), Point("c")}, Order(item="a", units=2, note="a"), Order,
    Estimator(), Slotted(), vowel, functools.partial(vowel, "a"), Pair(1, 2), loop, figure, figure.axes[0],
    collections.Counter(set("abc")), collections.defaultdict(list, a=[1]), collections.deque([1]), range(3),
    datetime.datetime(2024, 1, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")), decimal.Decimal("1.5"), 10**5000,
    fractions.Fraction(1, 3), pathlib.Path("a"), re.compile("a+"), uuid.UUID(int=1), np.mean, np.add, len, np,
    list[int], int | None, {"a": 1}.keys(), ValueError("no"), np.float32(1), np.dtype("i4"), pd.NA, pd.NaT,
    pd.Timestamp("2024", tz="UTC"), pd.DataFrame({"a": [set("abc"), {"k": [1]}, None]}), pd.array([1, None]),
    pd.Categorical(["a"]), pd.DataFrame({"a": [1]}).groupby("a"), pl.LazyFrame({"a": ["x"]}),
    pl.Series(["b", "a"], dtype=pl.Categorical), np.zeros(2, np.dtype("i1,f8", align=True)),
]
"""


def run(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope


@pytest.mark.slow
def test_equal_values_have_one_digest_in_every_process():
    script = ZOO + "from agentcell.notebook.data import digest\nprint(*map(digest, [*zoo, zoo]))"
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, stdout=subprocess.PIPE
        )
        for seed in "12"
    ]
    first, second = (process.communicate()[0].split() for process in processes)
    assert [number for number, pair in enumerate(zip(first, second, strict=True)) if len(set(pair)) > 1] == []
    assert len(set(first)) == len(first) > 40


def test_lookalikes_all_differ():
    cells = [
        1,
        1.0,
        True,
        "1",
        b"1",
        Decimal(1),
        None,
        "None",
        float("nan"),
        "nan",
        pd.NA,
        pd.NaT,
        "",
        [1],
        (1,),
    ]
    cells += [{1}, {1: 1}, {"1": 1}, [[1]], datetime.date(2024, 1, 1), "2024-01-01", np.int64(1), 1 + 0j]
    pairs = [
        ["a", "b"],
        ["ab", ""],
        ["a\0b", ""],
        ["a", "b\0"],
        ["a\0", "b"],
        ["a", None],
        ["a", ""],
        [None, "a"],
    ]
    values = [*cells, *([cell, cell] for cell in cells), *(pd.Series([c, "x"], dtype=object) for c in cells)]
    values += [pd.Series(pair, dtype="str") for pair in pairs] + [pl.Series(pair) for pair in pairs]
    values += [np.zeros(shape) for shape in [(), (1,), (2, 3), (3, 2), (0, 2), (0, 3)]]
    values += [OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)]
    values += [
        pl.Series(lists) for lists in ([[1], [2, 3]], [[1, 2], [3]], [[1], []], [[1], None], [[1], [None]])
    ]
    assert len(set(map(digest, values))) == len(values)
    assert all(digest(value) == digest(copy.deepcopy(value)) for value in values)


def test_everything_about_a_frame_counts():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    variants = [
        frame,
        frame[::-1],
        frame[::-1].reset_index(drop=True),
        frame[["b", "a"]],
        frame.rename(columns={"a": "c"}),
        frame.rename_axis("row"),
        frame.rename_axis(columns="field"),
        frame.set_axis([1, 2]),
        frame.set_index("b"),
        frame.set_index(["a", "b"]),
        frame.set_index(["b", "a"]),
        *(
            frame.astype({"a": dtype})
            for dtype in ("int32", "uint64", "Int64", "float64", object, "category")
        ),
        frame.astype({"b": object}),
        frame.astype({"b": pd.CategoricalDtype(["x", "y"], ordered=True)}),
        frame.astype({"b": pd.CategoricalDtype(["x", "y", "z"], ordered=True)}),
    ]
    assert len(set(map(digest, variants))) == len(variants)


ROWS = 70_000  # More than a block.
NUMBERS = pd.Series(np.arange(ROWS))
TIMES = pd.to_datetime(NUMBERS, unit="s")
COLUMNS = {
    "int": NUMBERS,
    "float": NUMBERS.where(NUMBERS > 0),
    "nullable": NUMBERS.astype("Int64").where(NUMBERS > 0),
    "text": NUMBERS.astype("str").where(NUMBERS > 0),
    "category": (NUMBERS % 7).astype("category"),
    "time": TIMES,
    "zoned": TIMES.dt.tz_localize("UTC"),
    "period": TIMES.dt.to_period("s"),
    "interval": pd.Series(pd.interval_range(0, ROWS)),
    "list": NUMBERS.map(lambda number: [number]),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_one_cell_deep_in_a_column_counts(kind):
    column = COLUMNS[kind]
    changed = column.copy()
    changed.array[ROWS - 3] = column.iloc[ROWS - 2]
    assert digest(column.copy()) == digest(column) != digest(changed)


@pytest.mark.parametrize(
    "form",
    [
        lambda n: n,
        lambda n: n / 3,
        lambda n: n % 2 == 0,
        lambda n: n.cast(pl.String),
        lambda n: n.cast(pl.String).cast(pl.Categorical),
        lambda n: n.cast(pl.Datetime("ns")),
        lambda n: n.cast(pl.Decimal(20, 2)),
        lambda n: pl.struct(n, pl.concat_list(n.cast(pl.String), pl.lit("a")).alias("inner")),
        lambda n: pl.concat_arr(n, n),
    ],
)
def test_one_cell_deep_in_a_polars_column_counts(form):
    numbers = pl.DataFrame({"n": [None, *range(ROWS)]})
    frame = numbers.select(form(pl.col("n")))
    changed = numbers.select(form(pl.col("n").replace(ROWS - 3, 0)))
    pieces = pl.concat([frame[:10], frame[10:]], rechunk=False)
    assert digest(pieces) == digest(frame) != digest(changed)
    assert digest(pieces.lazy()) == digest(frame.lazy()) != digest(changed.lazy())


cells = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 2)
    | st.floats()
    | st.text("a1\0\ud800", max_size=3)
    | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.just("k"), inner),
    max_leaves=3,
)


@settings(max_examples=cases(150))
@given(st.lists(cells, min_size=1, max_size=4), cells, st.integers(0, 3))
def test_a_digest_changes_exactly_when_a_cell_does(values, replacement, position):
    def frame():
        return pd.DataFrame({"cell": pd.Series(copy.deepcopy(values), dtype=object)})

    before, old = digest(frame()), repr(values)
    values[position % len(values)] = replacement
    assert (digest(frame()) == before) == (repr(values) == old)


def test_layout_in_memory_does_not_count():
    grid = np.arange(12.0).reshape(3, 4)
    assert digest(grid) == digest(np.asfortranarray(grid))
    assert digest(grid[:, ::2]) == digest(grid[:, ::2].copy())
    assert digest(np.array([np.nan])) == digest(-np.array([np.nan]))
    assert digest(np.ma.array([1, 2], mask=[0, 1])) == digest(np.ma.array([1, 3], mask=[0, 1]))
    assert digest(pd.DataFrame(grid)) == digest(pd.DataFrame({n: grid[:, n] for n in range(4)}))
    assert digest(pd.RangeIndex(0, 3, 2)) == digest(pd.RangeIndex(0, 4, 2))
    unsorted = pd.MultiIndex(levels=[["b", "unused", "a"], [1]], codes=[[2, 0], [0, 0]])
    assert digest(unsorted) == digest(pd.MultiIndex.from_tuples([("a", 1), ("b", 1)]))
    shared = [1]
    assert digest([shared, shared]) == digest([[1], [1]])


def test_a_lazy_frame_counts_by_what_it_would_give(tmp_path):
    file = tmp_path / "sales.csv"
    file.write_text("a\n1\n")
    lazy = pl.scan_csv(file)
    before = digest(lazy)
    assert before == digest(pl.LazyFrame({"a": [1]}))
    file.write_text("a\n2\n")
    assert digest(lazy) != before
    file.unlink()
    assert digest(lazy) != digest(lazy)


@pytest.mark.parametrize(
    "source",
    [
        "def it(x): return x + {}",
        "def it(x={}): return x",
        "RATE = {}\ndef it(): return [RATE for _ in 'a']",
        "def helper(): return {}\ndef it(): return helper() or it()",
        "it = (lambda n: lambda: n)({})",
        "import functools\n@functools.cache\ndef it(): return {}",
        "class it:\n  @property\n  def size(self): return {}",
        "class Base: rate = {}\nclass Model(Base): pass\nit = Model()",
        "import dataclasses\n@dataclasses.dataclass\nclass it: rate: int = {}",
        "import pydantic\nclass it(pydantic.BaseModel): rate: int = pydantic.Field(gt={})",
        "import pydantic\nclass M(pydantic.BaseModel): rate: int\nit = M(rate={})",
        "import pandas\nit = dict(tables=[pandas.DataFrame([[{}]])])",
        "it = [{}]; it.append(it)",
    ],
)
def test_code_and_state_count_but_line_numbers_do_not(source):
    one, moved, two = (
        run(text)["it"] for text in (source.format(1), "\n" + source.format(1), source.format(2))
    )
    assert digest(one) == digest(moved) != digest(two)


def test_a_figure_counts_by_its_pixels():
    def plot(height):
        figure = Figure(layout="constrained")
        figure.subplots().plot([0, height, 3])
        return figure

    figure = plot(1)
    before = digest(figure)
    figure_png(figure)
    describe("figure", figure)
    assert before == digest(figure) == digest(plot(1)) != digest(plot(2))


class Hostile:
    def __reduce_ex__(self, protocol):
        raise SystemExit


def test_what_cannot_be_read_equals_nothing():
    connection = sqlite3.connect(":memory:")
    generator = (number for number in range(3))
    for value in (connection, generator, {"deep": [threading.Lock()]}, pd.Series([generator]), Hostile()):
        assert digest(value) != digest(value)
    assert list(generator) == [0, 1, 2]
    connection.close()


class Node:
    pass


@pytest.mark.parametrize("container", [list, set])
def test_a_dense_graph_does_not_take_forever(container):
    nodes = [Node() for _ in range(25)]
    for node in nodes:
        node.neighbours = container(nodes)
    assert digest(nodes)
