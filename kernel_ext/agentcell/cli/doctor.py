"""`doctor`: what a run needs, checked one thing at a time, each with its fix."""

import os
import re
import ssl
import subprocess
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal, NamedTuple

from agentcell.agents.providers import load_driver, provider_names
from agentcell.cli import default_store
from agentcell.cli.logins import describe_access
from agentcell.cli.terminal import say
from agentcell.driver import Driver
from agentcell.errors import AgentcellError, NotInstalledError, SetupError
from agentcell.toolsy import loop
from agentcell.workcell.boundary import choose_boundary
from agentcell.workcell.credentials import find_access
from agentcell.workcell.environment import base_environment
from agentcell.workcell.home import Home
from agentcell.workcell.plan import find_executable
from agentcell.workcell.trial import try_boundary

_VERSION_SECONDS = 60
_INSTALL_LAB = 'Run `pip install "agentcell[lab]"`, then restart Jupyter.'


class Finding(NamedTuple):
    """One line of the report. A `note` limits what works; a `fix` stands in the way of something."""

    verdict: Literal["ok", "note", "fix"]
    subject: str
    text: str


def doctor() -> None:
    """Raises `SetupError` if nothing can run: no provider is ready, or the store or boundary fails."""
    ready = [name for name in provider_names() if _report(*_provider(name))]
    _report(*_network())
    boundary_works = _report(_boundary())
    store_works = _report(_store())
    _report(_ipykernel(), *_extensions())
    if not ready:
        raise SetupError("No provider is ready. Apply the fixes above for one of them.")
    if not store_works:
        raise SetupError("The thread store does not work. Apply its fix above.")
    if not boundary_works:
        raise SetupError("The boundary does not start. Apply its fix above.")
    say(f"\nReady to run: {', '.join(ready)}.")


def _report(*findings: Finding) -> bool:
    for verdict, subject, text in findings:
        say(f"{verdict:<5} {subject:<10} {text}")
    return all(finding.verdict != "fix" for finding in findings)


def _provider(name: str) -> Iterator[Finding]:
    try:
        driver = load_driver(name)
    except AgentcellError as error:
        yield Finding("fix", name, str(error))
        return
    for check in (_cli, _credential):
        try:
            yield check(name, driver)
        except AgentcellError as error:
            yield Finding("fix", name, str(error))


def _credential(name: str, driver: Driver) -> Finding:
    return Finding("ok", name, describe_access(find_access(driver)))


def _cli(name: str, driver: Driver) -> Finding:
    executable, tested = find_executable(driver), driver.spec.tested
    said = _cli_version(driver, executable)
    if tested and not re.search(rf"(?<![\d.]){re.escape(tested)}(?!\.?\d)", said):
        advice = f"If a run fails, install {tested}, with which the adapter was tested."
        return Finding("note", name, f"{said} at {executable}. {advice}")
    return Finding("ok", name, f"{said} at {executable}")


def _cli_version(driver: Driver, executable: Path) -> str:
    """Ask the CLI as a run would start it: in a private home, with none of the user's environment."""
    home = Home(None)
    try:
        answer = subprocess.run(
            [executable, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=home.scratch,
            env=base_environment(home.path, home.temporary),
            timeout=_VERSION_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        last_words = _first_line(getattr(error, "stderr", None) or b"") or str(error)
        raise NotInstalledError(
            f"{executable} does not run: {last_words.rstrip('.')}. Reinstall it: `{driver.spec.install}`."
        ) from error
    finally:
        home.remove()
    return _first_line(answer.stdout).rstrip(".") or "An unknown version"


def _first_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().partition("\n")[0][:200]


def _network() -> Iterator[Finding]:
    """What providers are told of a company's network. Nothing is contacted."""
    env = base_environment(Path(), Path())
    if proxy := env.get("https_proxy") or env.get("HTTPS_PROXY"):
        yield Finding("ok", "network", f"proxy {proxy.rpartition('@')[2]}")
    for bundle in sorted({env.get("SSL_CERT_FILE", ""), env.get("NODE_EXTRA_CA_CERTS", "")} - {""}):
        try:
            ssl.create_default_context(cafile=bundle)
            yield Finding("ok", "network", f"CA bundle {bundle}")
        except OSError:
            fix = "Set SSL_CERT_FILE and NODE_EXTRA_CA_CERTS to a PEM file, or unset them."
            yield Finding("fix", "network", f"No certificate can be read from {bundle}. {fix}")


def _boundary() -> Finding:
    try:
        boundary = choose_boundary(os.environ.get("AGENTCELL_BOUNDARY", "auto"))
        loop.wait(loop.submit(try_boundary(boundary)))
    except (AgentcellError, OSError) as error:
        return Finding("fix", "boundary", str(error))
    weakness = "no isolation. A command that you allow runs with your rights." if not boundary.sandbox else ""
    remarks = " ".join(filter(None, (weakness, boundary.fallback)))
    return (
        Finding("note", "boundary", f"{boundary.name}: {remarks}")
        if remarks
        else Finding("ok", "boundary", boundary.name)
    )


def _store() -> Finding:
    store = default_store()
    try:
        store.check()
        return Finding("ok", "store", f"{store!r}, threads: {len(store.threads())}")
    except AgentcellError as error:
        return Finding("fix", "store", str(error))


def _ipykernel() -> Finding:
    try:
        found = version("ipykernel")
    except PackageNotFoundError:
        return Finding("fix", "front end", f"ipykernel is not installed. {_INSTALL_LAB}")
    release = tuple(map(int, re.findall(r"\d+", found)[:2]))
    if (6, 31) <= release < (7, 0) or release >= (7, 4):
        return Finding("ok", "front end", f"ipykernel {found}")
    problem = f"With ipykernel {found}, buttons may not work while a cell runs."
    return Finding("fix", "front end", f"{problem} {_INSTALL_LAB}")


def _extensions() -> Iterator[Finding]:
    try:
        from jupyter_core.paths import jupyter_path
    except ImportError:
        yield Finding("fix", "front end", f"Jupyter is not installed. {_INSTALL_LAB}")
        return
    for name in ("anywidget", "agentcell"):
        if folder := next(filter(os.path.isdir, jupyter_path("labextensions", name)), None):
            yield Finding("ok", "front end", f"{name} extension at {folder}")
        else:
            fix = f"Install {name} in the environment of the Jupyter server, then reload the page."
            yield Finding("fix", "front end", f"The {name} extension was not found. {fix}")
