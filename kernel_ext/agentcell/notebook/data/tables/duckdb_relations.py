"""The relations of DuckDB."""

import sys
from contextlib import suppress
from typing import Any

import narwhals as nw

from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.databases.duckdb_connection import SERVERS, DuckDB, fetch_rows
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.data.tables.table import Values
from agentcell.notebook.data.waiting import on_worker


class DuckDBRelation(LazyTable):
    """A relation. It runs on the connection that made it."""

    CLASSES = ("duckdb.DuckDBPyRelation",)
    INEXACT = ("median",)

    def server(self) -> str:
        # A subquery is the one way from a relation to its connection.
        ((_, servers),) = self._rows(self.value.limit(0).aggregate(f"count(*), ({SERVERS})"))
        return str(servers or "")

    def with_count(self, plan: Plan, key: str) -> Plan:
        """With the window that narwhals writes, the query takes twice as long."""
        counted: Plan = nw.from_native(plan.to_native().project(f"*, count(*) OVER () AS {key}"))
        return counted

    def _columns(self) -> list[Column]:
        return [Column(*pair) for pair in zip(self.value.columns, self.value.types, strict=True)]

    def _select(self, positions: dict[str, int]) -> Any:
        return self.value.project(", ".join(f"#{at + 1} AS {key}" for key, at in positions.items()))

    def _fetch(self, plan: Plan) -> Values:
        relation = plan.to_native()
        rows = self._rows(relation)  # Not by way of pyarrow, which need not be installed.
        return {key: [row[at] for row in rows] for at, key in enumerate(relation.columns)}

    def _rows(self, relation: Any) -> list[tuple[Any, ...]]:
        return on_worker(lambda: fetch_rows(relation), self._interrupt)

    def _interrupt(self) -> None:
        """A signal alone leaves the query running. DuckDB 1 does not say whose a relation is."""
        own, variables = getattr(self.value, "_con", None), vars(sys.modules["__main__"]).copy().values()
        for connection in [own] if own else [sys.modules["duckdb"], *filter(DuckDB.holds, variables)]:
            with suppress(sys.modules["duckdb"].Error):  # It may be closed.
                connection.interrupt()
