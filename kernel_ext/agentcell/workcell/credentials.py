"""Chooses the one credential that a provider gets, and keeps saved logins."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from agentcell.driver import Credential, Driver, ProviderSpec
from agentcell.errors import CredentialError
from agentcell.workcell.state import state_folder


@dataclass(frozen=True)
class Access:
    """How a provider reaches its model."""

    credential: Credential | None
    base_url: str | None
    source: str


class _Login(BaseModel):
    version: Literal[1]
    key: str
    value: str
    base_url: str | None = None


def find_access(driver: Driver) -> Access:
    """Take the driver's own credential, else the saved login, else the environment's."""
    spec = driver.spec
    if driver.credentials:
        if len(driver.credentials) > 1:
            raise CredentialError(f"Give {spec.title} one credential, not {', '.join(driver.credentials)}.")
        ((key, value),) = driver.credentials.items()
        return Access(make_credential(spec, key, value), driver.base_url, "credentials=")
    if login := _read_login(spec):
        credential = make_credential(spec, login.key, login.value)
        return Access(credential, driver.base_url or login.base_url, "agentcell login")
    for key in spec.credentials:
        if os.environ.get(key, "").strip():
            return Access(make_credential(spec, key, os.environ[key]), driver.base_url, "the environment")
    if not spec.credentials:
        return Access(None, driver.base_url, "none needed")
    raise CredentialError(f"{spec.title} has no credential. {sign_in_hint(spec)}")


def sign_in_hint(spec: ProviderSpec) -> str:
    return (
        f"Run `%agentcell login {spec.name}` in a cell (`agentcell login {spec.name}` in a shell), "
        f"or set {spec.credentials[0]}."
    )


def make_credential(spec: ProviderSpec, key: str, value: object) -> Credential:
    """Check a key and its value, and take off the quotes and spaces that pasting adds."""
    if key not in spec.credentials:
        raise CredentialError(f"{spec.title} does not take {key}. Use one of: {', '.join(spec.credentials)}.")
    secret = value.strip().strip("\"'\u2018\u2019\u201c\u201d") if isinstance(value, str) else ""
    if not secret:
        raise CredentialError(f"{key} is empty. {sign_in_hint(spec)}")
    if not (secret.isascii() and secret.isprintable()) or " " in secret:
        raise CredentialError(f"{key} holds a space or a character that no key has. Copy the key alone.")
    return Credential(key, secret)


def save_login(spec: ProviderSpec, credential: Credential, base_url: str | None) -> None:
    """Replace the provider's login, in a file that only this user can read."""
    path = _login_file(spec)
    login = _Login(version=1, key=credential.name, value=credential.value, base_url=base_url)
    for folder in (state_folder(), path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(login.model_dump_json())
    Path(draft.name).replace(path)


def delete_login(spec: ProviderSpec) -> bool:
    """Returns whether there was one."""
    existed = _login_file(spec).exists()
    _login_file(spec).unlink(missing_ok=True)
    return existed


def _read_login(spec: ProviderSpec) -> _Login | None:
    path = _login_file(spec)
    try:
        return _Login.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError):
        # Not chained: the cause would quote the file.
        problem = f"The login in {path} is damaged, unreadable or from a newer agentcell."
        raise CredentialError(f"{problem} {sign_in_hint(spec)}") from None


def _login_file(spec: ProviderSpec) -> Path:
    return state_folder() / "logins" / f"{spec.name}.json"
