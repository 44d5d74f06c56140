"""The driver that starts Gemini CLI.

It connects to MCP servers only in a workspace that it trusts, and from such a workspace it takes hooks,
servers and settings. But it reads them only where the process starts, and for `session/new`. So it starts
in a folder of its home, and always loads a session, even an empty one.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentcell.driver import (
    HOST_SERVER,
    HOST_TOOL_MS,
    MODEL,
    Connection,
    Credential,
    Driver,
    Launch,
    ProviderSpec,
    Route,
    Setup,
    Wire,
)
from agentcell_gemini._context import CONTEXT, SKILLS, check_own_context, list_skills, verbatim
from agentcell_gemini._effort import EFFORTS, model_configs
from agentcell_gemini._journal import CODEC, JOURNAL, PROJECT, SESSION, first_content
from agentcell_gemini._session import GeminiSession

_START = "start"
_SYSTEM_PROMPT = f"{_START}/system.md"
_SERVICES = {
    "GEMINI_API_KEY": (
        "gemini-api-key",
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    ),
    "GOOGLE_API_KEY": ("vertex-ai", "GOOGLE_VERTEX_BASE_URL", "https://aiplatform.googleapis.com"),
}
"""By credential: the CLI's name for that way to sign in, its variable for a base URL, and the default."""
_REQUESTS = (r"POST /v1\w*/(publishers/google/)?models/[^/]+:((streamG|g)enerateContent|countTokens)",)
_ENV = {
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "GEMINI_CLI_NO_RELAUNCH": "1",  # One process, not two.
    "GEMINI_FORCE_FILE_STORAGE": "true",  # Or it would look in the user's keychain.
}


@dataclass(frozen=True, kw_only=True)
class Gemini(Driver):
    """The driver for Gemini CLI, over the Agent Client Protocol.

    See `Driver` for the arguments.
    """

    spec = ProviderSpec(
        name="gemini",
        title="Gemini CLI",
        command="gemini",
        install="npm install -g @google/gemini-cli",
        tested="0.72.0",
        credentials=tuple(_SERVICES),
        unsafe_flags=frozenset(
            {
                *("-y", "--yolo", "--approval-mode", "--allowed-tools", "--policy", "--admin-policy"),
                *("--skip-trust", "--include-directories", "--allowed-mcp-server-names"),
                *("-e", "--extensions", "-s", "--sandbox", "-w", "--worktree", "-d", "--debug"),
                *("--raw-output", "--accept-raw-output-risk", "--fake-responses", "--record-responses"),
            }
        ),
        baseline=Path(__file__).with_name("home"),
        skills=SKILLS,
        policy=(f"{_START}/", CONTEXT, ".gemini/policies/", ".gemini/extensions/", ".gemini/commands/"),
        managed=("/etc/gemini-cli",),
        instruction_files=("AGENTS.md",),  # It reads GEMINI.md by itself.
        codec=CODEC,
        efforts=EFFORTS,
    )

    def launch(self, setup: Setup) -> Launch:
        assert setup.credential is not None
        check_own_context(setup.workspace)
        auth_type, url_variable, _ = _SERVICES[setup.credential.name]
        settings: dict[str, Any] = {"security": {"auth": {"selectedType": auth_type}}}
        if setup.bare:  # One is left, or the CLI would send the model a set of tools that is empty.
            settings["tools"] = {"core": ["list_directory"]}
        if setup.effort:
            settings["modelConfigs"] = model_configs(setup.effort)
        if host := setup.servers.get(HOST_SERVER):  # Here, since the protocol has no trust and no time-out.
            server = {"httpUrl": host.url, "headers": dict(host.headers)}
            settings["mcpServers"] = {HOST_SERVER: {**server, "trust": True, "timeout": HOST_TOOL_MS}}
        files = {
            f"{_START}/.gemini/settings.json": json.dumps(settings).encode(),
            f"{_START}/.gemini/.env": b"",  # Or the CLI would search on, up to the shared temporary folder.
            ".gemini/projects.json": json.dumps({"projects": {str(setup.workspace): PROJECT}}).encode(),
            CONTEXT: verbatim(setup.instructions).encode(),
            JOURNAL: first_content(setup.resume),
        }
        env = {**_ENV, setup.credential.name: setup.credential.value}
        if setup.system_prompt:
            files[_SYSTEM_PROMPT] = setup.system_prompt.encode()
            env["GEMINI_SYSTEM_MD"] = str(setup.home / _SYSTEM_PROMPT)
        if setup.model_url:
            env[url_variable] = setup.model_url
        args = ["--acp", *([f"--model={setup.model}"] if setup.model else [])]
        return Launch(args=args, env=env, files=files, cwd=setup.home / _START)

    def routes(self, credential: Credential | None, base_url: str | None) -> Mapping[str, Route]:
        assert credential is not None
        return {MODEL: Route(base_url or _SERVICES[credential.name][2], _REQUESTS)}

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        list_skills(setup.home)  # They are not in the home yet at launch.
        session = GeminiSession(wire, setup)
        others = {name: server for name, server in setup.servers.items() if name != HOST_SERVER}
        await session.open(others, load=SESSION)
        return session
