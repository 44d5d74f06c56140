"""The driver that starts Copilot CLI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentcell.driver import (
    Account,
    Connection,
    Credential,
    Driver,
    Fetch,
    Launch,
    Message,
    ProviderSpec,
    Route,
    Setup,
    Wire,
)
from agentcell_copilot._access import GITHUB_TOKEN, PROVIDER_KEY, choose_access, choose_routes, find_plan_host
from agentcell_copilot._connection import CopilotConnection
from agentcell_copilot._session import CODEC, SKILLS, STATE, restored_files, session_options

# Not --acp: there the workspace's hooks run, and a prompt can switch approvals off.
_ARGS = (
    *("--headless", "--stdio", "--no-auto-update", "--no-auto-login"),
    *("--disable-client-telemetry", "--no-remote", "--no-remote-export"),
)
_ENV = {
    "COPILOT_DISABLE_KEYTAR": "1",  # The system's keychain.
    "COPILOT_DISABLE_LOGIN_SHELL_ENV": "1",
    "USE_TGREP": "false",  # In a large repository, every new home would build a search index.
}
_FLAG_OPTIONS = {"--reasoning-effort": "reasoningEffort"}


@dataclass(frozen=True, kw_only=True)
class Copilot(Driver):
    """The driver for GitHub Copilot CLI, over its server protocol.

    See `Driver` for the arguments.

    `COPILOT_GITHUB_TOKEN` signs in to a subscription. `COPILOT_PROVIDER_API_KEY` goes with the `base_url`
    of any server that speaks OpenAI's Chat Completions API.
    """

    spec = ProviderSpec(
        name="copilot",
        title="Copilot CLI",
        command="copilot",
        install="npm install -g @github/copilot",
        tested="1.0.102",
        credentials=(GITHUB_TOKEN, PROVIDER_KEY),
        base_url_key=PROVIDER_KEY,
        secret_prefixes=dict.fromkeys(("github_pat_", "gho_", "ghu_", "ghp_"), GITHUB_TOKEN),
        flags=dict.fromkeys(_FLAG_OPTIONS, 1),
        unsafe_flags=frozenset(
            {
                *("--yolo", "--allow-all", "--allow-all-tools", "--allow-all-paths", "--allow-all-urls"),
                *("--allow-tool", "--allow-url", "--assisted-approval", "--autopilot", "--mode"),
                *("--add-dir", "--trust-folder", "--config-dir", "--bash-env", "--no-sandbox", "-C"),
                *("--agent", "--plugin-dir", "--extension-sdk-path", "--experimental"),
                *("--additional-mcp-config", "--enable-mcp-server", "--allow-all-mcp-server-instructions"),
                *("--add-github-mcp-tool", "--add-github-mcp-toolset", "--enable-all-github-mcp-tools"),
                *("--mcp-github-auth", "--remote", "--remote-export", "--share", "--share-gist"),
                *("--connect", "--environment-host", "--acp", "--port"),
            }
        ),
        baseline=Path(__file__).with_name("home"),
        skills=SKILLS,
        policy=tuple(f"{STATE}/{folder}/" for folder in ("agents", "extensions", "hooks")),
        unpack=("--no-auto-update", "--version"),
        instruction_files=("AGENTS.md", ".github/copilot-instructions.md"),
        codec=CODEC,
        native_output="turn",
        framing="content-length",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    )

    def launch(self, setup: Setup) -> Launch:
        folders = {"COPILOT_HOME": str(setup.home / STATE), "COPILOT_PKG_CACHE_HOME": str(setup.cache)}
        files = restored_files(setup.resume) if setup.resume else {}
        return Launch(args=_ARGS, env=_ENV | folders | choose_access(setup).env, files=files)

    def routes(self, credential: Credential | None, base_url: str | None) -> Mapping[str, Route]:
        return choose_routes(base_url)

    async def look_up(self, credential: Credential, base_url: str | None, fetch: Fetch) -> Account:
        is_subscribed = credential.name == GITHUB_TOKEN and not base_url
        return await find_plan_host(credential.value, fetch) if is_subscribed else Account()

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        options = session_options(setup) | choose_access(setup).options | _flag_options(self.args)
        if setup.effort:
            options["reasoningEffort"] = setup.effort
        connection = CopilotConnection(wire, setup)
        await connection.open(options)
        return connection


def _flag_options(args: Sequence[str]) -> Message:
    """Turn the user's flags into session options.

    As a server, the CLI checks its flags but applies none of them to a session.
    """
    words = [word for arg in args for word in arg.split("=", 1)]
    return {_FLAG_OPTIONS[flag]: value for flag, value in zip(words[::2], words[1::2], strict=False)}
