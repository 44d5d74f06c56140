"""One file of MCP servers, which works and fails alike on every provider."""

import json
import re
import shutil
import sys
from ast import literal_eval

import pytest

import small_servers
from agentcell.testing import Call
from support import notices

TOKEN = "a-made-up-token-of-a-server"
CRASH = "import os, atexit; atexit.register(os.write, 2, b'Bye'); raise OSError('no ' + os.environ['db.url'])"


@pytest.mark.parametrize("provider", ["api", "claude", "codex", "copilot", "gemini"])
def test_a_file_of_servers_works_and_fails_alike(make, model, store, provider, tmp_path, monkeypatch):
    for name, value in {"API_TOKEN": TOKEN, "WORD": "pa$HOME${HOME}", "SHORT": "hunter2"}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "tools").mkdir()
    shutil.copy(small_servers.__file__, tmp_path / "tools" / "server.py")
    with small_servers.Remote() as remote:
        near = {"command": sys.executable, "args": ["-S", "server.py", "${WORD}"], "env": {"WORD": "${WORD}"}}
        servers = {
            "near": {**near, "cwd": "../tools"},
            "far": {
                "url": f"{remote.url}/mcp",
                "headers": {"Authorization": "Bearer ${API_TOKEN}", "X": "${WORD}"},
            },
            "old": {"type": "sse", "url": f"{remote.url}/events"},
            "locked": {"url": remote.url + "/locked/${SHORT}"},
            "crash": {"command": sys.executable, "args": ["-S", "-c", CRASH], "env": {"db.url": "${SHORT}"}},
            "absent": {"command": "./no-such-server"},
        }
        (file := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        model.script([Call("near"), Call("far"), Call("old")], "Done.")
        agent = make(model.driver(provider), mcp=file, approve="all", boundary="auto")
        result = agent.thread("main").run("Go")
    said = repr(result.transcript.steps)
    assert "NEAR tools pa$HOME${HOME} pa$HOME${HOME}" in said
    assert "FAR [redacted]" in said
    assert remote.authorizations == {f"Bearer {TOKEN}"}
    assert TOKEN not in repr((result.raw, list(result.transcript), store.checkpoint(result.id).files))
    assert "hunter2" not in repr((result.services, notices(result)))
    assert any("far has a $ in its value" in text for text in notices(result)) == (provider != "api")
    causes = {text.split()[3]: text.partition("(")[2] for text in notices(result) if "not available" in text}
    assert causes.pop("crash") == "exit code 1: OSError: no [redacted])."
    assert re.search(
        "no-such-server.*(not found|No such file)|No such file.*no-such-server", causes.pop("absent")
    )
    assert causes.pop("locked").startswith(f"HTTP 401 from {remote.url}/locked/[redacted]: it needs")
    assert (list(causes), "OLD" in said) == ((["old"], False) if provider == "codex" else ([], True))


def test_a_cwd_shows_no_folder_of_the_user_s_and_the_advice_starts_its_server(make, fake_model, home):
    (workspace := home / "project" / "notebooks").mkdir(parents=True)
    folders = {"home": home, "login": home / ".codex", "project": workspace.parent, "own": home / "own"}
    for folder in folders.values():
        folder.mkdir(exist_ok=True)
        shutil.copy(small_servers.__file__, folder / "server.py")
    entry = {"command": sys.executable, "args": ["-S", "server.py", "a"], "env": {"WORD": "b"}}
    servers = {name: {**entry, "cwd": str(folder)} for name, folder in folders.items()}
    servers["root"] = {**entry, "cwd": "/", "args": ["-c", f"open('{home}/server.py')"]}

    def failures(mcp, boundary):
        agent = make(fake_model.driver("api"), mcp=mcp, workspace=workspace, boundary=boundary)
        return {text.split()[3]: text for text in notices(agent.run("Go"))}

    told = failures(servers, "bubblewrap")
    assert sorted(told) == ["home", "login", "project", "root"]
    assert f"The boundary hides {home}/server.py from it" in told["home"]
    assert f"The boundary hides {home}/.codex/server.py from it" in told["login"]
    assert f"The boundary hides {workspace.parent} from it" in told["project"]
    advised = literal_eval(told["project"].rpartition("boundary=")[2].rstrip("."))
    assert failures({"project": servers["project"]}, advised) == {}
