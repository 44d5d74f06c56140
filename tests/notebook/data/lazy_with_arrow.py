"""Ibis and Dask, which need pyarrow. `make test` adds that for a run of its own."""

import _thread
import signal
import sqlite3
import threading
from contextlib import closing

import dask
import dask.dataframe as dd
import ibis
import numpy as np
import pandas as pd
import psycopg
import pytest
from distributed import Client, LocalCluster

from agentcell.notebook.data import Query, describe, run_query, source_of
from agentcell.notebook.kernel.main_thread import interruptible
from agentcell.toolsy import ToolError
from postgres import PASSWORD

random = np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "id": range(4000),
        "shop": random.choice(["Main", "mall", "50%_off", None], 4000),
        "units": random.integers(0, 50, 4000),
        "price": np.where(random.random(4000) < 0.1, np.nan, random.integers(1, 400, 4000) / 4),
    }
)
FIGURES = [
    {"function": each, "column": "price"} for each in ("count", "n_unique", "sum", "mean", "min", "max")
]
QUERIES = [
    {"sort": [{"column": "price", "descending": True}], "limit": 7},
    {"sort": [{"column": "units"}], "filters": [{"column": "price", "operator": "is_null"}]},
    {
        "group_by": ["shop"],
        "aggregates": [*FIGURES, {"function": "sum", "column": "units"}],
        "sort": [{"column": "count_price"}],
    },
    {"group_by": ["id"], "sort": [{"column": "id", "descending": True}], "limit": 2},
    {"aggregates": FIGURES, "filters": [{"column": "units", "operator": ">", "value": 99}]},
    *(
        {
            "aggregates": [{"function": "count"}],
            "filters": [{"column": "shop", "operator": operator, "value": value}],
        }
        for operator, value in [
            ("starts_with", "m"),
            ("ends_with", "%_off"),
            ("ends_with", "L"),
            ("contains", "_"),
            ("not_in", ["mall"]),
        ]
    ),
]


def assert_answers_as_pandas_does(table, queries=QUERIES, without=""):
    for query in (Query(**each) for each in queries):
        query.aggregates = [each for each in query.aggregates if each.function != without]
        assert run_query(table, query).replace(" 0.0 ", " 0 ") == run_query(SALES, query).replace(
            " 0.0 ", " 0 "
        ), query


def test_dask_computes_on_its_cluster_and_sends_back_only_the_result(tmp_path):
    def load(number):
        (tmp_path / str(number)).touch()
        return SALES[number * 1000 :][:1000]

    frame = dd.from_map(load, range(4), meta=SALES[:0])
    assert "4 partitions\nColumns:\n- 'id': int64" in describe("sales", frame)
    assert not list(tmp_path.iterdir())
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1") as cluster,
        Client(cluster) as client,
    ):
        sizes, gather = [], client.gather

        def note(*arguments, **options):
            results = gather(*arguments, **options)
            sizes.extend(map(len, dask.core.flatten([results])))
            return results

        client.gather = note
        assert_answers_as_pandas_does(frame, QUERIES[:5])
        assert 0 < max(sizes) <= 100
        assert not any(client.run(lambda: "agentcell" in __import__("sys").modules).values())


def test_a_dask_index_and_categories_count_as_in_pandas():
    table = SALES[:50].astype({"shop": pd.CategoricalDtype(["mall", "Main", "50%_off"])}).set_index("id")
    frame, query = (
        dd.from_pandas(table, 3),
        Query(sort=[{"column": "shop"}, {"column": "id", "descending": True}]),
    )
    assert run_query(frame, query) == run_query(table, query)
    assert run_query(frame.units, Query(limit=2)) == run_query(table.units, Query(limit=2))
    median = {"aggregates": [{"function": "median", "column": "price"}]}
    grouped = Query(group_by=["shop"], **median)
    assert run_query(frame, grouped) == run_query(table, grouped)
    figures = {"units": ["sum", "count"], "shop": ["count"]}
    for group in (lambda x: x.groupby("shop").agg(figures), lambda x: x.groupby("units").units.count()):
        first = Query(sort=[{"column": source_of(group(table)).names[0]}])
        assert run_query(group(frame), first) == run_query(group(table), first)
    ranks = frame.astype({"shop": pd.CategoricalDtype(["mall", "Main"], ordered=True), "units": "category"})
    for words, asked in {
        "only estimates": median,
        "deviation": {"group_by": ["id"], "aggregates": [{"function": "std", "column": "price"}]},
        "order of categories": {"aggregates": [{"function": "max", "column": "shop"}]},
        "does not know yet": {"group_by": ["units"]},
    }.items():
        with pytest.raises(ToolError, match=words):
            run_query(ranks, Query(**asked))
    with pytest.raises(ToolError, match="too large to be exact"):
        run_query(
            dd.from_pandas(pd.Series([2**62] * 2), 2),
            Query(aggregates=[{"function": "sum", "column": "value"}]),
        )


@pytest.mark.filterwarnings("ignore:fetch_arrow_table")
def test_ibis_on_duckdb(tmp_path):
    SALES.to_parquet(tmp_path / "sales.parquet")
    backend = ibis.duckdb.connect()
    table = backend.read_parquet(tmp_path / "sales.parquet", table_name="sales")
    assert_answers_as_pandas_does(table)
    assert not source_of(table).server()
    assert "- sales (view): id BIGINT" in describe("backend", backend)
    backend.disconnect()


def test_ibis_on_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        SALES.to_sql("sales", connection, index=False)
        table = ibis.sqlite.from_connection(connection).table("sales")
        assert_answers_as_pandas_does(table)
        endless = table.cross_join(table.view()).cross_join(table.view().select(z="id"))
        threading.Timer(0.5, _thread.interrupt_main, [signal.SIGINT]).start()
        with interruptible(), pytest.raises(ToolError, match="interrupted"):
            run_query(endless, Query(aggregates=[{"function": "count"}]))
        for stray in ("n/a", 2.5):
            connection.execute("UPDATE sales SET units = ? WHERE id = 7", [stray])
            with pytest.raises(ToolError, match="mixed"):
                run_query(table, Query(filters=[{"column": "units", "operator": ">", "value": 100}]))
        connection.execute("CREATE TABLE visits (at TIMESTAMP)")
        with pytest.raises(ToolError, match="as text in any format"):
            run_query(ibis.get_backend(table).table("visits"), Query(sort=[{"column": "at"}]))


def test_ibis_on_a_server(postgres):
    with psycopg.connect(postgres.whole_database(), autocommit=True) as connection:
        connection.execute("CREATE TABLE sales (id bigint, shop text, units bigint, price float8)")
        with connection.cursor().copy("COPY sales FROM STDIN") as copy:
            for id, shop, units, price in SALES.itertuples(index=False):
                copy.write_row([id, shop if isinstance(shop, str) else None, units, price])
        table = (backend := ibis.postgres.from_connection(connection)).table("sales")
        assert source_of(table).server() == "postgres"
        assert_answers_as_pandas_does(table, without="n_unique")
        with pytest.raises(ToolError, match="cannot cast"):  # A limit that the manual states.
            run_query(table, Query(aggregates=FIGURES))
        assert PASSWORD not in describe("table", table) + describe("backend", backend)
