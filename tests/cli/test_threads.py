"""`agentcell threads`, `show` and `forget`: as a program, and as the notebook calls them."""

import os
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

from agentcell import SQLStore, ThreadBusyError, Usage, UsageError, UsageReported
from agentcell.cli import execute
from agentcell.cli.parser import Caller
from agentcell.testing import Call
from stored import append, new_turn, sql

PROGRAM = Path(sys.executable).with_name("agentcell")


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTCELL_HOME", str(tmp_path / "state"))
    return f"sqlite:///{tmp_path}/state/threads.db"


@pytest.fixture(autouse=True)
def store(url):
    return SQLStore(url)


@pytest.fixture
def magic(capsys):
    def magic(*words, thread=None):
        execute(list(words), Caller(thread))
        return capsys.readouterr().out

    return magic


def shell(*words, code=0, **env):
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True, env=os.environ | env)
    assert (done.returncode, bool(done.stderr)) == (code, bool(code)), done.stderr
    return done.stderr or done.stdout


def names(store):
    return sorted(info.name for info in store.threads())


def test_a_real_thread_is_listed_shown_and_forgotten(model, make, store):
    assert shell("threads") == "There are no threads yet.\n"
    model.script(Call("Bash", {"command": "touch made; echo OUT-$((6*7))"}), "All done.")
    result = make(approve="all").thread("sales").run("Make a file\nand report")
    header, row = (re.split("  +", line) for line in shell("threads").splitlines())
    assert header == ["THREAD", "LAST USED", "PROVIDER", "LAST PROMPT"]
    assert [row[0], *row[2:]] == ["sales", "claude", "Make a file and report"]
    shown = shell("show", "sales")
    told = [
        result.id,
        "scripted model",
        "> Make a file\n> and report",
        "Allowed by policy",
        "OUT-42",
        "All done.",
    ]
    assert sorted(told, key=shown.index) == told
    assert shell("forget", "sales") == "Forgot sales.\n"
    assert "There is no thread 'sales'" in shell("show", "sales", code=2)
    assert store.threads() == []


def test_forget_by_age_spares_what_is_recent_or_in_use(store, url):
    for name, days in {"old": 31, "held": 31, "recent": 29}.items():
        append(store, name)
        then = time.time() - days * 86400
        sql(url, "UPDATE agentcell_threads SET updated = :then WHERE name = :name", then=then, name=name)
    SQLStore(url, lease_seconds=600).acquire("held")
    said = shell("forget", "--older-than", "30d").splitlines()
    assert sorted(said) == ["Forgot old.", "Kept held, which is in use."]
    assert names(store) == ["held", "recent"]


def test_an_age_may_reach_back_further_than_the_calendar(store, magic):
    append(store)
    assert magic("forget", "--older-than", "999999w") == "No thread is that old.\n"


def test_the_version_is_printed(magic):
    assert magic("--version") == f"agentcell {version('agentcell')}\n"


def test_stored_text_cannot_steer_or_break_the_terminal(store):
    append(store, answer="\x1b[2J🐧\u202e")
    assert "\\x1b[2J?\\u202e" in shell("show", "main", PYTHONIOENCODING="ascii")


def test_a_store_that_cannot_be_read_fails_with_advice(store, url):
    append(store)
    sql(url, "UPDATE agentcell_version SET number = 99")
    assert "Upgrade agentcell" in shell("threads", code=1)


def test_a_notebook_sees_its_own_thread_marked_and_by_default(store, magic):
    append(store, "other", prompt="word " * 50)
    append(store, "mine", answer="MY-ANSWER")
    _, first, second = magic("threads", thread="mine").splitlines()
    assert (first[:7], second[:8], second[-1]) == ("*  mine", "   other", "…")
    assert "MY-ANSWER" in magic("show", thread="mine")


def test_all_shows_failed_turns_and_asides(store, magic):
    first = append(store)
    store.commit(new_turn(parent=first.id, prompt="DOOMED", error="It broke."), None, None)
    store.commit(new_turn(parent=first.id, prompt="BY-THE-WAY"), None, None)
    brief, whole = magic("show", "main"), magic("show", "main", "--all")
    assert "2 more with --all" in brief
    marks = ("DOOMED", "[Failed] It broke.", "BY-THE-WAY", f"set aside, after {first.id}")
    assert [(mark in brief, mark in whole) for mark in marks] == [(False, True)] * 4


def test_a_notebook_goes_by_its_path_or_its_file_name(store, magic, tmp_path, monkeypatch):
    for path in ("a/sales.ipynb", "b/sales.ipynb", "b/costs.ipynb"):
        append(store, str(tmp_path / path), answer=f"IN-{path}")
    monkeypatch.chdir(tmp_path)
    assert "IN-a/sales" in magic("show", "a/sales.ipynb")
    assert "IN-b/costs" in magic("show", "costs.ipynb")
    with pytest.raises(UsageError, match="Several notebooks"):
        magic("forget", "sales.ipynb")


def test_threads_with_no_readable_turn_are_listed_and_can_be_forgotten(store, url, magic):
    store.commit(new_turn("failed", error="It broke."), None, None)
    append(store, "damaged")
    sql(url, "UPDATE agentcell_turns SET body = :junk WHERE thread = 'damaged'", junk=b"junk")
    assert re.findall(r"\(.*\)", magic("threads")) == ["(damaged)", "(no finished turn)"]
    assert magic("forget", "damaged", "failed", "failed") == "Forgot damaged.\nForgot failed.\n"


@pytest.mark.parametrize(
    ("words", "error", "message"),
    [
        ("show", UsageError, "Name a thread"),
        ("forget", UsageError, "Give either"),
        ("--all forget sales", UsageError, "See `agentcell forget --help`"),
        ("forget sales --older-than 0d", UsageError, "Give either"),
        ("forget --older-than 30", UsageError, "is no age"),
        ("forget sales hlde", UsageError, "Did you mean 'held'"),
        ("forget held", ThreadBusyError, "is busy"),
    ],
)
def test_a_wrong_command_erases_nothing(store, magic, words, error, message):
    append(store, "sales"), append(store, "held"), store.acquire("held")
    with pytest.raises(error, match=message):
        magic(*words.split())
    assert names(store) == ["held", "sales"]


def test_usage_totals_each_thread_with_its_failed_turns(store, magic):
    def spent(*usages):
        return {"events": tuple(UsageReported(usage) for usage in usages)}

    assert "no threads" in magic("usage")
    first = append(store, "priced", **spent(Usage(1000, 20, 300, 0.5), Usage(500, 5, 0, 0.25)))
    store.commit(new_turn("priced", first.id, error="Stopped.", **spent(Usage(1, 2, 0, 1))), None, None)
    append(store, "free", **spent(Usage(7, 3)))
    append(store, "free")  # A replay reports nothing.
    assert [
        re.split(r"\s{2,}", line.strip("* ")) for line in magic("usage", thread="free").splitlines()[1:]
    ] == [
        ["free", "1", "7", "0", "3", "unknown"],
        ["priced", "2", "1,501", "300", "27", "$1.75"],
        ["Total", "3", "1,508", "300", "30", "at least $1.75"],
    ]
