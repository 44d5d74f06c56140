"""The `doctor` command, which checks what a run needs and gives the fix for each fault.

It checks the boundary, each provider's CLI and credential, the network settings, the store and the front end.
The boundary and the CLIs are checked by running a short program in them.
"""

import os
import re
import ssl
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from subprocess import CompletedProcess
from typing import Literal, NamedTuple

import anyio

from agentcell import _loop
from agentcell.agents.providers import default_store, load_driver, provider_names
from agentcell.cli.logins import describe_access
from agentcell.cli.terminal import say
from agentcell.driver import Driver, InProcessDriver
from agentcell.errors import AgentcellError, SetupError
from agentcell.workcell.credentials import find_access
from agentcell.workcell.launch.command import executable_within
from agentcell.workcell.launch.environment import CERTIFICATE_FILES, base_environment
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import run_to_end
from agentcell.workcell.network.http_client import parse_proxy
from agentcell.workcell.sandbox import system_paths
from agentcell.workcell.sandbox.base import ProcessSpec
from agentcell.workcell.sandbox.boundary import HOST, Boundary, choose_boundary
from agentcell.workcell.sandbox.mount_rules import environment_within
from agentcell.workcell.sandbox.mounts import show

_INSTALL_LAB = 'Run `pip install "agentcell[lab]"`, then restart Jupyter.'
_RUN_SECONDS = 60


class _Finding(NamedTuple):
    """A finding is one line of the report.

    A `note` limits what works, and a `fix` stands in the way of something.
    """

    verdict: Literal["ok", "note", "fix"]
    subject: str
    text: str


def doctor() -> None:
    """Print the report.

    Raises `SetupError` if nothing can run: no provider is ready, or the store or boundary fails.
    """
    boundary, finding = _boundary()
    boundary_works = _report(finding)
    ready = [name for name in provider_names() if _report(*_provider(name, boundary))]
    _report(*_network(boundary))
    store_works = _report(_store())
    _report(_ipykernel(), *_extensions())
    if not ready:
        raise SetupError("No provider is ready. Apply the fixes above for one of them.")
    if not store_works:
        raise SetupError("The thread store does not work. Apply its fix above.")
    if not boundary_works:
        raise SetupError("The boundary does not start. Apply its fix above.")
    say(f"\nReady to run: {', '.join(ready)}.")


def _report(*findings: _Finding) -> bool:
    for verdict, subject, text in findings:
        say(f"{verdict:<5} {subject:<10} {text}")
    return all(finding.verdict != "fix" for finding in findings)


def _boundary() -> tuple[Boundary, _Finding]:
    """Try the boundary, and return the one in which to look for CLIs, with the finding.

    That is the host, if the chosen one does not start.
    """
    try:
        boundary = choose_boundary(os.environ.get("AGENTCELL_BOUNDARY", "auto"))
        if boundary.sandbox:
            _loop.wait(_loop.submit(_run_within(boundary, "true")))
    except (AgentcellError, OSError) as error:
        return HOST, _Finding("fix", "boundary", str(error))
    weakness = "" if boundary.sandbox else "no isolation. A command that you allow runs with your rights."
    if remarks := f"{weakness} {boundary.fallback}".strip():
        return boundary, _Finding("note", "boundary", f"{boundary.name}: {remarks}")
    return boundary, _Finding("ok", "boundary", boundary.name)


def _provider(name: str, boundary: Boundary) -> Iterator[_Finding]:
    try:
        driver = load_driver(name)
        yield _library(name, driver) if isinstance(driver, InProcessDriver) else _cli(name, driver, boundary)
        yield _Finding("ok", name, describe_access(find_access(driver)))
    except AgentcellError as error:
        yield _Finding("fix", name, str(error))


def _library(name: str, driver: InProcessDriver) -> _Finding:
    library = f"{driver.installed()}, with no shell"
    if driver.model:
        return _Finding("ok", name, f"{library}, for {driver.model}")
    return _Finding("note", name, f"{library}. Name a model with each run: it decides which key is used.")


def _cli(name: str, driver: Driver, boundary: Boundary) -> _Finding:
    spec = driver.spec
    try:
        executable = executable_within(boundary, driver)
        # Bubblewrap runs this machine's own CLI, which needs no mounts to say its version.
        within = boundary if boundary.image_id else HOST
        ran = _loop.wait(_loop.submit(_run_within(within, str(executable), "--version")))
    except (AgentcellError, OSError) as error:
        return _Finding("fix", name, str(error))
    if boundary.image_id:
        place, fix = f"in the image {boundary.image}", "Build the image anew, with that CLI on its PATH."
    else:
        place, fix = f"at {executable}", f"Reinstall it: `{spec.install}`."
    if ran.returncode:
        problem = _first_line(ran.stderr) or f"it ends with code {ran.returncode}"
        return _Finding("fix", name, f"{spec.title} {place} does not run: {problem}. {fix}")
    said = _first_line(ran.stdout) or "An unknown version"
    if spec.tested and not re.search(rf"(?<![\d.]){re.escape(spec.tested)}(?!\.?\d)", said):
        advice = f"If a run fails, install {spec.tested}, with which the adapter was tested."
        return _Finding("note", name, f"{said} {place}. {advice}")
    return _Finding("ok", name, f"{said} {place}")


def _first_line(output: str) -> str:
    return output.strip().partition("\n")[0][:200].rstrip(".")


def _network(boundary: Boundary) -> Iterator[_Finding]:
    """Check the proxy and certificate settings that providers and the gateway get. Nothing is contacted."""
    env = base_environment(Path(), Path())
    if proxy := env.get("https_proxy") or env.get("HTTPS_PROXY"):
        try:
            if boundary.sandbox:  # On the host there is no gateway, and the CLI reads the setting itself.
                parse_proxy(proxy, "HTTPS_PROXY")
            yield _Finding("ok", "network", f"proxy {proxy.rpartition('@')[2]}")
        except SetupError as error:
            yield _Finding("fix", "network", str(error))
    for bundle in sorted({env.get(name, "") for name in CERTIFICATE_FILES} - {""}):
        try:
            ssl.create_default_context(cafile=bundle)
            yield _Finding("ok", "network", f"CA bundle {bundle}")
        except OSError:
            names = [name for name in CERTIFICATE_FILES if os.environ.get(name) == bundle]
            fix = f"Set {' and '.join(names)} to a PEM file, or unset {'them' if names[1:] else 'it'}."
            yield _Finding("fix", "network", f"No certificate can be read from {bundle}. {fix}")


def _store() -> _Finding:
    store = default_store()
    try:
        store.check()
        return _Finding("ok", "store", f"{store!r}, threads: {len(store.threads())}")
    except AgentcellError as error:
        return _Finding("fix", "store", str(error))


def _ipykernel() -> _Finding:
    try:
        found = version("ipykernel")
    except PackageNotFoundError:
        return _Finding("fix", "front end", f"ipykernel is not installed. {_INSTALL_LAB}")
    release = tuple(map(int, re.findall(r"\d+", found)[:2]))
    if (6, 31) <= release < (7, 0) or release >= (7, 4):
        return _Finding("ok", "front end", f"ipykernel {found}")
    problem = f"With ipykernel {found}, buttons may not work while a cell runs."
    return _Finding("fix", "front end", f"{problem} {_INSTALL_LAB}")


def _extensions() -> Iterator[_Finding]:
    try:
        from jupyter_core.paths import jupyter_path
    except ImportError:
        yield _Finding("fix", "front end", f"Jupyter is not installed. {_INSTALL_LAB}")
        return
    for name in ("anywidget", "agentcell"):
        if folder := next(filter(os.path.isdir, jupyter_path("labextensions", name)), None):
            yield _Finding("ok", "front end", f"{name} extension at {folder}")
        else:
            fix = f"Install {name} in the environment of the Jupyter server, then reload the page."
            yield _Finding("fix", "front end", f"The {name} extension was not found. {fix}")


async def _run_within(boundary: Boundary, *argv: str) -> CompletedProcess[str]:
    """Run a program to its end inside a boundary.

    Raises `SetupError` if the boundary does not start, or the program does not end.
    """
    home = Home()
    try:
        mounts = [*show(home.path, home.temporary, home.scratch, access="write"), *show(*boundary.read)]
        if not boundary.image_id:
            mounts += [*system_paths.system_mounts(), *system_paths.kernel_mounts(home.scratch)]
        env = environment_within(boundary, home)
        spec = ProcessSpec(argv=argv, env=env, cwd=home.scratch, mounts=mounts)
        with anyio.move_on_after(_RUN_SECONDS):
            return await run_to_end(spec, boundary.sandbox, home.root)
        raise SetupError(f"`{' '.join(argv)}` did not end in {_RUN_SECONDS} s.")
    finally:
        home.remove()
