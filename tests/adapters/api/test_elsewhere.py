"""`api` in a kernel, and on Dask."""

from contextlib import closing

import pytest
from distributed import Client, LocalCluster
from pydantic import BaseModel

from agentcell_api import API
from kernels import Kernel
from support import python, tried

SET_UP = """\
%load_ext agentcell
import pandas as pd
from agentcell_api import API
sales = pd.DataFrame({{"profit": [10, -4, 7]}})
local = API(base_url={url!r})
"""


@pytest.mark.slow
def test_cells_replay_rows_and_a_chat(workspace, fake_model):
    with closing(Kernel(workspace)) as kernel:
        kernel.run(SET_UP.format(url=fake_model.url))
        steps = [
            tried("print('COPY', sales.profit.max()); sales = None"),
            python("total = int(sales.profit.sum())"),
        ]
        fake_model.script(*steps, "It is 13.")
        cell = kernel.start(source := "%%agent local --model anthropic:scripted\nAdd up @sales", "one")
        cell.see("Runs in your kernel")
        cell.click("allow")
        assert (cell.wait().status, kernel.value("total")) == ("ok", "13")
        assert "COPY 10" in fake_model.requests[-1].text
        assert ("no shell" in cell.html, "no shell" in cell.text, "isolation" in cell.text) == (
            True,
            True,
            False,
        )

        kernel.run("del total")
        again = kernel.run(source.replace("local", "local --replay only --approve all"), "one")
        assert (again.replayed, kernel.value("total"), len(fake_model.requests)) == (True, "13", 3)

        fake_model.script(*["A row."] * 3)
        rows = kernel.run("%%agent local --each sales\nDescribe", "two")
        assert ("3 of 3 rows" in rows.text, "no shell" in rows.text) == (True, True)

        chat = kernel.chat()
        assert (chat.state["providers"][0], chat.state["providers"][-1]) == ("api", "local")
        fake_model.script("From the picker.")
        chat.say("Hello", provider="local")
        chat.wait()
        assert "From the picker." in chat.history


@pytest.mark.slow
def test_rows_on_dask(make, fake_model, tmp_path, monkeypatch):
    class Square(BaseModel):
        value: int

    fake_model.script(*[lambda request: f'{{"value": {int(request.text.split("ROW-")[1][0]) ** 2}}}'] * 4)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    options |= {"processes": False, "protocol": "tcp://"}  # Over TCP all is pickled, as for another process.
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-of-the-workers")
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as own,
        Client(own, set_as_default=False) as client,
    ):
        agent = make(API(model="openai:m", base_url=fake_model.url))
        result = agent.map("Square", [f"ROW-{n}" for n in range(4)], output=Square, executor=client)
    assert [square.value for square in result.values] == [0, 1, 4, 9]
    assert {r.headers["authorization"] for r in fake_model.requests} == {"Bearer made-up-key-of-the-workers"}
