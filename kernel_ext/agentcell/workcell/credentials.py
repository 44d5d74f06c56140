"""The one credential that a provider gets, and the saved logins that it may come from."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from agentcell.driver import Credential, Driver, InProcessDriver, ProviderSpec
from agentcell.errors import CredentialError
from agentcell.workcell.paths import state_folder

NONE_NEEDED = "none needed"
"""The source of an access that does not sign in at all."""
FROM_DRIVER, FROM_LOGIN, FROM_ENVIRONMENT = "credentials=", "agentcell login", "the environment"
_LOCK_SECONDS = 60


@dataclass(frozen=True)
class Access:
    """A provider's way to its model: the credential, the URL, and their source."""

    credential: Credential | None
    base_url: str | None
    source: str


class _Login(BaseModel):
    version: Literal[1]
    key: str
    value: str
    base_url: str | None = None
    renewal: str = ""


def find_access(driver: Driver, model: str | None = None) -> Access:
    """Take the driver's own credential, else the saved login, else the environment's.

    A provider with no CLI may serve several vendors. A key is then taken only for a model of its own vendor.
    """
    spec, model = driver.spec, model or driver.model
    keys = driver.keys_for(model) if isinstance(driver, InProcessDriver) else spec.keys_for(driver.base_url)
    if driver.credentials:
        if len(driver.credentials) > 1:
            raise CredentialError(f"Give {spec.title} one credential, not {', '.join(driver.credentials)}.")
        ((key, value),) = driver.credentials.items()
        credential = make_credential(spec, key, value)
        if key not in keys:
            advice = f"Give it {' or '.join(keys)}." if keys else "Leave out credentials=."
            raise CredentialError(f"{key} is not for the model {model or 'at that URL'}. {advice}")
        return Access(credential, driver.base_url, FROM_DRIVER)
    if (login := _current_login(driver)) and (login.key in keys or login.key not in spec.credentials):
        credential = make_credential(spec, login.key, login.value)
        return Access(credential, driver.base_url or login.base_url, FROM_LOGIN)
    for key in keys:
        if os.environ.get(key, "").strip():
            return Access(make_credential(spec, key, os.environ[key]), driver.base_url, FROM_ENVIRONMENT)
    if isinstance(driver, InProcessDriver) and (identity := driver.identity_for(model)):
        return Access(None, driver.base_url, identity)
    if not spec.credentials:
        return Access(None, driver.base_url, NONE_NEEDED)
    hint = sign_in_hint(spec, keys[0] if keys and isinstance(driver, InProcessDriver) else None)
    raise CredentialError(f"{spec.title} has no credential. {hint}")


def caution_for(spec: ProviderSpec, credential: Credential | None) -> str | None:
    """Return the warning that goes with a credential, under whichever of the provider's keys it was given."""
    if not credential:
        return None
    known = (key for prefix, key in spec.secret_prefixes.items() if credential.value.startswith(prefix))
    return spec.cautions.get(next(known, credential.name))


def warn_of_risk(driver: Driver, model: str | None) -> None:
    """Show the warning that goes with the driver's credential, every time. Without one, say nothing.

    No filter hides it, since many notebooks begin by ignoring all warnings.
    """
    with suppress(CredentialError):
        if driver.spec.cautions and (text := caution_for(driver.spec, find_access(driver, model).credential)):
            warnings.showwarning(UserWarning(text), UserWarning, "agentcell", 0)


def saved_address(spec: ProviderSpec) -> str | None:
    """Return the `base_url` of the provider's saved login, if that has one and can be read."""
    with suppress(CredentialError):
        return login.base_url if (login := _read_login(spec)) else None
    return None


def sign_in_hint(spec: ProviderSpec, key: str | None = None) -> str:
    return (
        f"Run `%agentcell login {spec.name}` in a cell (`agentcell login {spec.name}` in a shell), "
        f"or set {key or spec.credentials[0]}."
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
    if (name := secret.partition("=")[0]) in spec.credentials:
        raise CredentialError(f"The value of {key} begins with {name}. Copy the key alone.")
    return Credential(key, secret)


def save_login(spec: ProviderSpec, credential: Credential, base_url: str | None) -> None:
    """Replace the provider's login, in a file that only this user can read."""
    for folder in (state_folder(), _login_file(spec).parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(spec):
        _write_login(spec, credential, base_url)


def delete_login(spec: ProviderSpec) -> bool:
    """Delete the provider's saved login, and return whether there was one."""
    if not _login_file(spec).exists():
        return False
    with _locked(spec):  # Or a renewal that is under way would bring the login back.
        _login_file(spec).unlink(missing_ok=True)
    return True


def _current_login(driver: Driver) -> _Login | None:
    """Return the saved login, renewed if it is due. A renewal may work only once, so processes take turns."""
    spec = driver.spec
    login = _read_login(spec)
    if not (login and login.renewal):
        return login
    with _locked(spec):
        login = _read_login(spec)  # Whoever had the lock before us may have changed it.
        if not (login and login.renewal):
            return login
        saved = Credential(login.key, login.value, login.renewal)
        renewed = driver.renew(saved)
        return login if renewed == saved else _write_login(spec, renewed, login.base_url)


@contextmanager
def _locked(spec: ProviderSpec) -> Iterator[None]:
    """Lock the login against other threads and processes. The lock ends if its holder dies."""
    path = _login_file(spec)
    try:
        with FileLock(path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
            yield
    except Timeout as error:
        problem = f"Another process has kept the login in {path} locked for {_LOCK_SECONDS} s."
        raise CredentialError(f"{problem} Let it finish or end it, and try again.") from error
    except OSError as error:
        hint = "Check that its folder is writable, and try again."
        raise CredentialError(f"Cannot update the login in {path}: {error}. {hint}") from error


def _write_login(spec: ProviderSpec, credential: Credential, base_url: str | None) -> _Login:
    path = _login_file(spec)
    login = _Login(
        version=1, key=credential.name, value=credential.value, base_url=base_url, renewal=credential.renewal
    )
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as new_file:
        new_file.write(login.model_dump_json())
        new_file.flush()
        os.fsync(new_file.fileno())  # The old renewal is spent, so the new one has to survive a crash.
    Path(new_file.name).replace(path)
    return login


def _read_login(spec: ProviderSpec) -> _Login | None:
    path = _login_file(spec)
    try:
        return _Login.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValidationError):
        # Not chained: the cause would quote the file.
        problem = f"The login in {path} is damaged, unreadable or from a newer agentcell."
        raise CredentialError(f"{problem} {sign_in_hint(spec)}") from None


def _login_file(spec: ProviderSpec) -> Path:
    return state_folder() / "logins" / f"{spec.name}.json"
