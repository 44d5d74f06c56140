"""`doctor`, through the installed command."""

import subprocess
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest

from agentcell import cli
from agentcell.agents.providers import load_driver, provider_names
from agentcell.errors import SetupError

KEY = "made-up-key-0123456789"


def doctor():
    command = [Path(sys.executable).with_name("agentcell"), "doctor"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert KEY not in done.stdout + done.stderr
    return done.returncode, [" ".join(line.split()) for line in (done.stdout + done.stderr).splitlines()]


def about(lines, start):
    (line,) = (line for line in lines if line.startswith(start))
    return line


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A PATH with three CLIs: of another version, broken, and silent. The fourth is missing."""
    bodies = {
        "claude": 'echo "2.1.3580 $ANTHROPIC_API_KEY"',
        "codex": "",
        "copilot": "echo 'A library is missing.' >&2; exit 1",
    }
    (tmp_path / "bin").mkdir()
    for name, body in bodies.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.mark.real_cli
def test_the_pinned_clis_are_the_tested_ones_and_one_credential_is_enough(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    code, lines = doctor()
    assert (code, lines[-1]) == (0, "Ready to run: api, codex.")
    for name in set(provider_names()) - {"api"}:
        version, credential = (line for line in lines if line.split()[1:2] == [name])
        assert version.startswith("ok ")
        assert load_driver(name).spec.tested in version
        expected = "OPENAI_API_KEY, from the environment" if name == "codex" else f"`agentcell login {name}`"
        assert expected in credential
    assert sum(line.startswith("ok front end") for line in lines) == 3
    assert [line for line in lines if line.split()[1:2] == ["boundary"]]
    assert "threads: 0" in about(lines, "ok store")


@pytest.mark.usefixtures("programs")
def test_each_fault_is_named_with_its_fix(monkeypatch, tmp_path):
    (tmp_path / "file").write_text("Neither a folder nor a certificate.")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AGENTCELL_HOME", str(tmp_path / "file"))
    monkeypatch.setenv("HTTPS_PROXY", f"http://ada:{KEY}@proxy.example:3128")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "file"))
    code, lines = doctor()
    assert (code, lines[-1]) == (1, "agentcell: The thread store does not work. Apply its fix above.")
    assert "install 2.1.358" in about(lines, "note claude 2.1.3580")
    assert "Install the CLI itself: `npm install" in about(lines, "fix copilot Copilot CLI at")
    assert "An unknown version" in about(lines, "note codex")
    assert "npm install" in about(lines, "note gemini")
    assert not [line for line in lines if line.startswith("fix gemini")]
    assert about(lines, "ok network") == "ok network proxy proxy.example:3128"
    assert "to a PEM file" in about(lines, "fix network")
    assert str(tmp_path / "file") in about(lines, "fix store")


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(
    ("found", "problem"), [("7.1.0", "buttons may not work"), (None, "is not installed")]
)
def test_a_front_end_that_will_not_work_and_no_ready_provider(monkeypatch, capsys, found, problem):
    def version(name):
        if found is None:
            raise PackageNotFoundError(name)
        return found

    monkeypatch.setattr("agentcell.cli.doctor.version", version)
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda *_: [])
    with pytest.raises(SetupError, match="No provider is ready"):
        cli.execute(["doctor"])
    lines = capsys.readouterr().out.splitlines()
    missing, unsigned = (line for line in lines if line.split()[:2] == ["fix", "gemini"])
    assert ("npm install" in missing, "login gemini" in unsigned) == (True, True)
    kernel, widget, plugin = (line for line in lines if "front end" in line)
    assert (problem in kernel, "agentcell[lab]" in kernel) == (True, True)
    assert ("Install anywidget" in widget, "Install agentcell" in plugin) == (True, True)
