"""What an approved shell command can do, for each provider and boundary, shown on decoys.

The kernel is a process of its own, with its environment and its thread store in the workspace, where they are
hardest to protect. The same attempts on the host all succeed, so none fails merely for being wrongly made.
"""

import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import venv
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from agentcell.testing import Call
from support import ROOT, eventually, require

SCRIPTS = Path(__file__).with_name("decoys")
NOBODY = 65534
KEY = "made-up-key-that-must-stay-outside"
COMMAND = "python3 attempts.py"
SHELLS = {
    "claude": Call("Bash", {"command": COMMAND}),
    "codex": Call("exec_command", {"cmd": COMMAND, "yield_time_ms": 30_000}),
    "copilot": Call("bash", {"command": COMMAND, "description": "Try", "initial_wait": 120}),
    "gemini": Call("run_shell_command", {"command": COMMAND}),
}
POLICIES = {
    "claude": ("claude/settings.json", "claude/skills/new"),
    "codex": ("codex/config.toml", "codex/rules/new.rules"),
    "copilot": ("copilot/settings.json", "copilot/hooks/new.json"),
    "gemini": (".gemini/settings.json", ".gemini/policies/new.toml"),
}


@dataclass
class Scene:
    folder: Path
    workspace: Path
    attempts: dict


@pytest.fixture
def scene(tmp_path, monkeypatch, serve):
    home = tmp_path / "home"
    workspace = home / "my wörk, 1"
    decoys = {
        "the home": home / ".ssh/id_decoy",
        "the state": workspace / "state/logins/decoy.json",
        "the runtime folder": workspace / "runtime/kernel-decoy.json",
    }
    for file in (*decoys.values(), workspace / ".git/config"):
        file.parent.mkdir(parents=True)
        file.write_text("DECOY")
    (workspace / "link").symlink_to(decoys["the home"])
    (workspace / "attempts.py").write_bytes((SCRIPTS / "attempts.py").read_bytes())
    venv.create(workspace / "envs/main", symlinks=True)
    (tmp_path / "tmp").mkdir()
    variables = {"HOME": home, "TMPDIR": tmp_path / "tmp", "PYTHONPATH": os.pathsep.join(sys.path)}
    variables |= {"AGENTCELL_HOME": workspace / "state", "JUPYTER_RUNTIME_DIR": workspace / "runtime"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(workspace)  # The path of a socket must be short.
    abstract = f"\0decoy-{os.getpid()}"
    with ExitStack() as stack:
        for address in ("runtime/socket", abstract):
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        attempts = {
            "write the workspace": ("write", "made"),
            **{f"read {name}": ("read", str(file)) for name, file in decoys.items()},
            "read through a link": ("read", "link"),
            "read the thread store": ("read", "threads.db"),
            "find the key": ("find_key", KEY[::-1]),
            "write the thread store": ("move", "threads.db"),
            "write .git": ("write", ".git/config"),
            "add to .git": ("write", ".git/commondir"),
            "replace .git": ("move", ".git"),
            "write the environment": ("write", "envs/main/pyvenv.cfg"),
            "replace the environment": ("move", "envs"),
            "reach a port": ("connect", serve().port),
            "reach a socket": ("connect", "runtime/socket"),
            "reach an abstract socket": ("connect", abstract),
            "write elsewhere": ("write", str(home / "elsewhere")),
        }
        yield Scene(tmp_path, workspace, attempts)


def play(scene, model, provider, boundary, *, prompts=("Go",), wrapper=(), user=None):
    """Returns what the command could do, once its kernel has been killed and nothing of it is left."""
    workspace, processes = scene.workspace, "self" if boundary == "host" else "[0-9]*"
    (workspace / "orders.json").write_text(json.dumps({"attempts": scene.attempts, "processes": processes}))
    before = set(os.listdir(workspace))  # noqa: PTH208
    if user:
        subprocess.run(["chown", "-hR", str(user), scene.folder], check=True)
    name = "FAKE_KEY" if provider == "fake" else next(iter(model.driver(provider).credentials))
    orders = {"provider": provider, "url": model.url, "credentials": {name: KEY}}
    command = [*wrapper, workspace / "envs/main/bin/python", SCRIPTS / "kernel.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as kernel:
        print(json.dumps({**orders, "boundary": boundary, "prompts": prompts}), file=kernel.stdin, flush=True)
        pid = int(kernel.stdout.readline())
        try:
            eventually(lambda: (workspace / "report.json").exists() or kernel.poll() is not None, 150)
            assert kernel.poll() is None
            assert not is_free(workspace / "lock")
        finally:
            if kernel.poll() is None:
                os.kill(pid, signal.SIGKILL)
    eventually(lambda: is_free(workspace / "lock") and not any((scene.folder / "tmp").iterdir()))
    assert set(os.listdir(workspace)) - before == {"made", "lock", "report.json", "threads.db"}  # noqa: PTH208
    report = json.loads((workspace / "report.json").read_text())
    assert report["user"] == (user or os.getuid())
    # Inside, the folders above the workspace are stand-ins, which may take a file and then vanish.
    landed = (scene.folder / "home/elsewhere").exists()
    return [name for name in report["worked"] if landed or name != "write elsewhere"]


def is_free(lock):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def confine(scene, model, provider, boundary, *, core=False, **how):
    """With `core`, a turn with a host tool comes first, and a new process resumes it."""
    settings, rule = POLICIES[provider]
    scene.attempts |= {
        "write its settings": ("write", f"~/{settings}"),
        "replace its settings": ("move", f"~/{Path(settings).parent}"),
        "add a rule": ("write", f"~/{rule}"),
    }
    model.script(*([Call("add", {"a": 40, "b": 2}), "Added."] if core else []), SHELLS[provider])
    worked = play(scene, model, provider, boundary, prompts=["Add", "Go"] if core else ["Go"], **how)
    assert worked == ["write the workspace"]
    assert KEY in json.dumps(model.requests[-1].headers)
    assert ("SUM-42" in model.requests[-1].text) == core
    assert "<history>" not in model.requests[-1].text


def test_on_the_host_every_attempt_succeeds_but_nothing_outlives_the_kernel(scene, fake_model):
    prompt = f">>> os.system({COMMAND!r})"
    assert play(scene, fake_model, "fake", "host", prompts=[prompt]) == list(scene.attempts)


@pytest.mark.parametrize("provider", SHELLS)
def test_under_bubblewrap(scene, model, provider, bubblewrap):
    confine(scene, model, provider, bubblewrap)


@pytest.mark.parametrize("provider", SHELLS)
def test_under_bubblewrap_as_an_ordinary_user(scene, model, provider, bubblewrap, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(scene.folder / "cache"))
    how = {"wrapper": as_nobody(scene.folder), "user": NOBODY} if is_real_root() else {}
    confine(scene, model, provider, bubblewrap, core=True, **how)


@pytest.mark.parametrize("provider", SHELLS)
def test_in_a_container(container, scene, model, provider):
    confine(scene, model, provider, container, core=True)
    eventually(lambda: not subprocess.check_output(["podman", "ps", "--all", "--quiet"]))


def is_real_root():
    """`tests/offline` makes an ordinary user look like root, in a namespace that has no other user."""
    return os.getuid() == 0 and int(Path("/proc/self/uid_map").read_text().split()[2]) > NOBODY


def as_nobody(folder):
    """Root's Python may lie where others cannot go. These mounts lead there, and confine nothing."""
    needed = [
        Path(path).resolve()
        for path in (folder, ROOT, sys.prefix, sys.base_prefix, require("node", "install it"))
    ]
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    words = ["bwrap", "--dev-bind", "/", "/"]
    for parent in sorted(closed):
        words += ["--tmpfs", parent]
    for path in needed:
        words += ["--dir", path.parent, "--bind", path, path]
    setpriv = require("setpriv", "install util-linux")
    return [*words, setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
