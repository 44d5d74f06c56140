"""The driver that starts Claude Code."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agentcell.driver import (
    HOST_SERVER,
    HOST_TOOL_MS,
    MODEL,
    Account,
    Connection,
    Credential,
    Driver,
    Fetch,
    Launch,
    MCPServer,
    Message,
    ProviderSpec,
    Route,
    Setup,
    Wire,
)
from agentcell.errors import UsageError
from agentcell_claude._connection import CODEC, ClaudeConnection, restored_files
from agentcell_claude._output import schema_argument
from agentcell_claude._policy import API, OAUTH_TOKEN, fetch_policy, restrictions

_BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_SUBSCRIPTION_TERMS = (
    "Anthropic does not permit other tools to route requests through a Claude subscription, so this token "
    "may put your account at risk. Use an API key. See https://code.claude.com/docs/en/legal-and-compliance"
)
_MESSAGES = ("POST /v1/messages(/count_tokens)?",)
_BEDROCK = ("POST /model/[^/]+/(invoke|invoke-with-response-stream|count-tokens)",)
# Leaves out those that schedule work, or reach other machines and sessions.
_TOOLS = (
    "Bash,Read,Edit,Write,Glob,Grep,WebFetch,WebSearch,Agent,Skill,TodoWrite,"
    "AskUserQuestion,EnterPlanMode,ExitPlanMode"
)
_ARGS = (
    *("--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"),
    *("--include-partial-messages", "--thinking-display=summarized"),
    *("--permission-prompt-tool=stdio", "--permission-mode=default"),
    # Or the workspace's hooks and MCP servers would run, and its settings could send the key elsewhere.
    *("--setting-sources=user", "--strict-mcp-config"),
    "--system-prompt-snapshot=off",  # Or a resumed conversation would keep its first instructions.
    f"--allowedTools=mcp__{HOST_SERVER}",  # The core asks about these itself.
)
_ENV = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # When one ends, the CLI starts a turn by itself.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # It would be lost with the home.
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1",
    "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
    "CLAUDE_CODE_ENABLE_TASKS": "0",  # With the line above: plans come whole, from TodoWrite.
    "CLAUDE_CODE_MAX_RETRIES": "4",  # Some 8 s. The default of 10 takes three minutes.
    "MAX_STRUCTURED_OUTPUT_RETRIES": "2",
    "DISABLE_AUTOUPDATER": "1",
}


@dataclass(frozen=True, kw_only=True)
class Claude(Driver):
    """The driver for Claude Code, over its `stream-json` wire.

    See `Driver` for the other arguments.

    Args:
        region: The AWS region, for an Amazon Bedrock key. Without it, `AWS_REGION`, else `us-east-1`.
    """

    region: str | None = None

    spec = ProviderSpec(
        name="claude",
        title="Claude Code",
        command="claude",
        install='pip install "agentcell[claude]"',
        tested="2.1.358",
        bundled="claude_agent_sdk/_bundled/claude",
        credentials=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", OAUTH_TOKEN, _BEDROCK_KEY),
        cautions={OAUTH_TOKEN: _SUBSCRIPTION_TERMS},
        secret_prefixes={
            "sk-ant-oat": OAUTH_TOKEN,
            **dict.fromkeys(("ABSK", "bedrock-api-key-"), _BEDROCK_KEY),
        },
        flags={"--effort": 1, "--fallback-model": 1, "--max-budget-usd": 1, "--max-turns": 1},
        unsafe_flags=frozenset(
            {
                *(
                    "--dangerously-skip-permissions",
                    "--allow-dangerously-skip-permissions",
                    "--permission-mode",
                ),
                *("--allowedTools", "--allowed-tools", "--permission-prompt-tool", "--permission-prompts"),
                *("--settings", "--managed-settings", "--setting-sources", "--mcp-config", "--agents"),
                *("--plugin-dir", "--plugin-url", "--channels", "--dangerously-load-development-channels"),
                *("--add-dir", "--chrome", "--ide", "--cloud", "--remote-control", "--teleport", "--sdk-url"),
            }
        ),
        baseline=Path(__file__).with_name("home"),
        skills="claude/skills",
        policy=("mcp.json", "instructions.md", "claude/agents/", "claude/commands/", "claude/plugins/"),
        managed=("/etc/claude-code",),
        instruction_files=("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
        codec=CODEC,
        native_output="process",
        efforts=("low", "medium", "high", "xhigh", "max"),
    )

    def launch(self, setup: Setup) -> Launch:
        servers = {name: _server(name, server) for name, server in setup.servers.items()}
        # In files, because arguments are public and short.
        files = {
            "mcp.json": json.dumps({"mcpServers": servers}).encode(),
            "instructions.md": setup.instructions.encode(),
        }
        args = [*_ARGS, f"--tools={'' if setup.bare else _TOOLS}", f"--mcp-config={setup.home / 'mcp.json'}"]
        env = {**_ENV, **self._access(setup), "CLAUDE_CONFIG_DIR": str(setup.home / "claude")}
        if setup.system_prompt:
            args.append(f"--system-prompt={setup.system_prompt}")
        if setup.instructions:
            args.append(f"--append-system-prompt-file={setup.home / 'instructions.md'}")
        if setup.model:
            args.append(f"--model={setup.model}")
        if setup.effort:
            if any(arg.partition("=")[0] == "--effort" for arg in self.args):  # That one would win.
                raise UsageError("The effort is given twice. Take --effort out of the driver's args.")
            args.append(f"--effort={setup.effort}")
        if setup.output_schema:
            args.append(f"--json-schema={schema_argument(setup.output_schema)}")
        if setup.detours:  # The CLI cannot reach Anthropic's list of sites, and would fetch no page at all.
            args.append('--settings={"skipWebFetchPreflight": true}')
        if policy := restrictions(setup.account.settings):
            args.append(f"--managed-settings={json.dumps(policy)}")
        if setup.resume:
            session, transcript = restored_files(setup.resume)
            files |= transcript
            args.append(f"--resume={session}")
        return Launch(args=args, env=env, files=files)

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        return ClaudeConnection(wire, setup)

    def routes(self, credential: Credential | None, base_url: str | None) -> Mapping[str, Route]:
        if credential and credential.name == _BEDROCK_KEY:
            return {
                MODEL: Route(base_url or f"https://bedrock-runtime.{self._region}.amazonaws.com", _BEDROCK)
            }
        return {MODEL: Route(base_url or API, _MESSAGES)}

    async def look_up(self, credential: Credential, base_url: str | None, fetch: Fetch) -> Account:
        is_direct = (base_url or API).rstrip("/") == API
        return await fetch_policy(credential, fetch) if is_direct else Account()

    @property
    def _region(self) -> str:
        return self.region or os.environ.get("AWS_REGION") or "us-east-1"

    def _access(self, setup: Setup) -> dict[str, str]:
        """Return the variables that say where the model is, and with which key."""
        env = {setup.credential.name: setup.credential.value} if setup.credential else {}
        address = "ANTHROPIC_BASE_URL"
        if _BEDROCK_KEY in env:
            address = "ANTHROPIC_BEDROCK_BASE_URL"
            env |= {
                "CLAUDE_CODE_USE_BEDROCK": "1",
                "AWS_REGION": self._region,
                "AWS_EC2_METADATA_DISABLED": "true",  # The machine's own role is not the credential given.
            }
        return env | ({address: setup.model_url} if setup.model_url else {})


def _server(name: str, server: MCPServer) -> Message:
    place: Message = (
        {"type": "stdio", "command": server.command, "args": server.args, "env": dict(server.env)}
        if server.command
        else {"type": "sse" if server.sse else "http", "url": server.url, "headers": dict(server.headers)}
    )
    patience = {"timeout": HOST_TOOL_MS} if name == HOST_SERVER else {}  # The default is five minutes.
    return {**place, **patience, "alwaysLoad": True}  # Or the model would have to search for its tools.
