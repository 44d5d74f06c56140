"""The kinds of connection, and those that lead to another: SQLAlchemy's and Ibis's."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

from agentcell._libraries import is_a
from agentcell.notebook.data.databases.catalogue import Catalogue
from agentcell.notebook.data.databases.database import CATALOGUE_SECONDS, Database, Rows, Statement
from agentcell.notebook.data.databases.duckdb_connection import DuckDB
from agentcell.notebook.data.databases.other_engines import OtherEngine
from agentcell.notebook.data.databases.postgres_connection import PostgreSQL
from agentcell.notebook.data.databases.sqlite_connection import SQLite
from agentcell.notebook.data.waiting import on_worker
from agentcell.toolsy import ToolError

_NATIVE = (DuckDB, SQLite, PostgreSQL)
_EMBEDDED_DRIVERS = ("pysqlite", "duckdb_engine", "duckdb_sqlalchemy")
_SERVER_DRIVERS = ("psycopg", "psycopg2")


class _Wrapper(Database):
    """An object that has a driver's connection, on which the work is done."""

    def location(self) -> str:
        with self._reporting(), self._inner() as database:
            return database.location()

    def _catalogue(self, search: str) -> Catalogue:
        with self._inner() as database:
            return database._catalogue(search)

    def _check(self, sql: str, frames: Mapping[str, Any]) -> Statement:
        with self._inner() as database:
            return database._check(sql, frames)

    def _run(self, statement: Statement, limit: int) -> Rows:
        with self._inner() as database:
            return database._run(statement, limit)

    @abstractmethod
    def _inner(self) -> AbstractContextManager[Database]: ...


class SQLAlchemy(_Wrapper):
    """An engine, a connection or a session."""

    CLASSES = ("sqlalchemy.engine.Engine", "sqlalchemy.engine.Connection", "sqlalchemy.orm.Session")

    @property
    def _engine(self) -> Any:
        return (self.value.get_bind() if is_a(self.value, "sqlalchemy.orm.Session") else self.value).engine

    def location(self) -> str:
        return super().location() if self._engine.driver in _EMBEDDED_DRIVERS else ""

    def passwords(self) -> Collection[str | None]:
        if is_a(self.value, "sqlalchemy.orm.Session") and self.value.bind is None:
            return ()
        url = self._engine.url
        return [url.password, *(value for value in url.query.values() if isinstance(value, str))]

    def _check(self, sql: str, frames: Mapping[str, Any]) -> Statement:
        if self._engine.driver in _SERVER_DRIVERS:  # Connecting may already wake a warehouse.
            return PostgreSQL(None)._check(sql, frames)
        return super()._check(sql, frames)

    @contextmanager
    def _inner(self) -> Iterator[Database]:
        value, engine = self.value, self._engine
        if engine.driver not in (*_EMBEDDED_DRIVERS, *_SERVER_DRIVERS):
            yield OtherEngine(engine)
        elif is_a(value, "sqlalchemy.engine.Connection"):
            yield _native(value.connection.driver_connection)
        elif is_a(value, "sqlalchemy.orm.Session") and value.in_transaction():
            yield _native(value.connection().connection.driver_connection)
        elif is_a(engine.pool, "sqlalchemy.pool.StaticPool"):
            # Its one connection is the user's too, and giving that back would roll their transaction back.
            yield _native(engine.pool.connection.driver_connection)
        else:
            is_embedded = engine.driver in _EMBEDDED_DRIVERS
            connect = engine.raw_connection
            with closing(connect() if is_embedded else on_worker(connect, bool, CATALOGUE_SECONDS)) as pooled:
                yield _native(pooled.driver_connection)


class IbisBackend(_Wrapper):
    """What `ibis.connect` gives."""

    CLASSES = ("ibis.backends.BaseBackend",)

    def passwords(self) -> Collection[str | None]:
        connection = vars(self.value).get("con")
        return PostgreSQL(connection).passwords() if PostgreSQL.holds(connection) else ()

    def _inner(self) -> AbstractContextManager[Database]:
        return nullcontext(_native(vars(self.value).get("con")))


def _native(connection: Any) -> Database:
    # DuckDB's dialects for SQLAlchemy keep the real connection in an attribute of their own.
    for each in (connection, *getattr(connection, "__dict__", {}).values()):
        for kind in _NATIVE:
            if kind.holds(each):
                return kind(each)
    raise ToolError("This kind of connection is not known. Use query_table on its tables, or run_python.")


DATABASES: tuple[type[Database], ...] = (*_NATIVE, SQLAlchemy, IbisBackend)
