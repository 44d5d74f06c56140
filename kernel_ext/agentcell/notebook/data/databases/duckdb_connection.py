"""The connections of DuckDB."""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from typing import Any, TypeVar

from agentcell._libraries import is_a
from agentcell.notebook.data.columns import has_labels
from agentcell.notebook.data.databases.catalogue import Catalogue, CatalogueTable
from agentcell.notebook.data.databases.database import CATALOGUE_SECONDS, Database, Rows, Statement
from agentcell.notebook.data.databases.duckdb_syntax import read_statement
from agentcell.notebook.data.databases.statements import literal, quoted, without_end
from agentcell.notebook.data.queries.pandas_types import typed
from agentcell.notebook.data.waiting import on_worker
from agentcell.toolsy import ToolError

T = TypeVar("T")

SERVERS = """
    SELECT string_agg(DISTINCT type, ', ') FROM system.main.duckdb_databases()
    WHERE lower(type) NOT IN ('duckdb', 'sqlite') OR path LIKE '%://%' OR path LIKE 'md:%'"""
"""The kinds of the attached databases that are elsewhere."""
_COLUMNS = """
    SELECT database_name, schema_name, table_name, column_name, data_type,
        table_oid IN (SELECT view_oid FROM duckdb_views()),
        database_name = 'temp' OR database_name = current_database() AND schema_name = current_schema(),
        database_name = current_database()
    FROM duckdb_columns() WHERE NOT internal ORDER BY 7 DESC, 1, 2, 3, column_index"""
_KEYS = """
    SELECT database_name, schema_name, table_name, constraint_text FROM duckdb_constraints()
    WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')"""
_BESIDE = (
    "The user's connection has {}, so this was read beside it: without their uncommitted changes, "
    "temporary tables, registered frames, variables and settings, in {}."
)
_ZONED = "TIMESTAMP WITH TIME ZONE"
_AS_TEXT = {_ZONED, "INTERVAL"}
"""As a `timedelta`, each month of an interval would have 30 days."""
_NUMBERS = {"integer", "floating", "decimal", "mixed-integer", "mixed-integer-float"}


def fetch_rows(relation: Any) -> list[tuple[Any, ...]]:
    """Compute a relation. A moment comes in the session's time zone, for which DuckDB 1 would need pytz."""
    types = list(map(str, relation.types))
    if not _AS_TEXT.intersection(types):
        return list(relation.fetchall())
    columns = (f"#{at}" + "::VARCHAR" * (kind in _AS_TEXT) for at, kind in enumerate(types, 1))
    return [
        tuple(_moment(x) if x and kind == _ZONED else x for kind, x in zip(types, row, strict=True))
        for row in relation.project(", ".join(columns)).fetchall()
    ]


def _moment(text: str) -> object:
    with suppress(ValueError):  # It may be infinite.
        return datetime.fromisoformat(text)
    return text


def _registrable(frame: Any) -> Any:
    """DuckDB would drop a pandas index, and round Python's numbers to the type of a sample of them."""
    if not is_a(frame, "pandas.DataFrame"):
        return frame
    fit, pandas = frame.copy(deep=False), sys.modules["pandas"]
    for at, dtype in enumerate(frame.dtypes):
        if dtype == "object" and pandas.api.types.infer_dtype(frame.iloc[:, at]) in _NUMBERS:
            fit.isetitem(at, typed(frame.iloc[:, at])[0])
    return fit.reset_index(allow_duplicates=True) if has_labels(frame.index) else fit


class DuckDB(Database):
    """A connection. Only it has its temporary tables, so it is used itself unless the user has work on it."""

    CLASSES = ("duckdb.DuckDBPyConnection",)

    def location(self) -> str:
        with self._reporting(), closing(self.value.cursor()) as cursor:
            return str(
                _all(cursor, "SELECT path FROM duckdb_databases() WHERE database_name = current_database()")
            )

    def server(self) -> str:
        with closing(self.value.cursor()) as cursor:
            return str(_all(cursor, SERVERS)[0][0] or "")

    def _catalogue(self, search: str) -> Catalogue:
        def read(connection: Any, note: str) -> Catalogue:
            listed = _all(
                connection, "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category = 'reserved'"
            )
            keywords, keys = frozenset(word for (word,) in listed), defaultdict(list)
            for *path, text in _all(connection, _KEYS):
                keys[*path].append(text)
            tables: dict[tuple[str, ...], CatalogueTable] = {}
            for *path, column, kind, is_view, is_current, is_own in _all(connection, _COLUMNS):
                if (*path,) not in tables:
                    name = ".".join(
                        quoted(each, keywords) for each in path[is_current + (is_current or is_own) :]
                    )
                    tables[*path] = CatalogueTable(name, ".".join(path[:2]), is_view, keys=keys[*path])
                tables[*path].columns.append(f"{quoted(column, keywords)} {kind}")
            frames = "The kernel's frames can be named as tables too."
            return Catalogue(
                f"DuckDB {sys.modules['duckdb'].__version__}", [*tables.values()], note or frames
            )

        return self._read(read, {}, CATALOGUE_SECONDS)

    def _check(self, sql: str, frames: Mapping[str, Any]) -> Statement:
        sql = without_end(sql, "duckdb") if ";" in sql else sql

        def check(connection: Any, _note: str) -> Statement:
            ((tree,),) = _all(connection, f"SELECT system.main.json_serialize_sql({literal(sql)})")
            reach, named, hidden = read_statement(
                json.loads(tree), lambda query: _all(connection, query), frames
            )
            note = " ".join(
                f"{x} is the database's table, not the kernel's frame of that name." for x in hidden
            )
            return Statement(
                sql, _all(connection, SERVERS)[0][0] or "", reach, {x: frames[x] for x in named}, note
            )

        return self._read(check, {}, CATALOGUE_SECONDS)

    def _run(self, statement: Statement, limit: int) -> Rows:
        def run(connection: Any, note: str) -> Rows:
            relation = connection.sql(statement.sql)
            singles = [at for at, kind in enumerate(relation.types) if str(kind) == "FLOAT"]
            return Rows(relation.columns, fetch_rows(relation.limit(limit)), singles, note)

        return self._read(run, statement.frames or {}, float("inf"))

    def _read(self, work: Callable[[Any, str], T], frames: Mapping[str, Any], seconds: float) -> T:
        """Do some work in a read-only transaction. It gets the connection, and what to say of that."""
        taken: list[Any] = []

        def read() -> T:
            with self._idle_connection() as (connection, note), ExitStack() as undo:
                taken.append(connection)  # Until here, an interrupt would hit a query of the user's.
                for name, frame in frames.items():
                    connection.register(name, _registrable(frame))
                    undo.callback(connection.unregister, name)
                undo.callback(_roll_back, connection)
                connection.sql("BEGIN TRANSACTION READ ONLY")
                try:
                    return work(connection, note)
                except sys.modules["duckdb"].CatalogException as error:
                    raise ToolError(f"{error}\n{note}".strip()) from None

        return on_worker(read, lambda: taken[0].interrupt(), seconds)

    @contextmanager
    def _idle_connection(self) -> Iterator[tuple[Any, str]]:
        """Any error would abort the user's transaction, and DuckDB has no savepoints."""
        has, path, zone = "a failed transaction or an unread result", "", ""
        with suppress(sys.modules["duckdb"].Error):
            state = "SELECT txid_current(), current_setting('search_path'), current_setting('TimeZone')"
            (first, path, zone), (second, *_) = (_all(self.value, state)[0] for _ in range(2))
            has = "an open transaction" if first == second else ""
        if not has:
            yield self.value, ""
            return
        with closing(self.value.cursor()) as cursor:
            for name, value in [("search_path", path), ("TimeZone", zone)]:
                if value:
                    cursor.sql(f"SET SESSION {name} = {literal(value)}")
            yield cursor, _BESIDE.format(has, path or "the default schema")


def _all(connection: Any, sql: str) -> list[Any]:
    """Not by `execute`, which would drop the result that the user's own last call has left."""
    return list(connection.sql(sql).fetchall())


def _roll_back(connection: Any) -> None:
    duckdb = sys.modules["duckdb"]
    while True:  # An interrupt that was meant for the query may hit this instead.
        with suppress(duckdb.InterruptException):
            with suppress(duckdb.TransactionException):  # It has ended already.
                connection.sql("ROLLBACK")
            return
