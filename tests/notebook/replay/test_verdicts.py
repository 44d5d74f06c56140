"""The table of verdicts, on a database that a recording cannot see into and on code that never repeats."""

import pytest

from support import python

OPEN = """\
%load_ext agentcell
import sqlite3
con = sqlite3.connect(":memory:")
con.execute("create table sales as select {} as profit");
"""
QUERY = "(profit,) = con.execute('select profit from sales').fetchone()"


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("auto", "Not replayed: the step above gave another value for profit, and con may have changed"),
        ("only", "The recording does not hold"),
        ("code", "The answer below is stale"),
    ],
)
def test_an_unknown_input_is_judged_by_what_the_step_makes(open_page, model, mode, expected):
    model.script(python(QUERY), "It is small.")
    page = open_page(OPEN.format(1), "%%agent\nLook into @con", AGENTCELL_APPROVE="all")
    page.run_all()
    page.restart(AGENTCELL_REPLAY=mode)
    assert page.run_all()[1].replayed
    page.edit(0, OPEN.format(2))
    page.restart()
    cell = page.try_all()[1]
    assert expected in cell.text + cell.error


def test_code_that_never_repeats_replays_with_its_difference(open_page, model):
    model.script(python("import uuid\nprint('ticket', uuid.uuid4())"), "Here it is.")
    page = open_page("%load_ext agentcell", "%%agent\nMake a ticket", AGENTCELL_APPROVE="all")
    first = page.run_all()[1].stdout.strip()
    page.restart()
    cell = page.run_all()[1]
    assert cell.replayed
    assert f"- {first}\n+ {cell.stdout.strip()}" in cell.text
    page.restart(AGENTCELL_REPLAY="only")
    assert "though its inputs are the same" in page.try_all()[1].error
