"""Versions of values and files: equal in any process, changed by any change, and unknown without a query."""

import os
import pickle
import sqlite3
import subprocess
import sys
import time
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import attrs
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcell.notebook.data import MISSING, compare_versions, file_version, version_of

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)
MADE_ANEW = """
import attrs, dataclasses, enum, numpy, pandas, polars, pydantic, typing
from agentcell.notebook.data import version_of

@dataclasses.dataclass
class Settings:
    names: set
    limits: list[typing.Annotated[int, lambda limit: limit > 0, {"a", "b", "c"}]] = ()

@attrs.frozen
class Point:
    x: int

class Row(pydantic.BaseModel):
    x: int = 1

def share(rows):
    return {name for name in rows if name in {"a", "b", "c"}}

colour = enum.Enum("Colour", "red green").red
tables = [library.DataFrame({"a": ["x", None]}) for library in (pandas, polars)]
for value in (Settings(set("abcdef")), Point(1), Row(), share, colour, *tables, numpy.random.default_rng(1)):
    print(version_of(value))
"""


@dataclass
class Settings:
    tables: dict


def likeness(old, new):
    return compare_versions(version_of(old), version_of(new))


@given(VALUES, VALUES)
def test_a_copy_is_the_same_and_an_unequal_value_is_not(one, other):
    assert likeness(one, pickle.loads(pickle.dumps(one))) == "same"
    assert one == other or likeness(one, other) == "changed"


def test_a_version_is_the_same_in_another_process():
    def versions(seed):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", MADE_ANEW], env=environment, text=True).split()

    assert set(map(compare_versions, versions("1"), versions("2"))) == {"same"}


def test_what_a_class_declares_counts():
    def checked(rule):
        return make_dataclass("Limit", [("x", Annotated[int, rule])], namespace={"__module__": __name__})(1)

    def frozen(**options):
        return attrs.make_class("Point", {"x": attrs.field(**options)}, frozen=True, unsafe_hash=True)(1)

    assert likeness(checked(lambda x: x > 0), checked(lambda x: x > 1)) == "changed"
    assert likeness(frozen(), frozen(hash=False)) == "changed"


KEYS = {
    "date": lambda n: date(2000, 1, 1) + timedelta(n),
    "time": lambda n: datetime(2000, 1, 1, tzinfo=UTC) + timedelta(microseconds=n),
    "timestamp": pd.Timestamp,
    "span": lambda n: timedelta(microseconds=n),
    "decimal": Decimal,
    "uuid": lambda n: UUID(int=n),
    "pair": lambda n: ("north", UUID(int=n)),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_each_key_counts_but_their_order_does_not(key):
    table = {key(n): n for n in range(20)}
    assert likeness(table, dict(reversed(table.items()))) == "same"
    assert likeness(table, {key(n + 1): n for n in range(20)}) == "changed"
    assert likeness(table, table | {key(0): 1, key(1): 0}) == "changed"
    assert likeness(set(table), {*list(table)[1:], key(20)}) == "changed"


@pytest.mark.parametrize(("kind", "container"), [("date", dict.fromkeys), ("uuid", set)])
def test_many_keys_take_about_the_time_of_a_pickle(kind, container):
    def seconds(action):
        start = time.thread_time()
        action(value)
        return time.thread_time() - start

    value = container(map(KEYS[kind], range(50_000)))
    assert min(seconds(version_of) for _ in range(3)) < 5 * seconds(pickle.dumps)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, lambda columns: np.array(columns["x"])])
def test_one_value_deep_inside_counts(table):
    def made(last):
        return [Settings({"sales": table({"x": [*range(5000), last]})})]

    assert (likeness(made(1), made(1)), likeness(made(1), made(2))) == ("same", "changed")


def test_what_lives_elsewhere_is_unknown_and_is_not_run():
    import dask.array  # Here, or every worker would spend seconds on them.
    import ibis

    def fail(_):
        pytest.fail("It was computed.")

    with duckdb.connect() as warehouse:
        lazy = [
            pl.LazyFrame({"x": [1]}).map_batches(fail),
            dask.array.ones(3).map_blocks(fail, meta=np.ones(0)),
            ibis.table({"x": "int"}, "sales"),
            warehouse,
            warehouse.sql("select error('computed')"),
            database := sqlite3.connect(":memory:"),
            map(fail, [1]),
        ]
        assert [likeness(value, value) for value in lazy] == ["unknown"] * len(lazy)
        assert likeness({"con": database, "limit": 1}, {"con": database, "limit": 2}) == "changed"
    database.close()


def test_a_file_goes_by_its_content(tmp_path):
    for folder in ("mine", "theirs"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "sales.csv").write_text("north,1")
    before = file_version(tmp_path / "mine")
    assert compare_versions(before, file_version(tmp_path / "theirs")) == "same"
    times = (file := tmp_path / "mine" / "sales.csv").stat()
    file.write_text("north,2")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert compare_versions(before, file_version(tmp_path / "mine")) == "changed"
    os.mkfifo(pipe := tmp_path / "pipe")
    assert compare_versions(file_version(pipe), file_version(pipe)) == "unknown"
    assert file_version(tmp_path / "none") == MISSING


def test_a_tool_counts_by_its_code_and_its_manifest():
    def version(body, options=""):
        namespace = {"__name__": "__main__"}
        exec(
            f"from agentcell import tool\n@tool({options})\ndef f(x: int):\n 'Do.'\n return {body}", namespace
        )
        return version_of(namespace["f"])

    assert version("x") == version("x")
    assert len({version("x"), version("x + 1"), version("x", "read_only=True")}) == 3
