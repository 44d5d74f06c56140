import sqlite3
from contextlib import ExitStack, closing
from dataclasses import dataclass

import duckdb
import psycopg
import psycopg2
import psycopg2.extras
import pytest
import sqlalchemy
import sqlalchemy.orm

from agentcell.notebook.data import source_of
from support import slow_cases

SHOP = [
    "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT)",
    """CREATE TABLE orders (
        id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers(id), "Net Price" FLOAT8)""",
    'CREATE VIEW large_orders AS SELECT id FROM orders WHERE "Net Price" > 5',
    "INSERT INTO customers VALUES (1, 'Zoë'), (2, 'O''Neil; 50%'), (3, NULL)",
    "INSERT INTO orders VALUES (1, 1, 2.5), (2, 1, 10), (3, 2, 7.25)",
]


@dataclass
class Connected:
    """A user's variable, and the calls that they would make on it."""

    value: object
    engine: str
    execute: object
    begin: object
    rollback: object

    def ask(self, sql, **frames):
        database = source_of(self.value)
        return database.run(database.check(sql, frames)).splitlines()


def _rows(cursor):
    return [tuple(row.values() if isinstance(row, dict) else row) for row in cursor.fetchall()]


def _bare(connection, engine, *, begins=True):
    def execute(sql):
        cursor = connection if engine == "duckdb" else connection.cursor()
        cursor.execute(sql)
        return _rows(cursor) if cursor.description else None

    for statement in SHOP:
        execute(statement)
    connection.commit()
    return Connected(
        connection,
        engine,
        execute,
        lambda: begins and execute("BEGIN"),
        lambda: execute("ROLLBACK") if begins else connection.rollback(),
    )


def _through_sqlalchemy(stack, url, give, **options):
    engine = sqlalchemy.create_engine(url, **options)
    stack.callback(engine.dispose)
    own = stack.enter_context(sqlalchemy.orm.Session(engine) if give == "session" else engine.connect())

    def execute(sql):
        result = own.execute(sqlalchemy.text(sql))
        return _rows(result) if result.returns_rows else None

    for statement in SHOP:
        execute(statement)
    own.commit()
    return Connected(engine if give == "engine" else own, engine.name, execute, lambda: None, own.rollback)


KINDS = {
    "duckdb": lambda stack, _: _bare(stack.enter_context(duckdb.connect()), "duckdb"),
    "sqlite": lambda stack, _: _bare(stack.enter_context(closing(_sqlite())), "sqlite"),
    "psycopg": lambda stack, url: _bare(
        stack.enter_context(closing(psycopg.connect(url(), row_factory=psycopg.rows.dict_row))),
        "postgresql",
        begins=False,
    ),
    "psycopg, autocommit": lambda stack, url: _bare(
        stack.enter_context(closing(psycopg.connect(url(), autocommit=True))), "postgresql"
    ),
    "psycopg2": lambda stack, url: _bare(
        stack.enter_context(closing(psycopg2.connect(url(), cursor_factory=psycopg2.extras.RealDictCursor))),
        "postgresql",
        begins=False,
    ),
    "duckdb engine": lambda stack, _: _through_sqlalchemy(stack, "duckdb:///shop.duckdb", "engine"),
    "sqlite engine": lambda stack, _: _through_sqlalchemy(stack, "sqlite://", "engine"),
    "sqlite engine, one connection": lambda stack, _: _through_sqlalchemy(
        stack, "sqlite://", "engine", poolclass=sqlalchemy.StaticPool
    ),
    "sqlite session": lambda stack, _: _through_sqlalchemy(stack, "sqlite:///shop.db", "session"),
    "psycopg engine": lambda stack, url: _through_sqlalchemy(stack, url("+psycopg"), "engine"),
    "psycopg2 connection": lambda stack, url: _through_sqlalchemy(stack, url("+psycopg2"), "connection"),
    "pg8000 engine": lambda stack, url: _pg8000(stack, url()),
}


def _sqlite():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection


def _pg8000(stack, url):
    """A driver that agentcell has no module for."""
    parts = sqlalchemy.make_url(url)
    socket = f"{parts.query['host']}/.s.PGSQL.5432"
    url = parts.set(drivername="postgresql+pg8000", query={"unix_sock": socket})
    return _through_sqlalchemy(stack, url, "engine", isolation_level="AUTOCOMMIT")


@pytest.fixture
def connect(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def url(driver=""):
        return request.getfixturevalue("postgres").whole_database().replace("://", f"{driver}://")

    with ExitStack() as stack:
        yield lambda kind: KINDS[kind](stack, url)


@pytest.fixture(params=slow_cases(*KINDS))
def shop(request, connect):
    return connect(request.param)
