"""Databases, lazy tables and paths in a kernel: what asks, what stops, what is private."""

import pytest

from agentcell.testing import Call
from postgres import PASSWORD
from support import eventually, last_result, tried

SET_UP = """
import duckdb, sqlite3
con = duckdb.connect("shop.duckdb")
con.sql("create or replace table shops as from (values ('north', 'Oslo'), ('south', 'Rome')) t(region, city)")
lite = sqlite3.connect(":memory:")
tables = {"sales": sales, "token": "private" + "-token"}
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
COUNT = {"aggregates": [{"function": "count"}]}


def sql(name, text):
    return Call("query_sql", {"name": name, "sql": text})


def results(model, count):
    return [last_result(request) for request in model.requests[-count:]]


@pytest.mark.sandbox
def test_what_asks_and_what_stays_private(start, model, postgres, workspace):
    (workspace / "notes.csv").write_text("note\nfile-content\n")
    kernel = start(sales=True, URL=postgres.new_database().replace("://", "+psycopg://"))
    kernel.run(f"{SET_UP}\nimport os, sqlalchemy\nengine = sqlalchemy.create_engine(os.environ['URL'])")
    joined = "select city, sum(profit) from shops join sales using (region) group by all order by 1"
    model.script(
        sql("con", joined),
        Call("inspect_variable", {"name": 'tables["sales"]'}),
        Call("query_table", {"name": "tables['sales']", "query": COUNT}),
        Call("inspect_variable", {"name": "tables['token']"}),
        Call("inspect_variable", {"name": "engine.url.password"}),
        Call("inspect_variable", {"name": "lite"}),
        sql("con", "drop table shops"),
        tried("print(engine.url.password)"),
        "Done.",
    )
    first = kernel.run('%agent Look at @con, @engine and @tables["sales"].', stdin=False)
    both, table, count, token, password, unmentioned, write, copy = results(model, 8)
    assert "- shops: region VARCHAR, city VARCHAR" in model.requests[0].text
    assert "'Oslo' | 17\\n'Rome' | -4" in both
    assert "tables['sales']: pandas DataFrame" in table
    assert "count\\n3" in count
    assert all("is private" in each for each in (token, password, unmentioned))
    assert "exactly one SELECT" in write
    assert "is not copied" in copy

    model.script(
        sql("con", "from shops"),
        sql("con", "from 'notes.csv'"),
        sql("lite", "select 1"),
        sql("engine", "select 6 * 7"),
        "Done.",
    )
    second = kernel.start("%agent Go on.")
    for reason, action in [
        ("to notes.csv", "deny"),
        ("not mentioned", "allow"),
        ("server (PostgreSQL)", "allow"),
    ]:
        second.see(reason)
        second.click(action)
    second.wait()
    still_known, file, _, answer = results(model, 4)
    assert ("Rome" in still_known, "denied" in file, "42" in answer) == (True, True, True)
    everything = "".join(
        [str([each.body for each in model.requests]), str(first.outputs), str(second.outputs)]
    )
    assert not any(each in everything for each in (PASSWORD, "private-token", "file-content"))

    kernel.run("con = duckdb.connect('payroll.duckdb')")
    model.script(sql("con", "select 1"))
    assert "not mentioned" in kernel.fail("%agent And now?", stdin=False).error


def test_a_slow_query_ends_at_its_limit_and_on_stop(start, model, postgres, workspace):
    kernel = start(sales=True, URL=postgres.new_database(), AGENTCELL_APPROVE="all")
    kernel.run(f"{SET_UP}\nimport os, psycopg2\nserver = psycopg2.connect(os.environ['URL'])")
    kernel.run(f"endless = con.sql({ENDLESS!r})\n%config AgentMagics.query_timeout = 0.3")
    sleep, asleep = "select pg_sleep(300)", "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
    slow = [sql("con", ENDLESS), sql("lite", ENDLESS), sql("server", sleep)]
    model.script(*slow, Call("query_table", {"name": "endless", "query": {}}), "Done.")
    kernel.run("%agent Count.")
    assert all("ended after 0.3 s" in each for each in results(model, 4))
    assert not postgres.execute(asleep)

    kernel.run("%config AgentMagics.query_timeout = 300")
    for end in (lambda cell: cell.send(type="stop"), lambda _: kernel.interrupt()):
        model.script(slow[2])
        cell = kernel.start("%agent Wait.")
        cell.see("pg_sleep")
        eventually(lambda: postgres.execute(asleep))
        end(cell)
        assert cell.wait().status == "error"
        assert not postgres.execute(asleep)
    kernel.run("lite.create_function('floor', 1, lambda x: open('began', 'w').close())")
    model.script(sql("lite", ENDLESS.replace("SELECT 1", "SELECT floor(1)")))
    cell = kernel.start("%agent Count again.")
    kernel.wait_for((workspace / "began").exists)
    cell.send(type="stop")
    assert cell.wait().status == "error"
    assert kernel.value("(con.sql('select 1').fetchall(), server.get_transaction_status())") == "([(1,)], 0)"


def test_a_query_replays_until_its_answer_or_its_path_changes(open_page, model):
    set_up = (
        "%load_ext agentcell\nimport duckdb, pandas as pd\ncon = duckdb.connect()\n"
        "con.sql('create table t as select {} as n')\ntables = dict(a=pd.DataFrame([{}]), b={})"
    ).format
    prompts = "%agent What is in @con?", "%agent Describe @tables['a']"
    page = open_page(set_up(5, 1, 1), *prompts)
    model.script(sql("con", "select n from t"), "Five.", "One row.")
    page.run_all()
    page.edit(0, set_up(5, 1, 2))
    assert all(cell.replayed for cell in page.run_all()[1:])
    page.edit(0, set_up(6, 2, 2))
    model.script("Six.", "Another row.")
    _, query, path = page.run_all()
    assert "con may have changed" in query.text
    assert "tables['a'] changed" in path.text
