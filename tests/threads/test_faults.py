"""Real faults, in real processes: see `hosts.py`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support import ROOT, cases, eventually, require, slow_cases

in_each_store = pytest.mark.parametrize("new_url", slow_cases("sqlite", "postgres"), indirect=True)


def meet(scenario, url, workspace, *more, launcher=()):
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "TMPDIR": str(workspace)}
    command = [
        *launcher,
        sys.executable,
        Path(__file__).with_name("hosts.py"),
        scenario,
        url,
        *map(str, more),
    ]
    return json.loads(subprocess.check_output(command, cwd=workspace, env=env))


@in_each_store
@pytest.mark.slow
def test_sigkill_at_50_points_of_a_turn_and_its_commit(url, store, workspace):
    outcomes = meet("kills", url, workspace, cases(50))
    assert [outcome["code"] for outcome in outcomes] == [-signal.SIGKILL] * cases(50)
    for outcome in outcomes:
        prompts = outcome["prompts"]
        assert prompts[0] == "first"
        assert len(prompts) in ((2,) if outcome["finished"] else (1, 2))
        # The provider remembers exactly the stored turns, and the bulky one's own line.
        assert outcome["heard"][: len(prompts)] == prompts
        assert len(outcome["heard"]) - len(prompts) == (outcome["phase"] == "commit" and len(prompts) == 2)
    assert {len(outcome["prompts"]) for outcome in outcomes} == {1, 2}
    assert any(outcome["torn"] for outcome in outcomes) == url.startswith("sqlite")
    assert [turn.prompt for turn in store.turns("main")] == ["first"]
    eventually(lambda: not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(workspace)])


@in_each_store
@pytest.mark.slow
def test_eight_processes_race_for_one_thread_of_a_new_store(url, store, workspace):
    codes, reports = zip(*meet("race", url, workspace), strict=True)
    said = [word for report in reports for word in report]
    line = store.lineage(store.head("main"))
    prompts = [turn.prompt for turn in line]
    assert codes == (0,) * 8
    assert "busy" in said
    assert sorted(prompts) == [word for word in said if word != "busy"]
    assert (len(line), line) == (24, sorted(store.turns("main"), key=line.index))
    assert store.checkpoint(line[-1].id).files["history"].decode().split() == prompts


def test_a_full_disk_loses_no_turn_and_locks_nobody_out(tmp_path, workspace):
    (disk := tmp_path / "disk").mkdir()
    unshare = [require("unshare", "install util-linux"), "--map-root-user", "--mount"]
    mount = ["sh", "-c", 'mount -t tmpfs -o size=1m disk "$0" && exec "$@"', disk]
    outcome = meet("full_disk", f"sqlite:///{disk}/threads.db", workspace, launcher=[*unshare, *mount])
    message, answer = outcome["in the turn"]
    assert message.startswith("The turn finished, but was not saved.")
    assert "Free some disk space" in message
    assert "Free some disk space" in outcome["before the turn"]
    assert (answer, outcome["while full"], outcome["afterwards"]) == (
        "The answer",
        ["first"],
        "first\nsecond",
    )
