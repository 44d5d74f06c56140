"""The options that open a Copilot session, and the files that restore it."""

from collections.abc import Callable

from agentcell.driver import HOST_SERVER, HOST_TOOL_MS, Checkpoint, MCPServer, Message, Setup, whole_lines

CODEC = "copilot-events"
STATE = "copilot"
SKILLS = f"{STATE}/skills"
OUTPUTS = "outputs"
"""The folder of the home where the CLI leaves long tool results for the model to read."""

_VERSION = 1
_EVENTS = "events.jsonl"
_TODOS = "session.db"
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
    """Return the options for both `session.create` and `session.resume`. A session does not remember them."""
    return {
        **_OPTIONS,
        **({"availableTools": []} if setup.bare else {}),
        "hooks": bool(setup.servers.keys() - {HOST_SERVER}),  # Ours, on the wire: see `Permissions`.
        "workingDirectory": str(setup.workspace),
        "systemMessage": _system_message(setup),
        "skillDirectories": [str(setup.home / SKILLS)],
        "largeOutput": {"outputDir": str(setup.home / OUTPUTS)},
        "mcpServers": {name: _server(name, server) for name, server in setup.servers.items()},
    }


def _system_message(setup: Setup) -> Message:
    if setup.system_prompt:
        return {"mode": "replace", "content": f"{setup.system_prompt}\n\n{setup.instructions}".strip()}
    return {"mode": "append", "content": setup.instructions}


def _server(name: str, server: MCPServer) -> Message:
    config: Message = {"tools": ["*"], "deferTools": "never"}
    if name == HOST_SERVER:
        config["timeout"] = HOST_TOOL_MS  # The default is three minutes.
    if server.command:
        return config | {"command": server.command, "args": server.args, "env": dict(server.env)}
    return config | {
        "type": "sse" if server.sse else "http",
        "url": server.url,
        "headers": dict(server.headers),
    }


def capture(session: str, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
    """Return the conversation, and the database that holds the agent's plan, if it made one."""
    files = {name: data for name in (_EVENTS, _TODOS) for data in read(_path(session, name)).values()}
    files[_EVENTS] = whole_lines(files.get(_EVENTS, b""))
    return Checkpoint(CODEC, _VERSION, files, {"session": session})


def restored_files(checkpoint: Checkpoint) -> dict[str, bytes]:
    """Return a checkpoint's files, by their paths in the home.

    Forks keep their session's id, since each has a home of its own.
    """
    checkpoint.require(_VERSION, "session")
    return {_path(checkpoint.state["session"], name): data for name, data in checkpoint.files.items()}


def _path(session: str, name: str) -> str:
    return f"{STATE}/session-state/{session}/{name}"
