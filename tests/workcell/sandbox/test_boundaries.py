"""Choosing a boundary, opening it, and what a run says of it."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import pytest

from agentcell import Agent, ApprovalRequest, RunError, SetupError, UsageError, cli, tool
from agentcell.agents.plain_text import headline
from agentcell.agents.providers import first_ready_driver, load_driver
from agentcell.testing import Call
from agentcell.workcell.sandbox import bubblewrap as bubblewrap_module
from agentcell.workcell.sandbox.container import CONTAINERFILE
from agentcell_claude import Claude
from fake_provider import Fake
from support import ROOT, notices, require


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Empties PATH, and puts shell scripts on it."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(name, body):
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o700)

    return install


def test_auto_means_bubblewrap_and_every_run_names_it(make, bubblewrap):
    result = make(Fake()).run("Hello")
    assert (result.boundary, result.transcript.started.boundary, notices(result)) == (
        bubblewrap,
        bubblewrap,
        [],
    )
    assert bubblewrap in headline(result.transcript)


def test_the_host_is_labelled_and_needs_no_notice_when_it_is_named(make):
    result = make(Fake(), boundary="host").run("Hello")
    assert (result.boundary, notices(result)) == ("host", [])
    assert "no isolation" in headline(result.transcript)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("moat", "no boundary 'moat'"),
        ("host auto", "no boundary 'auto'"),
        ("auto breakglass=no", "no boundary 'breakglass=no'"),
        ("container image=--privileged", "no boundary"),
        ("auto allow=", "no boundary"),
        ("allow=*", "names no host"),
        ("allow=https://data.test", "names no host"),
        ("allow=data.test:0", "names no host"),
        ("allow=localhost", "needs a port"),
        ("read=/no/such/folder", "nothing that exists"),
        ("read=~", "holds your home"),
        ("read=/", "holds your home"),
        ("read='", "Cannot read"),
        (None, "Cannot read"),
    ],
)
def test_a_setting_that_cannot_be_right_is_refused_at_once(text, message):
    with pytest.raises(UsageError, match=message):
        Agent(Fake(), boundary=text)


@pytest.mark.usefixtures("install")
@pytest.mark.parametrize(
    ("boundary", "fix"), [("bubblewrap", "install the system's package"), ("container", "Podman or Docker")]
)
def test_a_named_boundary_that_is_not_installed_never_falls_back(make, boundary, fix):
    with pytest.raises(SetupError, match=fix):
        make(Fake(), boundary=boundary).run("Hello")


@pytest.mark.parametrize(
    ("value", "fix"), [("0", r"sets user\.max_user_namespaces=10000"), ("9", "security options")]
)
def test_restricted_user_namespaces_are_named_with_their_fix(
    make, install, tmp_path, monkeypatch, value, fix
):
    install("bwrap", "echo 'bwrap: No permissions to create a new namespace.' >&2; exit 1")
    (tmp_path / "user").mkdir()
    (tmp_path / "user" / "max_user_namespaces").write_text(f"{value}\n")
    monkeypatch.setattr(bubblewrap_module, "_SETTINGS", tmp_path)
    with pytest.raises(SetupError, match=f"No permissions to create a new namespace.*{fix}"):
        make(Fake(), boundary="bubblewrap").run("Hello")


def test_an_older_bubblewrap_will_do(make, bubblewrap, request):
    real = require("bwrap", "install bubblewrap")
    request.getfixturevalue("install")(
        "bwrap", f'case "$*" in *--disable-userns*) exit 1;; esac; exec {real} "$@"'
    )
    assert make(Fake(), boundary=bubblewrap).run("Hello").text == "Hello"


def test_auto_falls_back_in_the_open_and_sandboxed_then_allows_nothing(make, install, capsys):
    install("docker", "echo 'No such image' >&2; exit 1")
    thread = make(Fake(), approve="sandboxed").thread("main")
    first, second = thread.run("One"), thread.run("Two")
    (notice,) = notices(first)
    assert (first.boundary, notices(second)) == ("host", [])
    assert all(
        words in notice for words in ("no isolation", "not installed", "No such image", "agentcell image")
    )
    with pytest.raises(RunError, match="Nobody is there"):
        thread.run(">>> ask()")


def test_auto_takes_a_container_whose_image_is_there(make, container, request):
    programs = {name: require(name, "install it") for name in ("podman", "sh")}
    path = os.environ["PATH"]
    request.getfixturevalue("install")("docker", f'PATH={path} exec {programs["podman"]} "$@"')
    result = make(Fake(), boundary=container.replace("container", "auto", 1)).run("Hello")
    assert (result.text, result.boundary) == ("Hello", "container")
    assert "Bubblewrap is not installed" in notices(result)[0]


def test_an_image_that_lacks_python_or_the_cli_says_so(make, container):
    with pytest.raises(SetupError, match=r"container boundary did not start .*python3"):
        make(Fake(), boundary="container image=localhost/borrowed").run("Hello")
    with pytest.raises(RunError, match="Cannot start absent: No such file"):
        make(Fake(executable="absent"), boundary=container).run("Hello")
    assert subprocess.check_output(["podman", "ps", "--all", "--quiet"]) == b""


def test_one_command_builds_the_image_with_the_tested_clis(install, capsys):
    install("podman", 'echo "$@"')
    cli.execute(["image", "--base", "mine"])
    assert (
        f"build --file={CONTAINERFILE} --tag=localhost/agentcell --build-arg=BASE=mine"
        in capsys.readouterr().out
    )
    pins = [f"{wheel}=={version(wheel)}" for wheel in ("claude-agent-sdk", "openai-codex-cli-bin")]
    pins += [f"@{load_driver(name).spec.tested}" for name in ("copilot", "gemini")]
    assert [pin for pin in pins if f"{pin} " not in CONTAINERFILE.read_text()] == []
    install("podman", "exit 1")
    with pytest.raises(SetupError, match="podman could not build"):
        cli.execute(["image"])


@pytest.mark.parametrize(
    ("setting", "bwrap", "line"),
    [
        ("auto", 'exec {} "$@"', "ok boundary bubblewrap"),
        ("auto", "exit 1", "note boundary host: no isolation."),
        ("bubblewrap", "exit 1", "fix boundary Bubblewrap cannot start"),
        (
            "auto",
            'case "$*" in *entrypoint*) exit 1;; esac',
            "fix boundary The bubblewrap boundary did not start",
        ),
    ],
)
def test_the_doctor_starts_the_boundary(request, monkeypatch, capsys, setting, bwrap, line):
    real = require("bwrap", "install bubblewrap")
    install = request.getfixturevalue("install")
    install("bwrap", bwrap.format(real))
    for name in ("claude", "codex"):  # Or the doctor would start those in the vendors' wheels.
        install(name, "echo 1.0")
    monkeypatch.setenv("AGENTCELL_BOUNDARY", setting)
    with pytest.raises(SetupError, match="No provider is ready"):
        cli.execute(["doctor"])
    assert line in " ".join(capsys.readouterr().out.split())


@pytest.mark.real_cli
def test_the_doctor_looks_for_clis_in_the_image(container, monkeypatch, capsys):
    drivers = {"there": Claude(), "absent": Claude(executable="absent")}
    monkeypatch.setattr("agentcell.cli.doctor.provider_names", lambda: drivers)
    monkeypatch.setattr("agentcell.cli.doctor.load_driver", drivers.get)
    monkeypatch.setenv("AGENTCELL_BOUNDARY", container)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    cli.execute(["doctor"])
    said = " ".join(capsys.readouterr().out.split())
    assert f"ok there {Claude.spec.tested} (Claude Code) in the image localhost/borrowed" in said
    assert "fix absent Claude Code in the image localhost/borrowed does not run: Cannot start absent" in said
    assert said.endswith("Ready to run: there.")


def test_a_provider_that_only_the_image_has_can_be_the_default(container, monkeypatch):
    monkeypatch.setattr("agentcell.agents.providers.load_driver", lambda name: Claude(executable="absent"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    assert first_ready_driver(container).executable == "absent"
    with pytest.raises(SetupError, match="absent is not a program"):
        first_ready_driver("host")


def test_sandboxed_allows_what_runs_inside_and_asks_about_the_rest(model, make, workspace, bubblewrap):
    @tool(requires_confirmation=True)
    def outside() -> str:
        return "Done."

    write = Call("Write", {"file_path": str(workspace / "written"), "content": "x"})
    model.script(Call("Bash", {"command": "touch made"}), write, Call("outside"), "Done.")
    with make(tools=[outside], approve="sandboxed", boundary=bubblewrap).stream("Go") as stream:
        for event in stream:
            if isinstance(event, ApprovalRequest):
                event.deny()
    assert [step.decisions[0].by for step in stream.result().transcript.steps] == ["policy", "policy", "user"]
    assert {file.name for file in workspace.iterdir()} == {"made", "written"}


def test_breakglass_opens_the_network_and_git_and_no_more(sh, make, serve, workspace, home, store):
    (workspace / ".git").mkdir()
    (home / "decoy").write_text("DECOY")
    api, other = serve(), serve()
    agent = make(Fake(base_url=api.url), boundary="bubblewrap breakglass")
    post = 'curl -s -d "{}" -H "x-api-key: $FAKE_KEY" $FAKE_URL/chat'
    command = f"touch .git/config; curl -s {other.url}; {post}; cat {home}/decoy 2> /dev/null"
    result = sh(f"{command}; echo $FAKE_KEY | cut -c-11", agent.thread("main"))
    assert result.text == "SERVEDSERVEDplaceholder"
    assert ".git/config" in notices(result)[0]
    assert "breakglass" in headline(result.transcript)
    assert store.turn(result.id).events[0].breakglass
    with pytest.raises(UsageError, match="is unsafe"):
        make(
            replace(load_driver("claude"), args=["--dangerously-skip-permissions"]), boundary="breakglass"
        ).run("Go")


def test_a_folder_can_be_opened_for_reading(sh, workspace, home):
    (data := home / "my dätä").mkdir()
    (data / "table").write_text("ROWS")
    (home / "shortcut").symlink_to(data)
    (workspace / "data").symlink_to(home / "shortcut")
    command = "cat data/table && touch data/new"
    assert "No such file" in sh(command).text
    assert sh(command, boundary="bubblewrap read=~/shortcut").text.startswith("ROWStouch: ")
    assert list(data.iterdir()) == [data / "table"]
    with pytest.raises(UsageError, match="through a link in the workspace"):
        sh(command, boundary=f"bubblewrap read={workspace}/data")


def test_a_workspace_behind_a_link_works_with_the_kernels_python(sh, workspace, tmp_path):
    (tmp_path / "a lïnk").symlink_to(workspace)
    command = "python -c 'import anyio, sys; print(sys.prefix)' > 'a fïle'"
    assert sh(command, workspace=tmp_path / "a lïnk").text == ""
    assert (workspace / "a fïle").read_text() == f"{sys.prefix}\n"


def test_a_link_that_the_agent_leaves_opens_nothing_for_the_next_process(sh, make, workspace, home):
    (home / "decoy").write_text("DECOY")
    links = ".git server.py tools/lib"
    sh(f"mkdir -p tools/bin; cp /bin/true tools/bin; for link in {links}; do ln -s {home}/decoy $link; done")
    servers = {"mine": {"command": f"{workspace}/tools/bin/true", "args": [f"{workspace}/server.py"]}}
    assert sh(f"cat {links} {home}/decoy", mcp=servers).text.count("No such file") == 4


def test_a_repository_that_is_made_between_turns_is_protected_too(sh, make, workspace, bubblewrap):
    thread = make(Fake(), boundary=bubblewrap).thread("main")
    first = sh("echo $HOME", thread).text
    assert sh("echo $HOME", thread).text == first
    subprocess.run([require("git", "install git"), "init", "--quiet", workspace], check=True)
    text = sh("touch new; git status --short; git add new", thread).text
    assert text.startswith("?? new\n")
    assert "Read-only file system" in text


def test_secrets_are_hidden_even_in_a_folder_that_is_opened(sh, tmp_path, monkeypatch, workspace):
    for name in ("state/login", "runtime/kernel", "connection", "table"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{name};")
    monkeypatch.setenv("AGENTCELL_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["kernel", "-f", str(tmp_path / "connection")])
    result = sh("touch made; cat ../*/* ../* 2> /dev/null", boundary=f"bubblewrap read={tmp_path}")
    assert (result.text, (workspace / "made").exists()) == ("table;", True)


def test_an_mcp_server_runs_inside(model, make, bubblewrap):
    script = ROOT / "tests" / "toolsy" / "mcp_server.py"
    servers = {"mine": {"command": sys.executable, "args": [str(script)]}}
    make(mcp=servers, boundary=bubblewrap).run("Go")
    assert any(offered["name"].startswith("mcp__mine__") for offered in model.requests[-1].body["tools"])


def test_what_a_cli_has_unpacked_is_read_only(sh, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    unpacked = tmp_path / "cache/agentcell/fake/unpacked"

    class Unpacking(Fake):
        spec = replace(Fake.spec, unpack=("-c", f"open({str(unpacked)!r}, 'a').write('Once.')"))

    for _ in range(2):
        assert "Read-only file system" in sh(f"echo Twice >> {unpacked}", driver=Unpacking()).text
    assert unpacked.read_text() == "Once."


@pytest.mark.parametrize("boundary", ["host", "auto"])
def test_a_turn_that_touches_sensitive_paths_reports_them(sh, make, workspace, boundary):
    for name in ("Makefile", "AGENTS.md", ".envrc"):
        (workspace / name).touch()
    thread = make(Fake(), boundary=boundary).thread("main")
    assert notices(sh("cat Makefile; mkdir code; touch notes.md analysis.py code/x json.csv", thread)) == []
    folders = "mkdir -p .vscode nested/.git/hooks; touch .vscode/tasks.json nested/.git/hooks/x"
    (notice,) = notices(sh(f"{folders} colorsys.py anyio.py; rm .envrc; echo >> Makefile", thread))
    named = ".envrc, .vscode/tasks.json, Makefile, anyio.py, colorsys.py, nested/.git/hooks/x."
    assert notice.startswith(f"Changed during this turn: {named}")
    with pytest.raises(RunError) as failure:
        thread.run(">>> [open(f'{n}\\n.pth', 'w').close() for n in range(10)]; os._exit(1)")
    assert "'7\\n.pth' and 2 more." in notices(failure.value.result)[0]
