"""Catalogues and read-only SQL on real databases, bare and through SQLAlchemy."""

import _thread
import re
import signal
import threading
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy

from agentcell.notebook.data import describe, source_of
from agentcell.notebook.kernel.main_thread import interruptible
from agentcell.toolsy import ToolError
from postgres import PASSWORD
from support import eventually

TOTALS = """-- Per customer
SELECT name, sum("Net Price") AS total, count(o.id) AS n
FROM customers c LEFT JOIN orders o ON o.customer = c.id
WHERE coalesce(name, '%') LIKE '%' GROUP BY name ORDER BY n DESC; -- done"""
WRITES = [
    "DELETE FROM orders",
    "/* SELECT */ UPDATE orders SET customer = 2 RETURNING id",
    "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
    "WITH one AS (SELECT 1) DELETE FROM orders",
    "SELECT 1; DELETE FROM orders",
    "SELECT 1) AS a; COMMIT; DELETE FROM orders; COMMIT; SELECT * FROM (SELECT 1",
    "SELECT E'\\''; COMMIT; DELETE FROM orders; COMMIT; --'",
    "SELECT * INTO copied FROM orders",
    "CREATE TEMP TABLE copied AS SELECT 1",
    "EXPLAIN ANALYZE DELETE FROM orders",
    "ATTACH 'other.db' AS other",
    "VACUUM INTO 'other.db'",
    "COPY orders TO 'other.db'",
    "COPY (SELECT 1) TO PROGRAM 'true'",
    "PRAGMA user_version = 3",
    "SET search_path = 'other'",
    "INSTALL httpfs",
    "COMMIT",
    "",
    "SELECT 1\0; DELETE FROM orders",
]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
MANY = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
SELECT i, i FROM n ORDER BY 1 DESC"""


def test_a_mention_gives_the_tables_and_no_password(shop):
    text = describe("shop", shop.value)
    assert f"{shop.engine}" in text.lower()
    assert "3 tables" in text
    orders = next(line for line in text.splitlines() if line.startswith("- orders")).upper()
    for words in ("ID INTEGER", '"NET PRICE" ', "PRIMARY KEY", "REFERENCES CUSTOMERS(ID)"):
        assert words in orders
    assert "- large_orders (view): id " in text
    assert not re.search(
        f"{PASSWORD}|0x|tester", text + describe("all", {"held": [shop.value]}).replace("object at 0x", "")
    )


def test_a_select_gives_what_the_driver_does(shop):
    assert shop.ask(TOTALS)[:5] == [
        "3 rows",
        "name | total | n",
        "'Zoë' | 12.5 | 2",
        '"O\'Neil; 50%" | 7.25 | 1',
        "null | null | 0",
    ]
    many, *again = (shop.ask(MANY) for _ in range(7))  # psycopg prepares what it is sent often.
    assert again == [many] * 6
    assert (many[0], many[2], many[201]) == (
        "More than 200 rows, showing the first 200",
        "900 | 900",
        "701 | 701",
    )
    with pytest.raises(ToolError, match="nope"):
        shop.ask("SELECT nope FROM orders")


def test_nothing_but_a_select_runs(shop):
    files = set(Path().iterdir())
    for sql in WRITES:
        with pytest.raises(ToolError):
            shop.ask(sql)
    assert shop.execute("SELECT sum(customer) FROM orders") == [(4,)]
    assert set(Path().iterdir()) == files


def test_the_users_transaction_is_left_as_it_was(shop):
    shop.begin()
    shop.execute("INSERT INTO customers VALUES (4, 'new')")
    describe("shop", shop.value)
    assert shop.ask("SELECT count(*) FROM orders")[2] == "3"
    with pytest.raises(ToolError):  # It fails only once it runs.
        shop.ask("SELECT abs(CAST(-9223372036854775807 AS BIGINT) - id) FROM orders WHERE id = 1")
    shop.execute("INSERT INTO customers VALUES (5, 'newer')")
    assert shop.execute("SELECT count(*) FROM customers") == [(5,)]
    shop.rollback()
    commits_by_itself = getattr(shop.value, "driver", "") == "pg8000"
    assert shop.execute("SELECT count(*) FROM customers") == [(5 if commits_by_itself else 3,)]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "psycopg", "psycopg2", "psycopg engine"])
@pytest.mark.slow
def test_an_interrupt_ends_the_query_in_the_database(connect, kind):
    shop = connect(kind)
    database = source_of(shop.value)
    statement = database.check(ENDLESS, {})
    threading.Timer(0.3, _thread.interrupt_main, [signal.SIGINT]).start()
    with interruptible(), pytest.raises((KeyboardInterrupt, ToolError), match=r"^$|interrupted"):
        database.run(statement)
    eventually(lambda: not any(each.name.startswith("agentcell-query") for each in threading.enumerate()))
    shop.execute("INSERT INTO customers VALUES (4, 'new')")
    assert shop.ask("SELECT count(*) FROM orders")[2] == "3"


@pytest.mark.parametrize("kind", ["psycopg", "psycopg2", "pg8000 engine"])
def test_postgres_itself_refuses_a_function_that_writes(connect, kind):
    shop = connect(kind)
    shop.execute("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM orders RETURNING 1' LANGUAGE sql")
    assert source_of(shop.value).check("SELECT wipe()", {}).server
    with pytest.raises(ToolError, match="read-only"):
        shop.ask("SELECT wipe()")


def test_a_failed_transaction_is_not_ended_for_the_user(connect):
    shop = connect("psycopg")
    with pytest.raises(Exception, match="division"):
        shop.execute("SELECT 1 / 0")
    assert "roll it back" in describe("shop", shop.value)
    assert shop.value.info.transaction_status.name == "INERROR"


@pytest.mark.parametrize("where", ["u:{}@/d?host=/nowhere/{}", "u@/d?host=/nowhere/{}&password={}"])
def test_a_failure_to_connect_quotes_no_password(where):
    engine = sqlalchemy.create_engine("postgresql+psycopg://" + where.format(PASSWORD, PASSWORD))
    text = describe("engine", engine) + describe("held", [engine, engine.url])
    assert "cannot be listed" in text
    assert PASSWORD not in text


@pytest.mark.parametrize(
    ("sql", "reach"),
    [
        ("FROM read_text('notes.txt')", "read_text"),
        ("FROM 'notes.csv'", "notes.csv"),
        ("FROM notes.csv", "notes.csv"),
        ("DESCRIBE 'notes.csv'", "notes.csv"),
        ('SELECT (SELECT max(a) FROM "notes.csv") FROM orders', "notes.csv"),
        ("FROM (WITH \"notes.csv\" AS (SELECT 1) SELECT 1), 'notes.csv'", "notes.csv"),
        ("FROM glob('*')", "glob"),
        ("FROM query('FROM notes.csv')", "query"),
        ("FROM orders, LATERAL (FROM system.main.READ_BLOB('notes.csv'))", "read_blob"),
        ("FROM duckdb_secrets()", "duckdb_secrets"),
        ("FROM pg_settings", "pg_settings"),
        ("FROM duckdb_databases", "duckdb_databases"),
        ("SELECT ('http_proxy_password').current_setting()", "current_setting"),
        ("SELECT nextval('numbers')", "nextval"),
        ("SELECT own_macro('notes.csv')", "own_macro"),
        ("SELECT own_function(1)", "own_function"),
        ("SHOW variables", "variables"),
        ("FROM Main.Orders, range(2), unnest([1]), information_schema.columns WHERE random() < 2", ""),
        ("SUMMARIZE memory.orders", ""),
        ("SHOW TABLES", ""),
        ("PIVOT orders ON customer IN (1, 2) USING count(*)", ""),
    ],
)
def test_duckdb_tells_what_reaches_past_the_tables(connect, sql, reach):
    shop = connect("duckdb")
    shop.execute("CREATE MACRO own_macro(file) AS (SELECT content FROM read_text(file))")
    shop.value.create_function("own_function", lambda x: x, ["BIGINT"], "BIGINT")
    found = source_of(shop.value).check(sql, {}).reach
    assert [each.removeprefix("the function ") for each in found] == [reach] * bool(reach)
    assert reach or len(shop.ask(sql)) > 2


def test_sqlite_tells_of_a_function_that_runs_the_users_code(connect):
    shop, calls = connect("sqlite"), []
    shop.value.create_function("Send", 1, calls.append)
    database = source_of(shop.value)
    for sql in (
        "SELECT send(1)",
        'SELECT "SEND" /* */ (1)',
        "SELECT load_extension('x')",
        'SELECT * FROM "pragma_optimize"',
    ):
        assert database.check(sql, {}).reach, sql
    assert not database.check(
        "SELECT 'send(1)', upper(name) AS send FROM customers, json_each('[1]')", {}
    ).reach
    assert calls == []


def test_duckdb_has_temporary_tables_and_the_kernels_frames(connect):
    shop = connect("duckdb")
    shop.execute("CREATE TEMP TABLE orders AS SELECT 1 AS customer")
    shop.value.register("extra", pd.DataFrame({"n": [7]}))
    tiers = pd.DataFrame({"customer": [1, 2], "tier": ["gold", "tin"]})
    sql = "SELECT tier, n FROM orders JOIN tiers USING (customer), extra"
    assert shop.ask(sql, tiers=tiers) == ["1 row", "tier | n", "'gold' | 7"]
    assert "tiers" not in describe("shop", shop.value)
    assert "not the kernel's frame" in shop.ask("FROM extra", extra=tiers)[-1]
    shop.execute("CREATE SCHEMA old; CREATE TABLE old.fees (n INT)")
    fees = pd.Series([1, 2.5, *[1] * 4998], dtype=object).rename_axis("id").to_frame("fee")
    assert shop.ask("SELECT sum(fee), max(id) FROM fees", fees=fees)[2] == "5001.5 | 4999"
    shop.begin()
    with pytest.raises(ToolError, match="open transaction, so this was read beside it"):
        shop.ask("FROM extra")


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "psycopg"])
def test_a_result_that_the_user_is_reading_stays_whole(connect, kind):
    shop = connect(kind)
    cursor = shop.value.execute(MANY.replace("900", "9000"))
    cursor.fetchone()
    assert shop.ask("SELECT count(*) FROM orders")[2] == "3"
    assert len(cursor.fetchall()) == 8999


def test_values_are_written_exactly_and_in_the_sessions_zone(connect):
    values = {
        "0.1::FLOAT": "0.1",
        "12345678901234567890.12::DECIMAL(38, 2)": "12345678901234567890.12",
        "9007199254740993": "9007199254740993",
        "'nan'::DOUBLE": "nan",
        "TIMESTAMPTZ '2024-03-31 20:00+00'": "2024-04-01 05:00:00+09:00",
        "age(DATE '2024-03-01', DATE '2004-03-01')": "'20 years'",
    }
    (shop := connect("duckdb")).execute("SET TimeZone = 'Asia/Tokyo'")
    for then in (shop.begin, shop.rollback):
        assert shop.ask(f"SELECT {', '.join(values)}")[2].split(" | ") == list(values.values())
        then()


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "psycopg, autocommit"])
@pytest.mark.slow
def test_five_thousand_tables_are_listed_in_short_and_can_be_searched(connect, kind):
    shop = connect(kind)
    creations = [f"CREATE TABLE t{n} (id INTEGER, measure_{n}_x INTEGER);" for n in range(4997)]
    for start in range(0, len(creations), 500):
        getattr(shop.value, "executescript", shop.execute)("".join(creations[start : start + 500]))
    text = describe("shop", shop.value)
    assert "5,000 tables" in text
    assert text.endswith("give inspect_variable a `search`.")
    heading, *_, line = source_of(shop.value).describe("MEASURE_4321_")
    assert "1 of 5,000 tables match" in heading
    assert line.lower() == "- t4321: id integer, measure_4321_x integer"


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "psycopg", "psycopg2"])
def test_a_closed_connection_says_so(connect, kind):
    (connection := connect(kind).value).close()
    assert "closed" in describe("shop", connection)
