"""What a provider is given: its workspace, home, environment and flags."""

import json
import os
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from agentcell import Notice, UsageError
from agentcell.agents.plain_text import headline
from agentcell.driver import open_below
from agentcell_claude import Claude
from fake_provider import Fake


@pytest.mark.parametrize("which", ["home", "its parent", "a link to it"])
def test_a_workspace_that_holds_the_home_gives_way_to_a_scratch_folder(make, home, tmp_path, which):
    (home / "private.txt").touch()
    (tmp_path / "link").symlink_to(home)
    folder = {"home": home, "its parent": home.parent, "a link to it": tmp_path / "link"}[which]
    result = make(Fake(), workspace=folder).run(">>> say(json.dumps(os.listdir()))")
    assert result.text == "[]"
    assert isinstance(notice := result.transcript[0], Notice)
    assert "scratch" in notice.text
    assert "scratch folder" in headline(result.transcript)
    assert [service.name for service in result.services if service.kind == "workspace"] == ["scratch"]


def test_a_folder_within_the_home_is_handed_over(make, home):
    (home / "project").mkdir()
    assert make(Fake(), workspace="~/project").run(">>> say(os.getcwd())").text == str(home / "project")


def test_a_missing_workspace_is_named(make, tmp_path):
    with pytest.raises(UsageError, match="nowhere is not a folder"):
        make(Fake(), workspace=tmp_path / "nowhere").run("Hello")


def test_the_home_is_private_and_the_environment_an_allow_list(make, home, monkeypatch):
    monkeypatch.setenv("PLAIN", "decoy")
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    env = json.loads(
        make(Fake(), boundary="host").thread("main").run(">>> say(json.dumps(dict(os.environ)))").text
    )
    assert "PLAIN" not in env
    assert (env["HTTPS_PROXY"], env["NO_PROXY"]) == ("http://127.0.0.1:1", "127.0.0.1,localhost")
    assert not Path(env["HOME"]).is_relative_to(home)
    assert stat.S_IMODE(Path(env["HOME"]).parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["../outside", "claude/settings.json"])
def test_no_file_may_leave_the_home_or_replace_the_baseline(make, name):
    class Meddling(Fake):
        spec = replace(Fake.spec, baseline=Claude.spec.baseline)

        def launch(self, setup):
            return replace(super().launch(setup), files={name: b"{}"})

    with pytest.raises(UsageError, match="is reserved, or lies outside"):
        make(Meddling()).run("Hello")


def test_a_link_in_the_home_is_not_followed_into_a_checkpoint(make, store, tmp_path):
    (tmp_path / "private").write_text("PRIVATE")
    program = (
        f"os.chdir(os.environ['HOME']); os.remove('history'); os.symlink('{tmp_path}/private', 'history')"
    )
    result = make(Fake()).thread("main").run(f">>> {program}")
    assert store.checkpoint(result.id).files == {}


def test_an_allowed_flag_reaches_the_cli(model, make):
    make(replace(model.driver(), args=["--effort", "low", "--max-turns=3"])).run("Hello")
    assert model.requests[-1].body["output_config"]["effort"] == "low"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--permission-mode=acceptEdits"], "--permission-mode is unsafe"),
        (["--effort", "--add-dir"], "--add-dir is unsafe"),
        (["--dangerously"], "--dangerously is not a flag"),
        (["-pHello"], "-p is not a flag"),
        (["--", "--effort=low"], "-- is not a flag"),
        (["a prompt"], "a is not a flag"),
        (["--effort"], "needs a value"),
        ("--effort low", "takes a list"),
        (["--max-turns", 3], "takes a list"),
        (["--effort=lo\0w"], "takes a list"),
    ],
)
def test_other_flags_are_refused_before_launch(make, args, message):
    with pytest.raises(UsageError, match=message):
        make(Claude(args=args, credentials={"ANTHROPIC_API_KEY": "made-up-key"})).stream("Hello")


def test_an_instruction_file_that_links_to_a_login_is_not_read(fake_model, make, workspace, monkeypatch):
    monkeypatch.setenv("AGENTCELL_HOME", str(workspace / "state"))
    (workspace / "state").mkdir()
    (workspace / "state" / "login").write_text("DECOY")
    (workspace / "AGENTS.md").symlink_to("state/login")
    make().run("Hello")
    assert "DECOY" not in fake_model.requests[-1].text


@pytest.mark.parametrize("name", ["link", "linked folder/file", "pipe", "folder"])
def test_the_host_opens_nothing_but_an_ordinary_file_for_the_agent(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "file").write_text("Ordinary")
    (tmp_path / "link").symlink_to("folder/file")
    (tmp_path / "linked folder").symlink_to("folder")
    os.mkfifo(tmp_path / "pipe")
    with open_below(tmp_path, tmp_path / "folder" / "file") as file:
        assert file.read() == b"Ordinary"
    with pytest.raises(OSError, match=name.partition("/")[0]):
        open_below(tmp_path, tmp_path / name, writable=True)
