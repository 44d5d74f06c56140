"""`login`, `logout` and `status`. No message here quotes an argument that could be a secret."""

import getpass
import os
import re
from pathlib import Path

from agentcell.agents.providers import load_driver, provider_names
from agentcell.cli.terminal import say, say_table
from agentcell.driver import Credential, ProviderSpec
from agentcell.errors import AgentcellError, CredentialError, NotInstalledError, UsageError
from agentcell.workcell.credentials import Access, delete_login, find_access, make_credential, save_login
from agentcell.workcell.plan import find_executable, read_text
from agentcell.workcell.redaction import bare_url
from agentcell.workcell.state import state_folder

_ASSIGNMENT = re.compile(
    r"^[ \t]*(?:export +)?([A-Z][A-Z0-9]*_[A-Z0-9_]+)[ \t]*[=:][ \t]*(\S*)", re.MULTILINE
)


def login(
    provider: str,
    *,
    from_env: str | None,
    from_file: str | None,
    browser: bool,
    key: str | None,
    base_url: str | None,
) -> None:
    driver = load_driver(provider)
    spec = driver.spec
    if not spec.credentials:
        raise UsageError(f"{spec.title} needs no credential.")
    if key is not None and key not in spec.credentials:
        raise UsageError(f"--key takes a key's name, not its value. Use {' or '.join(spec.credentials)}.")
    if base_url is not None and not re.fullmatch(r"https?://[^\s/]\S*", base_url):
        raise UsageError("--base-url takes a URL that starts with https:// or http://.")
    if browser:
        credential = driver.sign_in(say)
    elif from_env is not None:
        named = from_env if from_env in spec.credentials else None
        credential = _credential(spec, key or named, _variable(from_env))
    elif from_file is not None:
        credential = _credential(spec, *_in_file(spec, key, Path(from_file).expanduser()))
    else:
        credential = _credential(spec, key, _typed(spec, key))
    try:
        save_login(spec, credential, base_url)
    except OSError as error:
        hint = "Set AGENTCELL_HOME to a folder that you can write to."
        raise CredentialError(f"Cannot save the login: {error}. {hint}") from error
    say(f"Saved {credential.name} for {spec.title}. The first run will show whether it is accepted.")


def logout(provider: str) -> None:
    spec = load_driver(provider).spec
    say(f"Deleted the login for {spec.title}." if delete_login(spec) else f"{spec.title} has no saved login.")
    if still_set := [key for key in spec.credentials if os.environ.get(key, "").strip()]:
        say(f"{still_set[0]} is set in the environment, and will be used.")


def status() -> None:
    say_table([("PROVIDER", "CLI", "CREDENTIAL"), *((name, *_state(name)) for name in provider_names())])
    say(f"\nLogins and threads are in {state_folder()}.")


def describe_access(access: Access) -> str:
    """Which credential is in use, by name."""
    which = f"{access.credential.name}, from {access.source}" if access.credential else access.source
    return f"{which}, for {bare_url(access.base_url)}" if access.base_url else which


def _state(name: str) -> tuple[str, str]:
    installed = "unusable"
    try:
        driver = load_driver(name)
        try:
            find_executable(driver)
            installed = "installed"
        except NotInstalledError:
            installed = "missing"
        return installed, describe_access(find_access(driver))
    except AgentcellError as error:
        return installed, str(error)


def _credential(spec: ProviderSpec, key: str | None, secret: str) -> Credential:
    """Without a name, the secret's own start may tell which key it is. Else it is the first."""
    value = make_credential(spec, key or spec.credentials[0], secret).value
    known = (name for prefix, name in spec.secret_prefixes.items() if value.startswith(prefix))
    return Credential(key or next(known, spec.credentials[0]), value)


def _variable(name: str) -> str:
    if name not in os.environ:
        raise CredentialError("That variable is not set. --from-env takes its name, without a $.")
    return os.environ[name]


def _in_file(spec: ProviderSpec, key: str | None, file: Path) -> tuple[str | None, str]:
    """The file holds the secret alone, or assigns it to one of the provider's keys as `.env` files do."""
    text = read_text(file)
    assigned = dict(_ASSIGNMENT.findall(text))
    if not assigned:
        return key, text
    wanted = (key,) if key else spec.credentials
    for name in wanted:
        if assigned.get(name):
            return name, assigned[name]
    raise CredentialError(f"{file} does not set {' or '.join(wanted)}. Add it, or give the secret alone.")


def _typed(spec: ProviderSpec, key: str | None) -> str:
    try:
        return getpass.getpass(f"{key or 'Key or token'} for {spec.title} (not shown): ")
    except (EOFError, NotImplementedError):  # The latter is a kernel with no stdin.
        raise CredentialError("Nobody can type here. Use --from-env VAR or --from-file PATH.") from None
