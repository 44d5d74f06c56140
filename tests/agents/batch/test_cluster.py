"""Past one process: executors, a Dask cluster, and a shared PostgreSQL."""

import io
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest
from distributed import Client, LocalCluster
from PIL import Image
from pydantic import BaseModel, field_validator

from agentcell import MapError, SetupError, SQLStore, StoreError, UsageError
from agentcell.agents.batch import local
from agentcell.testing import Call, Hold
from agentcell_claude import Claude
from fake_provider import FakeChat
from fake_rows import reply_to, replying, row_of, rows_of
from postgres import PASSWORD
from support import eventually, supervisors

WORKERS_KEY = "made-up-key-of-the-workers"


@pytest.fixture
def keyless(fake_model):
    return FakeChat(base_url=fake_model.url, credentials=None)


@pytest.fixture
def cluster(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, env={"FAKE_KEY": WORKERS_KEY}, **options) as own,
        Client(own, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.slow
def test_dask_loses_no_row_to_a_killed_worker_and_takes_shared_requests_and_images(
    make, fake_model, each, keyless, cluster, postgres
):
    class Square(BaseModel):  # Workers could not import this.
        value: int

    killed = threading.Event()

    def reply(row):
        if row == 4 and not killed.is_set():
            killed.set()
            (holder,) = [name for name, tasks in cluster.processing().items() if tasks]
            psutil.Process(pids[holder]).kill()
            return Hold()
        return Call("StructuredOutput", {"value": row**2})

    pids = cluster.run(lambda: psutil.Process().pid)
    each(reply)
    url = postgres.new_database()
    agent = make(keyless, store=SQLStore(url))
    squares = agent.map("Square it.", range(7), output=Square, executor=cluster, concurrency=1)

    assert squares.values == [Square(value=row**2) for row in range(7)]
    assert Counter(row_of(request.text) for request in fake_model.requests) == Counter([*range(7), 4])
    assert postgres.execute("SELECT count(*) FROM agentcell_answers", url) == [(7,)]
    assert len(agent.map("Square it.", range(12), output=Square, executor=cluster).values) == 12
    assert len(fake_model.requests) == 13
    assert {request.headers["x-api-key"] for request in fake_model.requests} == {WORKERS_KEY}

    def measure(prompt, _host):  # In a shared request, its answer for "a" is invalid.
        if prompt.images:
            return {"value": Image.open(io.BytesIO(prompt.images[0].data)).width}
        return reply_to(
            prompt.text, lambda row: {"value": None if row == "a" and rows_of(prompt.text) else len(row)}
        )

    rows = ["a", "bb", Image.new("RGB", (8, 8)), "cccc"]
    options = {"output": Square, "executor": cluster, "rows_per_request": 3, "sample": 4}
    sizes = make(replying(measure)).map("Measure it.", rows, **options)
    assert (sizes.compare([1, 2, 8, 4])["value"].agreed, sizes.estimate.tokens) == (4, 30)


def test_a_restart_of_the_database_loses_no_row_and_doubles_none(make, fake_model, each, postgres):
    def reply(row):
        if row == 3:
            postgres.crash()
        return f"Row {row}."

    def restart(progress):
        if progress.waiting and not postgres.running:
            waits.append(progress.waiting)
            postgres.start()

    each(reply)
    waits, url = [], postgres.new_database()
    agent = make(store=SQLStore(url))
    answers = agent.map("Go.", range(8), concurrency=2, progress=restart)

    assert waits == ["waiting for the store"]
    assert answers.values == agent.map("Go.", range(8)).values == [f"Row {row}." for row in range(8)]
    assert len(fake_model.requests) == 8
    assert postgres.execute("SELECT count(*) FROM agentcell_answers", url) == [(8,)]


def test_a_thread_begun_in_one_home_resumes_in_another(make, model, postgres, tmp_path):
    url = postgres.new_database()
    model.script("Noted.", "It was Oslo.")
    make(store=SQLStore(url)).thread("trip").run("We go to Oslo.")
    program = f"""
from agentcell import Agent, SQLStore
from agentcell_claude import Claude
with Agent(Claude(base_url={model.url!r}), store=SQLStore({url!r})) as agent:
    print(agent.thread("trip", resume_only=True).run("Where to?").text)
"""
    (elsewhere := tmp_path / "elsewhere").mkdir()
    environment = {"HOME": str(elsewhere), "ANTHROPIC_API_KEY": WORKERS_KEY, "PATH": os.environ["PATH"]}
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=elsewhere, env=environment, text=True
    )
    assert output == "It was Oslo.\n"
    assert "We go to Oslo." in model.requests[-1].text


def test_a_process_pool_gets_the_schema_and_the_caller_checks_the_rest(
    make, fake_model, keyless, monkeypatch
):
    class Shout(BaseModel):  # pickle would refuse this.
        text: str

        @field_validator("text")
        @classmethod
        def loud(cls, text):
            assert text.isupper(), "it must be upper case"
            return text

    monkeypatch.setenv("FAKE_KEY", WORKERS_KEY)
    fake_model.script(*(Call("StructuredOutput", {"text": text}) for text in ("hey", "HEY")), Hold())

    def kill_the_worker(progress):
        if len(fake_model.requests) == 3:
            for worker in multiprocessing.active_children():
                worker.kill()

    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(MapError, match="The executor failed: BrokenProcessPool") as caught,
    ):
        make(keyless).map(
            "Shout.", ["hey", "ho"], output=Shout, executor=pool, concurrency=1, progress=kill_the_worker
        )
    assert caught.value.result.values == [Shout(text="HEY"), None]
    assert "it must be upper case" in fake_model.requests[1].text


def test_a_pool_of_the_default_kind_answers_rows_in_a_script(model, each, tmp_path):
    each(lambda row: f"Row {row}.")
    (tmp_path / "script.py").write_text(f"""
from concurrent.futures import ProcessPoolExecutor
from agentcell import Agent
from agentcell_claude import Claude
if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        print(*Agent(Claude(base_url={model.url!r})).map("Go.", range(3), executor=pool).values)
""")
    environment = {**os.environ, "ANTHROPIC_API_KEY": WORKERS_KEY}
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=environment, text=True)
    assert output == "Row 0. Row 1. Row 2.\n"


def test_nothing_secret_is_shipped_and_workers_tidy_up(make, fake_model, keyless, postgres, monkeypatch):
    class Watched(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            shipped.append(pickle.dumps((function, arguments)))
            return super().submit(function, *pickle.loads(shipped[-1])[1])

    shipped = []
    monkeypatch.setattr(local, "_IDLE_SECONDS", 0.1)
    mcp = {"crm": {"command": "crm", "env": {"TOKEN": "made-up-token"}}}
    agent = make(keyless, store=SQLStore(postgres.new_database()), mcp=mcp, tools=[print_nothing])
    with Watched(1) as pool:
        with pytest.raises(SetupError, match="On a worker: FakeChat has no credential"):
            agent.map("Go.", [1], executor=pool)
        monkeypatch.setenv("FAKE_KEY", WORKERS_KEY)
        fake_model.script("Done.")
        assert agent.map("Go.", [1], executor=pool).values == ["Done."]
    for secret in (WORKERS_KEY, PASSWORD, "made-up-token", "print_nothing"):
        assert secret.encode() not in b"".join(shipped)
    eventually(lambda: not supervisors())


def print_nothing() -> None:
    """A tool of this process."""


@pytest.mark.parametrize(
    ("driver", "options", "message"),
    [
        (Claude(credentials={"ANTHROPIC_API_KEY": "made-up"}), {}, "No secret is sent"),
        (Claude(base_url="http://user:made-up@127.0.0.1"), {}, "No secret is sent"),
        (Claude(), {"tools": [print_nothing]}, "live in this process"),
        (Claude(), {"approve": bool}, "live in this process"),
        (Claude(), {"mcp": {"crm": {"command": "crm"}}}, "path of a file"),
    ],
)
def test_asking_to_ship_a_secret_or_a_tool_is_refused(make, driver, options, message):
    with ThreadPoolExecutor(1) as pool, pytest.raises(UsageError, match=message):
        make(driver, **options).map("Go.", [1], tools=True, executor=pool)


def test_a_database_password_is_never_shown(tmp_path):
    for url in (f"me:{PASSWORD}@/db?host={tmp_path}", f"me@/db?host={tmp_path}&password={PASSWORD}"):
        store = SQLStore(f"postgresql://{url}")
        with pytest.raises(StoreError, match="Check that the server is up") as caught:
            store.threads()
        assert PASSWORD not in f"{store!r} {caught.value} {caught.value.__cause__}"
    for url in (f"me:{PASSWORD}@localhost:port/db", f"me:x@{PASSWORD}@localhost/db"):
        with pytest.raises(UsageError) as caught:
            SQLStore(f"postgresql://{url}")
        assert PASSWORD not in str(caught.value)
