"""The relations of DuckDB."""

from typing import Any

from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.databases.duckdb_connection import SERVERS, fetch_rows
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.data.tables.table import Values


class DuckDBRelation(LazyTable):
    """A relation. It runs on the connection that made it."""

    CLASSES = ("duckdb.DuckDBPyRelation",)
    INEXACT = ("median",)

    def server(self) -> str:
        # A subquery is the one way from a relation to its connection.
        ((_, servers),) = self.value.limit(0).aggregate(f"count(*), ({SERVERS})").fetchall()
        return str(servers or "")

    def _columns(self) -> list[Column]:
        return [Column(*pair) for pair in zip(self.value.columns, self.value.types, strict=True)]

    def _select(self, positions: dict[str, int]) -> Any:
        return self.value.project(", ".join(f"#{at + 1} AS {key}" for key, at in positions.items()))

    def _fetch(self, plan: Plan) -> Values:
        relation = plan.to_native()
        rows = fetch_rows(relation)  # Not by way of pyarrow, which need not be installed.
        return {key: [row[at] for row in rows] for at, key in enumerate(relation.columns)}
