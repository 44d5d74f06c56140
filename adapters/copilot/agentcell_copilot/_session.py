"""A Copilot session: the options that open it, and the files that restore it."""

from collections.abc import Callable

from agentcell.driver import HOST_SERVER, Checkpoint, MCPServer, Message, Setup
from agentcell.errors import ResumeError

CODEC = "copilot-events"
STATE = "copilot"
SKILLS = f"{STATE}/skills"
OUTPUTS = "outputs"
"""The folder of the home where the CLI leaves long tool results for the model to read."""

_VERSION = 1
_EVENTS = "events.jsonl"
_TODOS = "session.db"
_LONGEST_TIMER_MS = 2**31 - 1  # 24 days. By default a tool call is given up after three minutes.
_OPTIONS = {
    "clientName": "agentcell",
    "streaming": True,
    "requestPermission": True,
    "requestUserInput": True,
    "enableSessionTelemetry": False,
    "includedBuiltinSkills": [],
    "envValueMode": "direct",  # Or an MCP server's `env` values are taken for names of variables.
    # Nothing of the workspace configures the agent. The core brings its instruction files.
    "enableFileHooks": False,
    "enableConfigDiscovery": False,
    "enableHostGitOperations": False,
    "enableOnDemandInstructionDiscovery": False,
    "skipCustomInstructions": True,
    # These would reach GitHub with the user's token. A server ignores --disable-builtin-mcps.
    "disabledMcpServers": ["github-mcp-server", "githubiq"],
    "excludedTools": ["semantic_code_search"],
    "customAgentsLocalOnly": True,
    # What these keep would be lost with the home.
    "enableSessionStore": False,
    "memory": {"enabled": False},
    "mcpOAuthTokenStorage": "in-memory",
}


def session_options(setup: Setup) -> Message:
    """For `session.create` and `session.resume` alike: a session does not remember them."""
    return {
        **_OPTIONS,
        "workingDirectory": str(setup.workspace),
        "systemMessage": {"mode": "append", "content": setup.instructions},
        "skillDirectories": [str(setup.home / SKILLS)],
        "largeOutput": {"outputDir": str(setup.home / OUTPUTS)},
        "mcpServers": {name: _server(name, server) for name, server in setup.servers.items()},
    }


def _server(name: str, server: MCPServer) -> Message:
    config: Message = {"tools": ["*"], "deferTools": "never"}
    if name == HOST_SERVER:
        config["timeout"] = _LONGEST_TIMER_MS
    if server.command:
        return config | {"command": server.command, "args": server.args, "env": dict(server.env)}
    return config | {"type": "http", "url": server.url, "headers": dict(server.headers)}


def capture(session: str, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
    """The conversation, and the database that holds the agent's plan, if it made one."""
    files = {name: data for name in (_EVENTS, _TODOS) for data in read(_path(session, name)).values()}
    events = files.get(_EVENTS, b"")
    whole_lines = events[: events.rfind(b"\n") + 1]
    return Checkpoint(CODEC, _VERSION, files | {_EVENTS: whole_lines}, {"session": session})


def restored_files(checkpoint: Checkpoint) -> dict[str, bytes]:
    """Forks keep their session's id, since each has a home of its own."""
    if checkpoint.version != _VERSION:
        raise ResumeError("its checkpoint is from a newer agentcell")
    return {_path(checkpoint.state["session"], name): data for name, data in checkpoint.files.items()}


def _path(session: str, name: str) -> str:
    return f"{STATE}/session-state/{session}/{name}"
