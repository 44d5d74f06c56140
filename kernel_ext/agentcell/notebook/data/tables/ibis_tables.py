"""The tables and columns of Ibis."""

import sys
from collections.abc import Collection
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

from agentcell.notebook.data.columns import Column
from agentcell.notebook.data.databases.duckdb_connection import DuckDB
from agentcell.notebook.data.databases.sqlite_connection import SQLite, interruptible
from agentcell.notebook.data.queries.engine import Plan
from agentcell.notebook.data.queries.names import refusal
from agentcell.notebook.data.tables.lazy_table import LazyTable
from agentcell.notebook.data.tables.table import Values
from agentcell.notebook.data.waiting import on_worker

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

    def literal(self, value: object) -> object:
        """Ibis writes a local time without its offset, so that one hour of each autumn is ambiguous."""
        return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value

    def plan(self, computed: Collection[str], shown: Collection[str], *, numbered: bool) -> Plan:
        plan = super().plan(computed, shown, numbered=numbered)
        if self._backend.name == "sqlite":
            self._check_storage(plan.to_native(), computed)
        return plan

    def _check_storage(self, table: Any, computed: Collection[str]) -> None:
        """SQLite keeps any value in any column. It takes an "n/a" for larger than all numbers."""
        for key, dtype in table.schema().items():
            if dtype.is_temporal() and key in computed:
                raise refusal(f"SQLite keeps {self.name_of(key)} as text in any format. Use query_sql.")
            strays = ["text", "real"] if dtype.is_integer() else ["text"]
            found = table.filter(table[key].typeof().isin(strays)).select(key).limit(1).count()
            if dtype.is_numeric() and self._compute(found).as_py():
                raise refusal(f"{self.name_of(key)} is mixed: not all of it is {dtype}. Use query_sql.")

    def _columns(self) -> list[Column]:
        return [Column(*pair) for pair in self.value.as_table().schema().items()]

    def _select(self, positions: dict[str, int]) -> Any:
        table = self.value.as_table()
        return table.select(**{key: table[table.columns[at]] for key, at in positions.items()})

    def _fetch(self, plan: Plan) -> Values:
        return dict(self._compute(plan.to_native()).to_pydict())

    def _compute(self, expression: Any) -> Any:
        """Run an expression so that an interrupt ends it in an embedded database too."""
        connection = getattr(self._backend, "con", None)
        if DuckDB.holds(connection):
            return on_worker(expression.to_pyarrow, self._backend.con.interrupt)
        with interruptible(connection) if SQLite.holds(connection) else nullcontext():
            return expression.to_pyarrow()
