"""The `login`, `logout` and `status` commands.

No message here quotes an argument that could be a secret.
"""

import getpass
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentcell.agents.providers import load_driver, provider_names
from agentcell.cli.terminal import say, say_table, warn
from agentcell.driver import Credential, Driver, ProviderSpec
from agentcell.errors import (
    AgentcellError,
    CredentialError,
    NotInstalledError,
    UnknownProviderError,
    UsageError,
)
from agentcell.workcell.credentials import (
    Access,
    caution_for,
    delete_login,
    find_access,
    make_credential,
    save_login,
    saved_address,
    sign_in_hint,
)
from agentcell.workcell.launch.command import find_executable
from agentcell.workcell.paths import state_folder
from agentcell.workcell.redaction import SHORTEST_SECRET, bare_url
from agentcell.workcell.workspace import read_text

# As sh, cmd, PowerShell, `.env` and YAML write it. A bare key may end in = too, but has nothing behind that.
_ASSIGNMENT = re.compile(
    r"""^[^\S\n]* (?:export\s+ | set\s+"? | \$env:)?
    ([A-Z][A-Z0-9]*_\w+ | [A-Z][\w.-]*(?==))  # A plain word before a colon may be half of a secret.
    [^\S\n]* [=:] [^\S\n]* (?!=) ([^\s;]*)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def login(
    provider: str,
    *,
    from_env: str | None,
    from_file: str | None,
    browser: bool,
    key: str | None,
    base_url: str | None,
    is_run_all: bool,
) -> None:
    driver = _driver(provider)
    spec = driver.spec
    if not spec.credentials:
        raise UsageError(f"{spec.title} needs no credential.")
    if key is not None and key not in spec.credentials:
        raise UsageError(f"--key takes a key's name, not its value. Use {' or '.join(spec.credentials)}.")
    if base_url is not None and not re.fullmatch(r"https?://[^\s/]\S*", base_url):
        raise UsageError("--base-url takes a URL that starts with https:// or http://.")
    asks = from_env is None and from_file is None
    if is_run_all and asks and (access := _present_access(driver, base_url)):  # It would hold the run up.
        say(f"{spec.title} has {describe_access(access)}. To replace it, run this cell alone.")
        return
    if browser:
        warn(spec.cautions.get(spec.browser_key or ""))
        credential = driver.sign_in(say)
    elif from_env is not None:
        named = from_env if from_env in spec.credentials else None
        credential = _credential(spec, base_url, key or named, _variable(from_env))
    elif from_file is not None:
        credential = _credential(spec, base_url, *_in_file(spec, base_url, key, from_file))
    else:
        credential = _credential(spec, base_url, key, _typed(spec, key))
    if base_url and spec.base_url_key not in (None, credential.name):
        raise UsageError(f"{credential.name} is never sent to a --base-url. Give that server's own key.")
    if not browser:
        warn(caution_for(spec, credential))
    _save(spec, credential, base_url)


def logout(provider: str) -> None:
    spec = _driver(provider).spec
    say(f"Deleted the login for {spec.title}." if delete_login(spec) else f"{spec.title} has no saved login.")
    if still_set := [key for key in spec.credentials if os.environ.get(key, "").strip()]:
        say(f"{still_set[0]} is set in the environment, and will be used.")


def status() -> None:
    states = {name: _state(name) for name in provider_names()}
    rows = ((name, state.cli, state.credential) for name, state in states.items())
    say_table([("PROVIDER", "CLI", "CREDENTIAL"), *rows])
    for state in states.values():
        warn(state.caution)
    say(f"\nTo sign in, run `agentcell login PROVIDER`. Logins and threads are in {state_folder()}.")


def describe_access(access: Access) -> str:
    """Say which credential is in use, by its name."""
    which = f"{access.credential.name}, from {access.source}" if access.credential else access.source
    return f"{which}, for {bare_url(access.base_url)}" if access.base_url else which


class _State(NamedTuple):
    cli: str
    credential: str
    caution: str | None = None


def _present_access(driver: Driver, base_url: str | None) -> Access | None:
    """Return the access that a run would have now, unless it is for another address."""
    with suppress(CredentialError):
        access = find_access(driver)
        return access if base_url in (None, access.base_url) else None
    return None


def _save(spec: ProviderSpec, credential: Credential, base_url: str | None) -> None:
    former = saved_address(spec)
    try:
        save_login(spec, credential, base_url)
    except OSError as error:
        hint = "Set AGENTCELL_HOME to a folder that you can write to."
        raise CredentialError(f"Cannot save the login: {error}. {hint}") from error
    say(f"Saved {credential.name} for {spec.title}. The first run will show whether it is accepted.")
    if former and not base_url:
        warn(
            f"The login before it was for {bare_url(former)}, but this key will go to the vendor. "
            "If it is for that server, log in again with --base-url before you run anything."
        )


def _state(name: str) -> _State:
    try:
        driver = load_driver(name)
    except AgentcellError as error:
        return _State("unusable", str(error))
    try:
        find_executable(driver)
        cli = "installed"
    except NotInstalledError:
        cli = "missing"
    try:
        access = find_access(driver)
    except AgentcellError as error:  # How to sign in is said once, under the table.
        return _State(cli, str(error).removesuffix(sign_in_hint(driver.spec)))
    return _State(cli, describe_access(access), caution_for(driver.spec, access.credential))


def _driver(name: str) -> Driver:
    try:
        return load_driver(name)
    except UnknownProviderError:
        if len(name) < SHORTEST_SECRET:
            raise
        raise UnknownProviderError(f"Name a provider, not a key: {', '.join(provider_names())}.") from None


def _credential(spec: ProviderSpec, base_url: str | None, key: str | None, secret: str) -> Credential:
    """Make a credential of a secret.

    Without a key's name, the secret's own start may tell which key it is. Else it is the likeliest.
    """
    likeliest = spec.keys_for(base_url)[0]
    value = make_credential(spec, key or likeliest, secret).value
    known = (name for prefix, name in spec.secret_prefixes.items() if value.startswith(prefix))
    return Credential(key or next((name for name in known if name in spec.credentials), likeliest), value)


def _variable(name: str) -> str:
    if name not in os.environ:
        raise UsageError("That variable is not set. --from-env takes its name, without a $.")
    return os.environ[name]


def _in_file(spec: ProviderSpec, base_url: str | None, key: str | None, path: str) -> tuple[str | None, str]:
    """Read a secret from a file, and return its key's name, if known, and its value.

    The file holds the secret alone, or assigns it to one of the provider's keys as `.env` files do.
    """
    file = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for an unknown ~user.
    if not os.path.exists(file):  # noqa: PTH110 - Path's own raises for a name that is too long.
        raise UsageError("There is no such file. --from-file takes the path of one that holds the secret.")
    text = read_text(file)
    if text.lstrip().startswith("{"):
        raise CredentialError(
            f"{file} is JSON. A CLI's own login cannot be shared, as its tokens rotate. "
            f"Give a key alone, or as {spec.credentials[0]}=..."
        )
    assigned = {name.upper(): value for name, value in _ASSIGNMENT.findall(text)}
    if not any(assigned.values()) and not assigned.keys() & set(spec.credentials):
        return key, text
    wanted = (key,) if key else spec.keys_for(base_url)
    for name in wanted:
        if assigned.get(name, "").lstrip('"').startswith(("$", "`", "%")):
            raise CredentialError(
                f"No shell reads {file}. Write the value of {name} there, or use --from-env."
            )
        if assigned.get(name):
            return name, assigned[name]
    raise CredentialError(f"{file} does not set {' or '.join(wanted)}. Add it, or give the secret alone.")


def _typed(spec: ProviderSpec, key: str | None) -> str:
    try:
        # With no terminal, getpass would read a pipe too, but with a warning that the key may show.
        if getpass.getpass.__module__ == "getpass" and sys.stdin and not sys.stdin.isatty():
            return input()
        return getpass.getpass(f"{key or 'Key or token'} for {spec.title} (not shown): ")
    except (EOFError, NotImplementedError):  # The latter is a kernel with no stdin.
        raise CredentialError("Nobody can type here. Use --from-env VAR or --from-file PATH.") from None
