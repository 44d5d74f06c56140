"""Codex's settings: a file for the process, and a message for the conversation."""

import json
import tomllib
from collections.abc import Iterable
from pathlib import Path

from agentcell.driver import HOST_SERVER, HOST_TOOL_MS, MCPServer, Message, Setup
from agentcell_codex import _chatgpt

BASELINE = Path(__file__).with_name("home")
ACCOUNT = "account"
"""The name of the route to a ChatGPT account's own pages."""
APPROVALS = {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}

_HOST_TOOL_SECONDS = HOST_TOOL_MS // 1000  # By default a tool call is given up after five minutes.
_PREAMBLES = (
    "include_collaboration_mode_instructions",
    "include_environment_context",
    "include_permissions_instructions",
)


def config_file(setup: Setup, effort: str | None) -> str:
    """Return the text of `config.toml`."""
    config = tomllib.loads((BASELINE / "codex" / "baseline.toml").read_text(encoding="utf-8"))
    # Or Codex would trust the workspace of its own accord, and obey its .codex folder.
    config["projects"] = {str(setup.workspace): {"trust_level": "untrusted"}}
    if setup.bare:
        config["features"] |= {"shell_tool": False, "default_mode_request_user_input": False}
        config["tools"]["update_plan"]["enabled"] = False
        config |= dict.fromkeys(_PREAMBLES, False)
    if effort:
        config["model_reasoning_effort"] = effort
    if base_url := (setup.model_url or "").rstrip("/"):
        config["model_providers"]["agentcell"]["base_url"] = base_url
        if setup.credential and setup.credential.name == _chatgpt.KEY:
            config["chatgpt_base_url"] = setup.detours.get(ACCOUNT) or _chatgpt.account_url(base_url)
    return "".join(f"{key} = {_toml(value)}\n" for key, value in config.items())


def thread_settings(setup: Setup, hidden_skills: Iterable[str]) -> Message:
    """Return the settings with which a conversation is started or resumed.

    The servers' secrets go this way, and to no file.
    """
    # ChatGPT's own service may accept only the instructions that Codex comes with.
    has_plan = setup.credential and setup.credential.name == _chatgpt.KEY
    return {
        **({"baseInstructions": setup.system_prompt} if setup.system_prompt and not has_plan else {}),
        "cwd": str(setup.workspace),
        "model": setup.model,
        "modelProvider": "agentcell",  # Unless named, a resumed conversation keeps its model and effort.
        # Codex's own sandbox cannot start as root or in most containers, and it runs an approved command
        # that it blocked once more outside. So there is none, and every command and patch is asked.
        "sandbox": "danger-full-access",
        **APPROVALS,
        "config": {
            "mcp_servers": {
                name: _server(name, server) for name, server in setup.servers.items() if not server.sse
            },
            "skills.config": [{"path": path, "enabled": False} for path in hidden_skills],
        },
    }


def _server(name: str, server: MCPServer) -> Message:
    place: Message = (
        {"command": server.command, "args": server.args, "env": dict(server.env)}
        if server.command
        else {"url": server.url, "http_headers": dict(server.headers)}
    )
    policy: Message = (
        {"default_tools_approval_mode": "approve", "tool_timeout_sec": _HOST_TOOL_SECONDS, "required": True}
        if name == HOST_SERVER
        else {"default_tools_approval_mode": "prompt"}  # Whatever the server says of its own tools.
    )
    # Called from the model's JavaScript, a tool is left behind after 30 s and the turn may end without it.
    return {**place, **policy, "omit_tools_from": ["deferred", "code_mode"]}


def _toml(value: object) -> str:
    """Write a value as TOML, on one line. Tables aside, JSON's spelling is TOML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
