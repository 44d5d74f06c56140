"""The choice between the two ways to a model: a Copilot subscription, or the user's own provider."""

import re
from dataclasses import dataclass, field

from agentcell.driver import MODEL, Account, Fetch, Message, ProviderError, Route, Setup
from agentcell.errors import CredentialError

GITHUB_TOKEN = "COPILOT_GITHUB_TOKEN"
PROVIDER_KEY = "COPILOT_PROVIDER_API_KEY"

_DEFAULT_MODEL = "gpt-4.1"  # For an own provider the CLI has no default, and will not start without one.
_ACCOUNT = "account"
_GITHUB = "https://api.github.com"
_PLAN_HOST = re.compile(r"https://([a-z0-9-]+\.)+githubcopilot\.com")
_SUBSCRIPTION = {
    MODEL: Route(
        "https://api.githubcopilot.com",
        (
            "POST /(chat/completions|responses|v1/messages)",
            "GET /models",
            "POST /(auto|models/session(/intent)?)",
        ),
    ),
    _ACCOUNT: Route(
        _GITHUB, ("GET /copilot_internal/(user|managed_settings|content_exclusion|team_customizations)",)
    ),
}
_URL_VARIABLES = {MODEL: "COPILOT_API_URL", _ACCOUNT: "COPILOT_DEBUG_GITHUB_API_URL"}


@dataclass(frozen=True)
class Access:
    """The variables and session options with which the CLI reaches its model.

    The secret is among the `options`, so no process has it in its environment.
    """

    env: dict[str, str]
    options: Message = field(repr=False)


def choose_routes(base_url: str | None) -> dict[str, Route]:
    return {MODEL: Route(base_url, ("POST /chat/completions",))} if base_url else _SUBSCRIPTION


async def find_plan_host(token: str, fetch: Fetch) -> Account:
    """Find the host of the subscription's plan. A company's firewall may allow that one alone."""
    match await fetch(f"{_GITHUB}/copilot_internal/user", {"authorization": f"Bearer {token}"}):
        case {"endpoints": {"api": str(url)}} if _PLAN_HOST.fullmatch(url.rstrip("/")):
            return Account(urls={MODEL: url})
        case {"endpoints": {"api": str(url)}}:
            raise ProviderError(
                f"GitHub names {url!r:.100} for this plan, but the boundary sends the token only to "
                "githubcopilot.com. If you trust that address, set boundary='host'."
            )
    return Account()


def choose_access(setup: Setup) -> Access:
    """Return the access for a setup.

    Raises `CredentialError` if the credential and the `base_url` do not belong together.
    """
    assert setup.credential is not None
    key, secret = setup.credential.name, setup.credential.value
    if not setup.base_url:
        if key == PROVIDER_KEY:
            raise CredentialError(
                f"{PROVIDER_KEY} needs the address of your provider. Give a base_url, such as "
                f"https://api.openai.com/v1, or use {GITHUB_TOKEN} for a Copilot subscription."
            )
        env = {_URL_VARIABLES[name]: url for name, url in setup.detours.items()}
        return Access(env, {"gitHubToken": secret, "model": setup.model})
    if key == GITHUB_TOKEN:
        raise CredentialError(
            f"{GITHUB_TOKEN} is for GitHub alone, and is never sent to a base_url. "
            f"Leave base_url out, or give that provider's key as {PROVIDER_KEY}."
        )
    return _own_provider(setup.detours.get(MODEL, setup.base_url), secret, setup.model or _DEFAULT_MODEL)


def _own_provider(url: str, secret: str, model: str) -> Access:
    # Offline mode stops all traffic to GitHub. It demands the other two variables, which sessions ignore.
    env = {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": url, "COPILOT_MODEL": model}
    options = {
        "model": model,
        "provider": {"type": "openai", "baseUrl": url, "apiKey": secret},
        "modelCapabilities": {"supports": {"vision": True}},  # Or images are dropped without a word.
    }
    return Access(env, options)
