"""A ChatGPT sign-in of agentcell's own, got by device code and renewed as needed.

A refresh token works once. Sharing one with the user's own Codex would sign one of the two out.
"""

import base64
import json
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from agentcell.driver import Credential
from agentcell.errors import CredentialError

KEY = "CHATGPT_ACCESS_TOKEN"
CAUTION = (
    "This ChatGPT sign-in is the one of OpenAI's own Codex, and not the one that OpenAI documents for other "
    "tools, so it may put your account at risk. Use an API key. "
    "See https://developers.openai.com/siwc/quickstart"
)

_CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"  # Codex's, and public: the token is for Codex to use.
_CODE_MINUTES = 15
_REQUEST_SECONDS = 20
_ENABLE = (
    "Device code sign-in for Codex has to be switched on first: in ChatGPT under Settings, Security, "
    "or by your workspace's administrator."
)
_AGAIN = "Run `%agentcell login codex --browser` in a cell (without the % in a shell)."


class _RefusalError(CredentialError):
    """The issuer's refusal of a request. The body is left out, since it may quote a token."""

    def __init__(self, url: str, status: int) -> None:
        super().__init__(f"The ChatGPT sign-in failed: {url} answered HTTP {status}. Try again.")
        self.status = status


def sign_in(issuer: str, say: Callable[[str], None]) -> Credential:
    device = _post(f"{issuer}/api/accounts/deviceauth/usercode", {"client_id": _CLIENT_ID})
    device.setdefault("user_code", device.get("usercode"))
    claim = _fields(device, "device_auth_id", "user_code")
    say(
        f"Open {issuer}/codex/device, sign in to ChatGPT and enter this code: {claim['user_code']}\n"
        f"It lasts {_CODE_MINUTES} minutes. Give it to nobody: it opens your account.\n{_ENABLE}"
    )
    interval = str(device.get("interval")).strip()
    grant = _wait_for_grant(issuer, claim, int(interval) if interval.isdecimal() else 5)
    code, verifier = _fields(grant, "authorization_code", "code_verifier").values()
    exchange = {
        "grant_type": "authorization_code",
        "client_id": _CLIENT_ID,
        "code": code,
        "code_verifier": verifier,
        "redirect_uri": f"{issuer}/deviceauth/callback",
    }
    tokens = _post(f"{issuer}/oauth/token", exchange, form=True)
    access, refresh = _fields(tokens, "access_token", "refresh_token").values()
    account_id(access)  # Fail now, not at the first run.
    return Credential(KEY, access, refresh)


def renew(issuer: str, credential: Credential) -> Credential:
    """Replace a token that is past half its life: a turn has to make do with the one it starts on."""
    match _claims(credential.value):
        case {"iat": int(issued), "exp": int(expires)}:
            due = (issued + expires) // 2
        case {"exp": int(expires)}:
            due = expires - 1800
        case _:
            due = expires = 0
    if time.time() < due:
        return credential
    grant = {"grant_type": "refresh_token", "client_id": _CLIENT_ID, "refresh_token": credential.renewal}
    try:
        tokens = _post(f"{issuer}/oauth/token", grant)
    except CredentialError as error:
        if time.time() < expires:  # It still works, and the next run tries again.
            return credential
        if isinstance(error, _RefusalError) and error.status in (400, 401):
            raise CredentialError(f"The ChatGPT sign-in has expired or was revoked. {_AGAIN}") from None
        raise
    # Either token may be left out, and then the old one stands.
    kept = {"access_token": credential.value, "refresh_token": credential.renewal}
    return Credential(KEY, *(str(tokens.get(name) or old) for name, old in kept.items()))


def account_id(token: str) -> str:
    """Return the ChatGPT account that an access token is for."""
    match _claims(token):
        case {"https://api.openai.com/auth": {"chatgpt_account_id": str(account)}}:
            return account
    raise CredentialError(f"{KEY} is not the token of a ChatGPT account. {_AGAIN}")


def account_url(model_url: str) -> str:
    """Return where the account's own pages are. Codex sends the token there too."""
    return model_url.rstrip("/").removesuffix("/codex")


def _wait_for_grant(issuer: str, claim: Mapping[str, str], interval: int) -> dict[str, Any]:
    deadline = time.monotonic() + _CODE_MINUTES * 60
    while time.monotonic() < deadline:
        try:
            return _post(f"{issuer}/api/accounts/deviceauth/token", claim)
        except _RefusalError as refusal:
            if refusal.status not in (403, 404):  # Both mean "not yet".
                raise
        time.sleep(interval)
    raise CredentialError(f"The code was not entered within {_CODE_MINUTES} minutes. {_ENABLE} {_AGAIN}")


def _post(url: str, fields: Mapping[str, str], *, form: bool = False) -> dict[str, Any]:
    body = urlencode(fields) if form else json.dumps(fields)
    content_type = "application/x-www-form-urlencoded" if form else "application/json"
    request = Request(url, body.encode(), {"Content-Type": content_type, "User-Agent": "agentcell"})
    try:
        with urlopen(request, timeout=_REQUEST_SECONDS) as response:
            return _json_object(response.read())
    except HTTPError as error:
        error.close()
        raise _RefusalError(url, error.code) from None
    except (OSError, HTTPException) as error:
        why = getattr(error, "reason", error)
        raise CredentialError(f"Cannot reach {url}: {why}. Check your network, and try again.") from None


def _fields(answer: Mapping[str, Any], *names: str) -> dict[str, str]:
    for name in names:
        if not (answer.get(name) and isinstance(answer[name], str)):
            raise CredentialError(f"The ChatGPT sign-in gave no {name}. Try again, or use OPENAI_API_KEY.")
    return {name: answer[name] for name in names}


def _claims(token: str) -> dict[str, Any]:
    """Return what a JWT says of itself. Its signature is for the service to check."""
    try:
        return _json_object(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return {}


def _json_object(data: bytes) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
