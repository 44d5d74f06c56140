"""The connections of psycopg and psycopg2."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from agentcell._libraries import is_a
from agentcell.notebook.data.databases.catalogue import Catalogue, CatalogueTable
from agentcell.notebook.data.databases.database import CATALOGUE_SECONDS, Database, Rows, Statement
from agentcell.notebook.data.databases.statements import check_reads_only, for_server
from agentcell.notebook.data.waiting import on_worker
from agentcell.toolsy import ToolError

T = TypeVar("T")

_IDLE, _IN_TRANSACTION, _FAILED = 0, 2, 3
_TABLES = """
    SELECT c.oid::regclass::text, n.nspname::text, c.relkind IN ('v', 'm'),
        ARRAY(SELECT quote_ident(attname) || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = c.oid AND contype IN ('p', 'f') ORDER BY contype DESC, conname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT c.relispartition
        AND n.nspname NOT IN ('pg_catalog', 'information_schema') AND NOT pg_is_other_temp_schema(n.oid)
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY pg_table_is_visible(c.oid) DESC, n.nspname, c.relname"""


class PostgreSQL(Database):
    """A connection. Within the user's transaction a statement runs under a savepoint, and sees their work."""

    CLASSES = ("psycopg.Connection", "psycopg2.extensions.connection")

    def location(self) -> str:
        return ""

    def passwords(self) -> Collection[str | None]:
        return () if self.value.closed else [self.value.info.password]

    def _catalogue(self, search: str) -> Catalogue:
        def read(cursor: Any) -> Catalogue:
            cursor.execute(_TABLES)
            tables = [CatalogueTable(*row) for row in cursor.fetchall()]
            return Catalogue(f"PostgreSQL {self.value.info.server_version // 10000}", tables)

        return self._read(read, CATALOGUE_SECONDS)

    def _check(self, sql: str, frames: Mapping[str, Any]) -> Statement:
        check_reads_only(sql := for_server(sql, "postgres"), "postgres", is_enforced=True)
        return Statement(sql, "PostgreSQL")

    def _run(self, statement: Statement, limit: int) -> Rows:
        def run(cursor: Any) -> Rows:
            cursor.execute(f"SELECT * FROM ({statement.sql}\n) AS result LIMIT {limit}")
            return Rows([column[0] for column in cursor.description or ()], cursor.fetchall())

        return self._read(run, float("inf"))

    def _read(self, work: Callable[[Any], T], seconds: float) -> T:
        def read() -> T:
            with self._cursor() as cursor, self._read_only(cursor):
                return work(cursor)

        return on_worker(read, self.value.cancel, seconds)

    def _cursor(self) -> Any:
        """A cursor with plain rows, whatever the user has chosen for theirs."""
        if is_a(self.value, "psycopg.Connection"):
            return sys.modules["psycopg"].Cursor(
                self.value, row_factory=sys.modules["psycopg.rows"].tuple_row
            )
        return self.value.cursor(cursor_factory=sys.modules["psycopg2.extensions"].cursor)

    @contextmanager
    def _read_only(self, cursor: Any) -> Iterator[None]:
        connection, status = self.value, self.value.info.transaction_status
        if status == _FAILED:
            raise ToolError("The user's transaction on this connection has failed. Ask them to roll it back.")
        if status not in (_IDLE, _IN_TRANSACTION):
            raise ToolError("The connection is closed, or busy with another statement. Tell the user.")
        if status == _IN_TRANSACTION:
            begin, end = "SAVEPOINT agentcell", "ROLLBACK TO agentcell; RELEASE agentcell"
        else:  # Unless it commits by itself, the driver begins a transaction, and has to end it too.
            begin, end = ("BEGIN", "ROLLBACK") if connection.autocommit else ("SELECT 1", "")
        try:
            cursor.execute(f"{begin}; SET LOCAL transaction_read_only = on")
            yield
        finally:
            if not connection.closed:
                cursor.execute(end) if end else connection.rollback()
