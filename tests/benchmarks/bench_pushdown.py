"""Mentions and queries of a Parquet file of 100 million rows, beside each engine's own query."""

import logging
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(sys.prefix, "pyarrow")))  # For Ibis and Dask.

import dask
import dask.dataframe as dd
import duckdb
import ibis
import numpy as np
import pandas as pd
import polars as pl
import psutil
from distributed import Client, LocalCluster
from measure import Row, race, report, timed

from agentcell.notebook.data import Query, describe, run_query, source_of

ROUNDS = 3
TABLE = """
    SELECT range AS id, (hash(range) % 1000)::INT AS shop, hash(range + 1) % 1000003 / 100 AS price
    FROM range(100_000_000)"""
GROUPS = Query(
    filters=[{"column": "price", "operator": ">", "value": 10}],
    group_by=["shop"],
    aggregates=[{"function": "mean", "column": "price"}],
    sort=[{"column": "mean_price", "descending": True}],
)
TOP = Query(sort=[{"column": "price", "descending": True}], limit=5)


def engines(file):
    """Each one's table, and how its own user would ask the two queries. The second counts the rows too."""
    relation = duckdb.read_parquet(file)
    yield (
        "DuckDB",
        relation,
        lambda t: (
            t.filter("price > 10").aggregate("shop, avg(price) AS m").order("m DESC").limit(20).fetchall()
        ),
        lambda t: (t.order("price DESC").limit(5).fetchall(), len(t)),
    )
    yield (
        "polars",
        pl.scan_parquet(file),
        lambda t: (
            t.filter(pl.col("price") > 10)
            .group_by("shop")
            .agg(m=pl.mean("price"))
            .top_k(20, by="m")
            .collect()
        ),
        lambda t: (t.sort("price", descending=True).head(5).collect(), t.select(pl.len()).collect()),
    )
    yield (
        "Ibis",
        ibis.duckdb.connect().read_parquet(file),
        lambda t: (
            t.filter(t.price > 10)
            .group_by("shop")
            .agg(m=t.price.mean())
            .order_by(ibis.desc("m"))
            .execute(limit=20)
        ),
        lambda t: (t.order_by(t.price.desc()).execute(limit=5), t.count().execute()),
    )
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, silence_logs=logging.ERROR
        ) as cluster,
        Client(cluster),
    ):
        yield (
            "Dask",
            dd.read_parquet(file, blocksize="64MiB", split_row_groups="adaptive"),
            lambda t: t[t.price > 10].groupby("shop").price.mean().nlargest(20).compute(),
            lambda t: (t.nlargest(5, "price").compute(), len(t)),
        )


def mention(table):
    assert "'price'" in describe("sales", table)
    assert source_of(table).version() == "unknown"


def bytes_read():
    return psutil.Process().io_counters().read_chars


def compared(label, table, query, own):
    ours, theirs = race(ROUNDS, timed(lambda _: run_query(table, query)), timed(lambda _: own(table)))
    row = Row(label, ours, "ms", "its own query", theirs)
    return row.cells(f"{ours / theirs:.2f} times", "1.2 times and 50 ms", ours <= 1.2 * theirs + 50)


def rows(folder):
    duckdb.sql(TABLE).write_parquet(file := f"{folder}/sales.parquet")
    for name, table, groups, top in engines(file):
        before = bytes_read()
        yield Row(f"{name}: the first mention", timed(lambda _, table=table: mention(table))(0), "ms").limit(
            most=200
        )
        yield Row(
            "It reads", (bytes_read() - before) / 1e6, "MB", "the file", Path(file).stat().st_size / 1e6
        )
        yield compared("Filter and group", table, GROUPS, groups)
        yield compared("The top five", table, TOP, top)
    frame = pd.DataFrame(np.random.default_rng(0).random((20_000_000, 3)), columns=["id", "shop", "price"])
    ours, theirs = race(
        ROUNDS, timed(lambda _: run_query(frame, TOP)), timed(lambda _: frame.nlargest(5, "price"))
    )
    yield Row("pandas: the top five of 20 million rows", ours, "ms", "`nlargest`", theirs).ratio(most=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, dask.config.set({"temporary-directory": folder}):
        sys.exit(report(rows(folder)))
