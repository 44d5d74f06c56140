"""An idle process is not used again once a folder that it depends on has been replaced."""

import shutil
from pathlib import Path

import psutil
import pytest

from agentcell.testing import Call
from fake_provider import Fake
from support import eventually, notices, slow_cases


@pytest.fixture(params=slow_cases("bubblewrap", "host"))
def boundary(request):
    return request.param if request.param == "host" else request.getfixturevalue("bubblewrap")


def remake(folder):
    shutil.rmtree(folder)
    folder.mkdir()  # On ext4 this gets the inode number that was just freed, unless something holds it.


def swap(folder):
    folder.rename(folder.with_name("old"))
    folder.mkdir()


def home_of(thread):
    """The private home, which is new for each process."""
    return Path(thread.run(">>> say(os.environ['HOME'])").text)


@pytest.mark.parametrize("replace", [remake, swap])
def test_a_replaced_workspace_gets_a_new_process(make, workspace, boundary, replace):
    thread = make(Fake(), boundary=boundary).thread("main")
    first = home_of(thread)
    (workspace / "ordinary.txt").touch()
    assert home_of(thread) == first
    replace(workspace)
    (workspace / "new.txt").touch()
    assert thread.run(">>> say(repr(os.listdir()))").text == "['new.txt']"
    assert "os.environ['HOME']" in thread.run("What was said?").text


def test_claude_works_in_the_new_workspace(model, make, workspace, boundary):
    thread = make(boundary=boundary, approve="all").thread("main")
    thread.run("FIRST-PROMPT")
    remake(workspace)
    model.script(Call("Bash", {"command": "touch made"}), "Done.")
    assert notices(thread.run("Go")) == []
    assert (workspace / "made").exists()
    assert "FIRST-PROMPT" in model.requests[-1].text


@pytest.mark.parametrize("replace", [remake, swap])
def test_a_replaced_read_folder_is_seen(sh, make, tmp_path, replace):
    (data := tmp_path / "data").mkdir()
    thread = make(Fake(), boundary=f"bubblewrap read={data}").thread("main")
    assert sh(f"ls {data}", thread).text == ""
    replace(data)
    (data / "new.csv").touch()
    assert sh(f"ls {data}", thread).text == "new.csv"


def test_a_read_file_that_an_editor_saves_is_seen(sh, make, tmp_path):
    (file := tmp_path / "data.csv").write_text("old")
    thread = make(Fake(), boundary=f"bubblewrap read={file}").thread("main")
    assert sh(f"cat {file}", thread).text == "old"
    (tmp_path / "saved").write_text("new")
    (tmp_path / "saved").replace(file)
    assert sh(f"cat {file}", thread).text == "new"


def test_a_repository_that_is_made_again_stays_read_only(sh, make, workspace):
    (workspace / ".git").mkdir()
    thread = make(Fake(), boundary="bubblewrap").thread("main")
    for _ in range(3):
        assert "Read-only" in sh("touch .git/config", thread).text
        remake(workspace / ".git")


@pytest.mark.parametrize("part", [".", "tmp", "home/history"])
def test_a_cleaned_home_loses_no_conversation(make, boundary, part):
    thread = make(Fake(), boundary=boundary).thread("main")
    thread.run("FIRST-PROMPT")
    removed = (first := home_of(thread)).parent / part
    shutil.rmtree(removed) if removed.is_dir() else removed.unlink()
    assert "FIRST-PROMPT" in thread.run("Again").text
    assert home_of(thread) != first


def test_watching_leaves_no_file_open(make, boundary):
    agent = make(Fake(), boundary=boundary)
    agent.run("Hello")
    before = psutil.Process().num_fds()
    for _ in range(3):
        agent.run("Hello")
    eventually(lambda: psutil.Process().num_fds() <= before)
