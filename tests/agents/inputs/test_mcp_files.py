"""Files of MCP servers, in the shapes that their own clients write."""

import json

import pytest

from agentcell import UsageError
from agentcell.agents.inputs.mcp_config import load_servers
from agentcell.driver import MCPServer
from agentcell.workcell.redaction import Redactor, secrets_of

TOKEN = "a-made-up-token-of-a-server"
URL = "http://127.0.0.1:1/mcp"
REMOTE = MCPServer(URL, {"Authorization": f"Bearer {TOKEN}"}, secrets=(TOKEN,))
FILES = {
    ".mcp.json": """{"mcpServers": {
        "remote": {"type": "http", "url": "${BASE:-http://127.0.0.1:1}/mcp",
                   "headers": {"Authorization": "Bearer ${API_TOKEN}"}},
        "local": {"command": "serve", "args": ["--port", 80], "cwd": "tools", "env": {"PASS": "a$B"}}}}""",
    ".vscode/mcp.json": """{ // Ours
        "inputs": [{"id": "api-token", "type": "promptString", "password": true},],
        "servers": { /* both */
          "remote": {"url": "http://127.0.0.1:1/mcp",
                     "headers": {"Authorization": "Bearer ${input:api-token}"}},
          "local": {"type": "stdio", "command": "serve", "args": ["--port", "80",], "dev": {"watch": "*.py"},
                    "cwd": "${workspaceFolder}${/}tools", "env": {"PASS": "a$B"}},
        },}""",
    ".vscode/settings.json": """{"editor.tabSize": 2, "mcp": {"servers": {
        "remote": {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer $API_TOKEN"}},
        "local": {"command": "serve", "args": ["--port", "80"], "cwd": "tools", "env": {"PASS": "a$B"}}}}}""",
    ".cursor/mcp.json": """{"mcpServers": {
        "remote": {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer ${env:API_TOKEN}"}},
        "local": {"command": "serve", "args": ["--port", "80"], "cwd": "tools", "env": {"PASS": "a$B"},
                  "autoApprove": [], "disabledTools": [], "url": null}}}""",
    ".gemini/settings.json": """{"theme": "Default", "mcp": {"excluded": ["off"]}, "mcpServers": {
        "remote": {"httpUrl": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer $API_TOKEN"}},
        "off": {"command": "$UNSET"},
        "local": {"command": "serve", "args": ["--port", "80"], "cwd": "./tools",
                  "env": {"PASS": "${UNSET:-a$B}"}, "trust": true, "timeout": 5000}}}""",
    ".codex/config.toml": """model = "any"
        [mcp_servers.remote]
        url = "http://127.0.0.1:1/mcp"
        bearer_token_env_var = "API_TOKEN"
        [mcp_servers.off]
        command = "serve"
        enabled = false
        [mcp_servers.local]
        command = "serve"
        args = ["--port", "80"]
        cwd = "tools"
        startup_timeout_sec = 20
        env = { PASS = "a$B" }""",
}


@pytest.fixture(autouse=True)
def token(home, monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)


@pytest.fixture
def load(workspace):
    def load(content, name="mcp.json", tell=pytest.fail):
        (file := workspace / name).parent.mkdir(exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        file.write_text(text, encoding="utf-8-sig", newline="\r\n")
        return load_servers(file, workspace, tell)

    return load


@pytest.mark.parametrize("name", FILES)
def test_every_client_s_file_gives_the_same_servers(load, workspace, name):
    local = MCPServer(command="serve", args=("--port", "80"), env={"PASS": "a$B"}, cwd=f"{workspace}/tools")
    assert load(FILES[name], name) == {"remote": REMOTE, "local": local}


def test_variables_come_from_an_env_file_and_paths_are_not_masked(load, workspace, home):
    (workspace / ".env").write_text("# Ours\nexport KEY='a b'\nOWN=lost\n")
    entry = {"command": "serve", "args": ["${HOME}"], "envFile": ".env", "env": {"OWN": "kept"}}
    [server] = load({"one": entry}).values()
    assert (server.env, server.args) == ({"KEY": "a b", "OWN": "kept"}, (str(home),))
    assert server.secrets == ("a b", "lost")


@pytest.mark.parametrize("value", ["mysql://root:made-up@db/a", "redis://:made-up@db", '{"key":\n"made-up"}'])
def test_a_value_is_masked_whatever_it_looks_like(load, monkeypatch, value):
    monkeypatch.setenv("DB", value)
    servers = load({"one": {"command": "serve", "args": ["${UNSET:-${DB}}"]}})
    assert servers["one"].args == (value,)
    assert Redactor(secrets_of(None, servers.values())).text(json.dumps([value])) == '["[redacted]"]'


@pytest.mark.parametrize("name", [".mcp.json", ".vscode/mcp.json"])
def test_a_project_s_server_starts_in_the_project_and_not_beside_the_notebook(load, workspace, name):
    entry = {"command": "serve", "args": ["./sales.db", "${PWD}", "${CLAUDE_PROJECT_DIR}"]}
    [server] = load({"one": entry}, f"../{name}").values()
    assert (server.cwd, *server.args[1:]) == (str(workspace.parent),) * 3
    assert load({"one": entry}, "../other.json")["one"].cwd == ""


def test_cursor_s_command_may_have_its_arguments(load):
    [server] = load({"one": {"command": "npx -y 'a b'", "args": ["c"]}}, ".cursor/mcp.json").values()
    assert (server.command, server.args) == ("npx", ("-y", "a b", "c"))


def test_what_a_client_passes_over_is_a_notice(load):
    told = []
    servers = load(
        {"io.github.ada/My Maps": {"url": "http://127.0.0.1:1/sse", "oauth": {}}}, tell=told.append
    )
    assert servers == {"io-github-ada-My-Maps": MCPServer("http://127.0.0.1:1/sse", sse=True)}
    assert told == ["These settings of the MCP server io.github.ada/My Maps have no effect here: oauth."]


def test_nothing_is_filled_in_outside_a_file(workspace):
    told, headers = [], {"Authorization": "Bearer ${API_TOKEN}"}
    servers = load_servers({"one": {"url": URL, "headers": headers}}, workspace, told.append)
    assert servers == {"one": MCPServer(URL, headers)}
    assert "take the value from os.environ" in told[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.json",
            {"one": {"url": URL, "headers": {"A": "SECRET ${UNSET}"}}},
            "variable UNSET, which is not",
        ),
        ("a.json", {"one": {"command": "a", "args": ["${input:db-key}"]}}, "needs the variable DB_KEY"),
        ("a.toml", f'[mcp_servers.one]\nurl = "{URL}"\nbearer_token_env_var = "UNSET"', "variable UNSET"),
        ("a.toml", '[mcp_servers.one]\ncommand = "a"\ndisabled_tools = ["drop"]', "'disabled_tools', which"),
        ("a.json", {"a b": {"command": "a"}, "a/b": {"command": "b"}}, "would be called 'a-b'"),
        ("a.json", {"one": {"command": "a", "envFile": "gone"}}, "Cannot read .*gone"),
        ("a.json", '{"one":\n {"env": "SECRET" "b"}}', "not valid JSON: line 2"),
        ("a.json", {"one": {"url": URL, "headers": {"A": "Bearer\xa0SECRET"}}}, "invisible character"),
        ("a.json", {"one": {"command": "${config:python.path}"}}, "only VS Code knows"),
        ("a.json", {"editor.tabSize": 2}, 'has no "mcpServers"'),
        ("a.toml", 'key = "SECRET', "not valid TOML"),
        ("a.toml", 'model = "any"', r"has no \[mcp_servers"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(load, name, content, message):
    with pytest.raises(UsageError, match=message) as failure:
        load(content, name)
    assert "SECRET" not in str(failure.value)
