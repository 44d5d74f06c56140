"""An organisation's server-managed policy, carried into a boundary.

The CLI fetches it only on a direct connection, and with the real key. Inside a boundary it has neither.
"""

import re
from collections.abc import Iterator

from agentcell.driver import Account, Credential, Fetch, Message, ProviderError

API = "https://api.anthropic.com"
OAUTH_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"

_ON_HOST = "With boundary='host', Claude Code fetches and applies the policy itself."
_RESTRICTIONS = re.compile(
    r"permissions|sandbox|(allow|available|blocked|denied|disable|enforce|required|strict)\w+"
)
"""The settings that are passed on. The CLI takes no others from us, and they may hold secrets."""
_OFF_HERE = re.compile(r"remote|feedback|channels|sync|artifact|connector|browser|chrome|computer_use")
"""The limits on features that the CLI lacks as it is started here."""


async def fetch_policy(credential: Credential, fetch: Fetch) -> Account:
    """Fetch what the CLI would. Like the CLI, go on if that fails; unlike it, say so."""
    if credential.name == "ANTHROPIC_API_KEY":
        headers = {"x-api-key": credential.value}
    elif credential.name == OAUTH_TOKEN:
        headers = {"authorization": f"Bearer {credential.value}", "anthropic-beta": "oauth-2025-04-20"}
    else:
        return Account()
    pages: dict[str, Message] = {"settings": {}, "policy_limits": {}}
    notices: list[str] = []
    for name in pages:
        try:
            pages[name] = await fetch(f"{API}/api/claude_code/{name}", headers)
        except ProviderError as error:
            problem = f"Anthropic did not say whether your organisation has a policy ({name}: {error})"
            notices.append(f"{problem}. If it has, this run goes without it.")
            break
    settings, limits = _table(pages["settings"], "settings"), pages["policy_limits"]
    forbidden = [name for name in _table(limits, "restrictions") if not _is_allowed(limits, name)]
    if "allow_web_fetch" in forbidden:
        forbidden.remove("allow_web_fetch")
        permissions = _table(settings, "permissions")
        settings["permissions"] = permissions | {"deny": [*(permissions.get("deny") or ()), "WebFetch"]}
    lost = [name for name in forbidden if not _OFF_HERE.search(name)]
    if lost := [*lost, *map(str, limits.get("compliance_taints") or ())]:
        notices.append(not_applied(lost))
    return Account(settings=settings, notices=tuple(notices))


def restrictions(settings: Message) -> Message:
    return {name: value for name, value in settings.items() if _RESTRICTIONS.fullmatch(name)}


def dropped(settings: Message, sources: list[Message]) -> Iterator[str]:
    """Yield the names of the policy's settings that are not in force, by the CLI's list of its `sources`."""
    policies = (source for source in sources if source.get("source") == "policySettings")
    in_force = dict(_flattened(_table(next(policies, {}), "settings")))
    for name, value in _flattened(settings):
        if value not in ([], {}, in_force.get(name)) and name not in ("$schema", "permissions.allow"):
            yield name


def not_applied(names: list[str]) -> str:
    return f"Of your organisation's policy, the boundary cannot apply: {', '.join(names)}. {_ON_HOST}"


def _flattened(settings: Message) -> Iterator[tuple[str, object]]:
    yield from ((name, value) for name, value in settings.items() if name != "permissions")
    yield from ((f"permissions.{name}", value) for name, value in _table(settings, "permissions").items())


def _is_allowed(limits: Message, name: str) -> bool:
    return _table(limits["restrictions"], name).get("allowed") is not False


def _table(page: Message, name: str) -> Message:
    return value if isinstance(value := page.get(name), dict) else {}
