"""What is particular to a store in a file."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import agentcell
from agentcell import Agent, SQLStore, StoreError, UsageError
from agentcell.driver import Answer, Ask, Part, Task
from fake_provider import Fake
from stored import append, files

# What `store_v1.sql` holds, one of each recorded kind. That file stands for users' stores: never remake it.
V1_EVENTS = (
    agentcell.RunStarted("turn-1", "Héllo 🐧", "fake", "small", "main", "FAKE_KEY", "host", "ask", True),
    agentcell.ModelChosen("small-1"),
    agentcell.Notice("Take note."),
    agentcell.Retrying("HTTP 500", 2),
    agentcell.ThinkingDelta("Hm.", "m1"),
    agentcell.PlanUpdated((Task("Plot", "in_progress"),)),
    agentcell.ToolCall("c1", "plot", {"x": [1, None]}, "host", "x", Part("x = 1", "text/x-python")),
    agentcell.ApprovalResolved("a1", Ask("permission", "Run plot", call_id="c1"), Answer(True), "callback"),
    agentcell.ToolAction("c1", "show", {"row": 3}),
    agentcell.ToolResult("c1", (Part("1", html="<b>1</b>"), Part(mime="image/png", data=b"\x89PNG\xff"))),
    agentcell.TextDelta("Done.", "m2"),
    agentcell.UsageReported(agentcell.Usage(100, 20, 5, 0.25)),
    agentcell.RunFinished(1.5),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my státe?" / "threads#1.db"


def test_a_version_1_store_still_opens_and_resumes(tmp_path, workspace):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("store_v1.sql").read_text())
    store = SQLStore(tmp_path / "old.db")
    first, second, failed = store.turns("main")
    assert (first.events, first.metadata, first.model) == (V1_EVENTS, {"user": "ada"}, "small")
    assert (store.tagged("a-tag"), failed.error, store.head("main")) == ([second], "Stopped.", second.id)
    with Agent(Fake(), store=store, workspace=workspace, boundary="host") as agent:
        assert agent.thread("main", resume_only=True).run("new").text == "Héllo 🐧\nsecond\nnew"
        assert agent.thread("branch", resume_only=True).run("new").text == "Héllo 🐧\nnew"


def test_a_version_2_store_still_opens_and_resumes(tmp_path, workspace):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("store_v2.sql").read_text())
    store = SQLStore(tmp_path / "old.db")
    (turn,) = store.turns("main")
    assert agentcell.UserMessage("And 🐧") in turn.events
    with Agent(Fake(), store=store, workspace=workspace, boundary="host") as agent:
        assert agent.thread("main", resume_only=True).run("new").text.split("\n") == [
            "Go",
            "",
            "And 🐧",
            "new",
        ]


def test_nothing_is_made_before_its_use_and_then_it_is_private(path):
    store = SQLStore(path)
    assert not path.parent.exists()
    mask = os.umask(0)
    try:
        append(store)
    finally:
        os.umask(mask)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


def test_it_holds_nothing_open_and_needs_no_shared_memory(path):
    append(SQLStore(path))
    assert list(path.parent.iterdir()) == [path]
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_a_relative_path_stays_where_it_was(tmp_path, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    store = SQLStore("sqlite:///threads.db")
    monkeypatch.chdir(tmp_path)
    assert append(store).id == SQLStore(workspace / "threads.db").head("main")


def test_what_is_forgotten_leaves_the_file(path):
    store, noise = SQLStore(path), os.urandom(50_000)  # It does not compress, so it stands there as it is.
    append(store, "PRIVATE-NAME", files(log=noise))
    marks = (b"PRIVATE-NAME", noise[1000:1032], noise[30_000:30_032])
    assert sum(mark in path.read_bytes() for mark in marks) >= 2
    store.forget("PRIVATE-NAME")
    assert not any(mark in path.read_bytes() for mark in marks)


def test_a_deleted_file_is_made_again(path):
    append(store := SQLStore(path))
    path.unlink()
    assert append(store).parent is None
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_another_kind_of_file_is_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(StoreError, match="not a thread store"):
        SQLStore(path).threads()
    assert path.read_text() == "Not a database. " * 100


def test_a_cut_off_file_says_what_to_do(path):
    append(SQLStore(path), checkpoint=files(log=os.urandom(50_000)))
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(StoreError, match="Restore the file from a backup"):
        SQLStore(path).check()


def test_a_place_that_cannot_hold_the_file(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "threads.db"):
        with pytest.raises(StoreError, match="Check that you can write"):
            SQLStore(place).threads()


@pytest.mark.parametrize("url", ["", ":memory:", "sqlite://", "sqlite:///:memory:", "redis://localhost"])
def test_a_url_without_a_file_is_refused(url):
    with pytest.raises(UsageError, match=r"sqlite:///threads\.db"):
        SQLStore(url)
