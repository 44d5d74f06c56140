"""The driver that starts Codex."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agentcell.driver import MODEL, Connection, Credential, Driver, Launch, ProviderSpec, Route, Setup, Wire
from agentcell_codex import _chatgpt
from agentcell_codex._connection import CODEC, CodexConnection, restored_files
from agentcell_codex._settings import ACCOUNT, BASELINE, config_file

_REQUESTS = ("POST /responses", "GET /models")
_ACCOUNT_REQUESTS = ("GET /wham/(config/bundle|accounts/check|settings/user)",)
"""With these, a ChatGPT workspace's policy reaches Codex. It will not start without that."""


@dataclass(frozen=True, kw_only=True)
class Codex(Driver):
    """The driver for Codex, over the wire of `codex app-server`.

    See `Driver` for the other arguments.

    Args:
        effort: How hard the model reasons, such as `"low"` or `"high"`, if not as it does by default.
            The `effort` of an Agent, a call or a cell wins over it.
        issuer: The server that signs a ChatGPT subscription in, and renews that sign-in.
    """

    spec = ProviderSpec(
        name="codex",
        title="Codex",
        command="codex",
        install='pip install "agentcell[codex]"',
        tested="0.173.0",
        bundled="codex_cli_bin/bin/codex",
        credentials=("OPENAI_API_KEY", _chatgpt.KEY),
        browser_key=_chatgpt.KEY,
        cautions={_chatgpt.KEY: _chatgpt.CAUTION},
        unsafe_flags=frozenset(
            {
                *("--dangerously-bypass-approvals-and-sandbox", "--yolo", "--full-auto", "--approve-for-me"),
                *("-a", "--ask-for-approval", "-s", "--sandbox", "--dangerously-bypass-hook-trust"),
                *("-c", "--config", "--enable", "--disable", "-p", "--profile", "--cloud-skills-snapshot"),
                *("-C", "--cd", "--add-dir", "--search", "--listen", "--code-mode-host"),
                *("--remote", "--remote-auth-token-env", "--remote-control"),
            }
        ),
        baseline=BASELINE,
        skills="codex/skills",
        policy=("codex/config.toml", "codex/AGENTS.md", "codex/rules/"),
        managed=("/etc/codex",),
        codec=CODEC,
        native_output="turn",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    )

    effort: str | None = None
    issuer: str = "https://auth.openai.com"

    def launch(self, setup: Setup) -> Launch:
        files = {
            "codex/config.toml": config_file(setup, setup.effort or self.effort).encode(),
            # A resumed conversation hears of changes to this file, but not of new `developerInstructions`.
            "codex/AGENTS.md": setup.instructions.encode(),
            **(restored_files(setup.resume) if setup.resume else {}),
        }
        # Strict, so that a release that has renamed one of our restrictions does not run without it.
        args = ["app-server", "--strict-config"]
        return Launch(args=args, env={"CODEX_HOME": str(setup.home / "codex")}, files=files)

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        connection = CodexConnection(wire, setup)
        await connection.greet()
        return connection

    def routes(self, credential: Credential | None, base_url: str | None) -> Mapping[str, Route]:
        if not (credential and credential.name == _chatgpt.KEY):
            return {MODEL: Route(base_url or "https://api.openai.com/v1", _REQUESTS)}
        url = base_url or "https://chatgpt.com/backend-api/codex"
        return {MODEL: Route(url, _REQUESTS), ACCOUNT: Route(_chatgpt.account_url(url), _ACCOUNT_REQUESTS)}

    def placeholder(self, credential: Credential) -> str:
        """Return a stand-in for the credential.

        That of a ChatGPT token keeps its claims, which Codex reads. Without their signature they open
        nothing.
        """
        if credential.name != _chatgpt.KEY:
            return super().placeholder(credential)
        return ".".join([*credential.value.split(".")[:-1], secrets.token_urlsafe(24)])

    def sign_in(self, say: Callable[[str], None]) -> Credential:
        return _chatgpt.sign_in(self.issuer, say)

    def renew(self, credential: Credential) -> Credential:
        return _chatgpt.renew(self.issuer, credential)
