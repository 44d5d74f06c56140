"""The connections of `sqlite3`."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from typing import Any

from agentcell.notebook.data.databases.catalogue import Catalogue, CatalogueTable
from agentcell.notebook.data.databases.database import Database, Rows, Statement
from agentcell.notebook.data.databases.statements import (
    called_names,
    literal,
    not_a_query,
    one_select,
    quoted,
)

_INSTRUCTIONS = 100_000
_HARMLESS = {"floor", "regexp", "match", "bm25", "highlight", "snippet"}
"""Functions that SQLAlchemy or an extension of SQLite adds."""
_BEYOND = {"load_extension", "fts3_tokenizer"}
_OPTIMIZE = "pragma_optimize"
"""The one table whose reading writes."""
_RESERVED = """
    add all alter and as between case check collate commit constraint create default delete distinct drop else
    escape except exists foreign from group having in index insert intersect into is join limit not null on or
    order primary references select set table then to transaction union unique update using values when where
"""
_KEYWORDS = frozenset(_RESERVED.split())


@contextmanager
def interruptible(connection: Any) -> Iterator[None]:
    """Let an interrupt end a statement: Python's signal handlers run only when SQLite calls back.

    The connection's own `interrupt` would also end the cursors that the user is reading.
    """
    connection.set_progress_handler(lambda: None, _INSTRUCTIONS)
    try:
        yield
    finally:
        connection.set_progress_handler(None, 0)


class SQLite(Database):
    """A connection, which only its own thread may use. Reading neither begins a transaction nor ends one."""

    CLASSES = ("sqlite3.Connection",)

    def location(self) -> str:
        with self._reporting():
            return str([file for _, name, file in self._all("PRAGMA database_list") if name == "main"])

    def _catalogue(self, search: str) -> Catalogue:
        tables = list[CatalogueTable]()
        for _, schema, _ in self._all("PRAGMA database_list"):
            owner = quoted(schema, _KEYWORDS)
            listed = (
                f"SELECT name, type FROM {owner}.sqlite_master WHERE type IN ('table', 'view') ORDER BY 1"
            )
            tables += (
                self._table(owner, *row) for row in self._all(listed) if not row[0].startswith("sqlite_")
            )
        return Catalogue(f"SQLite {sqlite3.sqlite_version}", tables)

    def _table(self, schema: str, name: str, kind: str) -> CatalogueTable:
        own = quoted(name, _KEYWORDS)
        table = CatalogueTable(
            own if schema in ("main", "temp") else f"{schema}.{own}", schema, kind == "view"
        )
        with suppress(sqlite3.OperationalError):  # As for a view of a table that is gone.
            columns = [
                row for row in self._all(f"PRAGMA {schema}.table_xinfo({literal(name)})") if row[6] != 1
            ]
            table.columns = [f"{quoted(row[1], _KEYWORDS)} {row[2]}".rstrip() for row in columns]
            if key := [row[1] for row in sorted(columns, key=lambda row: row[5]) if row[5]]:
                table.keys.append(f"PRIMARY KEY ({', '.join(key)})")
            for _, group in groupby(
                self._all(f"PRAGMA {schema}.foreign_key_list({literal(name)})"), lambda row: row[0]
            ):
                _, _, targets, ours, theirs, *_ = zip(*group, strict=True)
                target = targets[0] + (f"({', '.join(theirs)})" if all(theirs) else "")
                table.keys.append(f"FOREIGN KEY ({', '.join(ours)}) REFERENCES {target}")
        return table

    def _check(self, sql: str, frames: Mapping[str, Any]) -> Statement:
        sql = one_select(sql, "sqlite")
        self._all(f"EXPLAIN {sql}")  # Any mistake in it is reported from here.
        try:  # The engine's grammar has only a SELECT in this place.
            self._all(f"EXPLAIN SELECT EXISTS ({sql}\n)")
        except sqlite3.OperationalError:
            raise not_a_query() from None
        added = {row[0].lower() for row in self._all("PRAGMA function_list") if not row[1]} - _HARMLESS
        reach = called_names(sql, "sqlite") & (added | _BEYOND)
        reach |= {_OPTIMIZE} if _OPTIMIZE in sql.lower() else set()
        return Statement(sql, reach=[f"the function {name}" for name in sorted(reach)])

    def _run(self, statement: Statement, limit: int) -> Rows:
        with interruptible(self.value), self._cursor() as cursor:
            cursor.execute(statement.sql)
            return Rows([column[0] for column in cursor.description], cursor.fetchmany(limit))

    def _all(self, sql: str) -> list[tuple[Any, ...]]:
        with self._cursor() as cursor:  # The user's `text_factory` may be `bytes`.
            return [tuple(x.decode() if type(x) is bytes else x for x in row) for row in cursor.execute(sql)]

    def _cursor(self) -> closing[sqlite3.Cursor]:
        """A cursor with plain rows. One that stayed open would keep the file locked."""
        return closing(sqlite3.Cursor(self.value))
