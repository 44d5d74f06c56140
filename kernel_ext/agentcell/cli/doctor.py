"""The `doctor` command, which checks what a run needs and gives the fix for each fault.

It checks the boundary, each provider's CLI and credential, the network settings, the store and the front end.
The boundary and the CLIs are checked by running a short program in them.
"""

import os
import re
import ssl
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal, NamedTuple

import anyio

from agentcell import _loop
from agentcell.agents.providers import default_store, load_driver, provider_names
from agentcell.cli.logins import describe_access
from agentcell.cli.report_mask import mask_for
from agentcell.cli.terminal import say
from agentcell.driver import Driver, InProcessDriver
from agentcell.errors import AgentcellError, NotInstalledError, SetupError, UnknownProviderError
from agentcell.workcell.credentials import Access, find_access, saved_address
from agentcell.workcell.launch.cli_trial import choose_cli, try_cli
from agentcell.workcell.launch.command import executable_within
from agentcell.workcell.launch.environment import CERTIFICATE_FILES, base_environment
from agentcell.workcell.launch.home import Home
from agentcell.workcell.launch.process import run_to_end
from agentcell.workcell.launch.wrappers import is_wrapper, manager_of
from agentcell.workcell.network.http_client import parse_proxy
from agentcell.workcell.plan import Plan
from agentcell.workcell.sandbox.boundary import HOST, Boundary, choose_boundary
from agentcell.workcell.sandbox.mount_rules import command_spec

_INSTALL_LAB = 'Run `pip install "agentcell[lab]"`, then restart Jupyter.'
_RUN_SECONDS = 60


class _Finding(NamedTuple):
    """A finding is one line of the report.

    A `note` limits what works, and a `fix` stands in the way of something.
    """

    verdict: Literal["ok", "note", "fix"]
    subject: str
    text: str
    version: str = ""
    """That of the program or library, if the line is about one."""
    is_missing: bool = False
    """Whether that is not installed."""


_OTHER_ENVIRONMENT = _Finding(
    "fix",
    "front end",
    "This page does not have the agentcell extension. If JupyterLab runs from another environment than this "
    "kernel, install agentcell there too. Then restart JupyterLab.",
)


def doctor(live: str | None, *, lacks_extension: bool) -> None:
    """Print the report. `live` names the provider for the live check, or is empty for all that are ready.

    Raises `SetupError` if nothing can run: no provider is ready, or the store or boundary fails.
    """
    if live and live.lower() not in provider_names():  # Not quoted: it may be a key.
        raise UnknownProviderError(f"--live takes a provider's name: {', '.join(provider_names())}.")
    names = [live.lower()] if live else provider_names()
    mask: Callable[[str], str] = str
    if live is not None:
        mask = mask_for(names).line
        say("This report leaves out keys, paths and addresses. Read it before you share it.")
        say("`agentcell doctor` alone shows the paths.\n")
    report = partial(_report, mask)
    boundary, finding = _boundary()
    boundary_works = report(finding)
    providers = {name: list(_provider(name, boundary)) for name in names}
    ready = {name: findings[0].version for name, findings in providers.items() if _passes(*findings)}
    for findings in providers.values():
        is_unused = bool(ready) and findings[0].is_missing  # One provider is enough.
        report(*([findings[0]._replace(verdict="note")] if is_unused else findings))
    report(*_network(boundary))
    store_works = report(_store())
    report(_ipykernel(), *([_OTHER_ENVIRONMENT] if lacks_extension else _extensions()))
    if live and not ready:
        raise SetupError(f"{live} is not ready. Apply its fixes above.")
    if not ready:
        raise SetupError("No provider is ready. Apply the fixes above for one of them.")
    if not store_works:
        raise SetupError("The thread store does not work. Apply its fix above.")
    if not boundary_works:
        raise SetupError("The boundary does not start. Apply its fix above.")
    say(f"\nReady to run: {', '.join(ready)}.")
    if live is not None:
        from agentcell.cli.live_check import check_live

        check_live(ready, boundary, mask)


def _report(mask: Callable[[str], str], *findings: _Finding) -> bool:
    for verdict, subject, text, *_ in findings:
        say(f"{verdict:<5} {subject:<10} {mask(text)}")
    return _passes(*findings)


def _passes(*findings: _Finding) -> bool:
    return all(finding.verdict != "fix" for finding in findings)


def _boundary() -> tuple[Boundary, _Finding]:
    """Try the boundary, and return the one in which to look for CLIs, with the finding.

    That is the host, if the chosen one does not start.
    """
    try:
        boundary = choose_boundary(os.environ.get("AGENTCELL_BOUNDARY", "auto"))
        if boundary.sandbox:
            _loop.wait(_loop.submit(_start(boundary)))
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
        yield _fault(name, error)


def _fault(name: str, error: Exception) -> _Finding:
    return _Finding("fix", name, str(error), is_missing=isinstance(error, NotInstalledError))


def _library(name: str, driver: InProcessDriver) -> _Finding:
    library = driver.installed()
    if driver.model:
        return _Finding("ok", name, f"{library}, with no shell, for {driver.model}", library)
    advice = "Name a model with each run: it decides which key is used."
    return _Finding("note", name, f"{library}, with no shell. {advice}", library)


def _cli(name: str, driver: Driver, boundary: Boundary) -> _Finding:
    """Choose the CLI as a run does, and try it in the boundary."""
    spec = driver.spec
    try:
        plan = _trial_plan(driver, boundary)
        executable, remark = _loop.wait(_loop.submit(choose_cli(plan)))
        said, problem = _loop.wait(_loop.submit(try_cli(replace(plan, executable=executable))))
    except (AgentcellError, OSError) as error:
        return _fault(name, error)
    place = f"in the image {boundary.image}" if boundary.image_id else f"at {executable}"
    if problem:
        if boundary.image_id:
            fix = "Build the image anew, with that CLI on its PATH."
        elif manager := manager_of(executable):
            fix = f"Make `{manager} which {spec.command}` work in your home folder: set a default version."
        elif is_wrapper(executable):
            fix = f"A wrapper gets none of your files or variables. Install the CLI itself: `{spec.install}`."
        else:
            fix = f"Reinstall it: `{spec.install}`."
        return _Finding("fix", name, f"{spec.title} {place} does not run: {problem}. {fix}")
    said = said or "An unknown version"
    if spec.tested and not re.search(rf"(?<![\d.]){re.escape(spec.tested)}(?!\.?\d)", said):
        remark = f"{remark} If a run fails, install {spec.tested}, with which the adapter was tested.".strip()
    if remark:
        return _Finding("note", name, f"{said} {place}. {remark}", said)
    return _Finding("ok", name, f"{said} {place}", said)


def _trial_plan(driver: Driver, boundary: Boundary) -> Plan:
    return Plan(
        driver=driver,
        executable=executable_within(boundary, driver),
        access=Access(None, driver.base_url or saved_address(driver.spec), ""),
        boundary=boundary,
        secrets=(),
        workspace=None,
        model=None,
        instructions="",
        skills={},
        servers={},
        tools=(),
        output_schema=None,
    )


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
    if (6, 17) <= release < (7, 0) or release >= (7, 4):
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


async def _start(boundary: Boundary) -> None:
    """Run an empty program inside a boundary. Raises `SetupError` if that does not start, or does not end."""
    home = Home()
    try:
        spec = command_spec(["true"], boundary, (), home, home.scratch)
        with anyio.move_on_after(_RUN_SECONDS):
            await run_to_end(spec, boundary.sandbox, home.root)
            return
        raise SetupError(f"The {boundary.name} boundary did not start in {_RUN_SECONDS} s.")
    finally:
        home.remove()
