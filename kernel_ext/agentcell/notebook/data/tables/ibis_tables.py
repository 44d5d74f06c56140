"""The tables and columns of Ibis."""

import sys
from collections.abc import Collection
from contextlib import nullcontext
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.databases.duckdb_connection import DuckDB
from agentcell.notebook.data.databases.sqlite_connection import interruptible
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.queries.names import ELSEWHERE, refusal
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.data.tables.table import Values

_EMBEDDED = ("datafusion", "polars", "sqlite")
_WITH_NAN = {"bigquery", "clickhouse", "databricks", "datafusion", "duckdb", "polars", "postgres", "pyspark"}
_WITH_NAN |= {"snowflake", "trino"}


class IbisTable(LazyTable):
    """An expression, which its backend computes."""

    CLASSES = ("ibis.expr.types.Table", "ibis.expr.types.Column")
    INEXACT = ("median",)  # A sum that does not fit raises.

    @property
    def has_nan(self) -> bool:
        return self._backend.name in _WITH_NAN

    @property
    def _backend(self) -> Any:
        return sys.modules["ibis"].get_backend(self.value)

    def server(self) -> str:
        backend = self._backend
        if backend.name == "duckdb":
            return DuckDB(backend.con).server()
        return "" if backend.name in _EMBEDDED else str(backend.name)

    def plan(self, computed: Collection[str], shown: Collection[str], *, numbered: bool) -> Plan:
        plan = super().plan(computed, shown, numbered=numbered)
        table = plan.to_native()
        # SQLite keeps an "n/a" in a column of numbers, and takes it for larger than any of them.
        for key in sorted(computed) if self._backend.name == "sqlite" else ():
            texts = table.filter(table[key].typeof() == "text").select(key).limit(1).count()
            with interruptible(self._backend.con):
                if table[key].type().is_numeric() and texts.execute():
                    raise refusal(
                        f"{self.name_of(key)} is mixed: it holds text among its numbers. {ELSEWHERE}"
                    )
        return plan

    def _columns(self) -> list[Column]:
        return [Column(*pair) for pair in self.value.as_table().schema().items()]

    def _select(self, positions: dict[str, int]) -> Any:
        table = self.value.as_table()
        return table.select(**{key: table[table.columns[at]] for key, at in positions.items()})

    def _fetch(self, plan: Plan) -> Values:
        connection = getattr(self._backend, "con", None)
        with interruptible(connection) if is_a(connection, "sqlite3.Connection") else nullcontext():
            return dict(plan.to_native().to_pyarrow().to_pydict())
