"""Finds what a cell's options name: its agent, its tools and its type."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, cast

from agentcell.agents.agent import Agent, belongings
from agentcell.agents.job import SCRIPTED_PATH
from agentcell.agents.options import SharedOptions
from agentcell.agents.providers import first_ready_driver, load_driver
from agentcell.driver import Driver
from agentcell.errors import UnknownProviderError, UsageError
from agentcell.notebook.arguments import Arguments
from agentcell.notebook.recordings import origin_of
from agentcell.notebook.session import Session
from agentcell.threads.store import Turn
from agentcell.workcell.credentials import find_access

_SHARED = ("workspace", "instructions", "skills", "mcp", "approve", "timeout")


def named_object(name: object, namespace: Mapping[str, Any]) -> Agent | Driver | None:
    """The Agent or Driver that a setting holds, or that it names as a variable."""
    value = namespace.get(name) if isinstance(name, str) else name
    return value if isinstance(value, Agent | Driver) else None


def identity(name: str, namespace: Mapping[str, Any]) -> str:
    """What a recording must agree with. For a variable, that is the provider and model that it holds now."""
    agent = named_object(name, namespace)
    return f"{name}: {_driver(agent).spec.name} {_own_model(agent)}" if agent else name.lower()


@dataclass(frozen=True)
class Choice:
    """Who answers. `name` and `model` are what cells have named, and what later cells inherit."""

    agent: Agent | Driver
    name: str | None
    model: str | None

    def as_agent(self, session: Session) -> Agent:
        """A bare driver gets the configured boundary."""
        if isinstance(self.agent, Agent):
            return self.agent
        return Agent(self.agent, boundary=session.setting("boundary") or "auto")

    def is_scripted(self) -> bool:
        """Raises `CredentialError` if it has no model at all."""
        return (find_access(_driver(self.agent)).base_url or "").endswith(SCRIPTED_PATH)


def choose(session: Session, arguments: Arguments, last: Turn | None) -> Choice:
    """What the cell names, else the thread's last, else the configured one, else the first that is ready."""
    namespace = session.kernel.shell.user_ns
    origin = origin_of(last) if last else None
    name = arguments.agent or (origin.agent if origin else None)
    if name:
        agent = named_object(name, namespace) or _provider(name, inherited=not arguments.agent)
    elif configured := session.setting("agent"):
        agent = named_object(configured, namespace) or load_driver(str(configured))
        if last and last.provider != _driver(agent).spec.name:
            agent = load_driver(last.provider)
    else:
        agent = load_driver(last.provider) if last else first_ready_driver()
    same = last and last.provider == _driver(agent).spec.name and name == (origin and origin.agent)
    inherited = (origin.model if origin else last.model) if last and same else None
    own = _own_model(agent)
    switched = last and last.provider != _driver(agent).spec.name
    return Choice(
        agent, name, arguments.model or inherited or (None if own or switched else session.setting("model"))
    )


def _provider(name: str, *, inherited: bool) -> Driver:
    try:
        return load_driver(name)
    except UnknownProviderError as error:
        if inherited:  # Its provider is known, but not the gateway or key that the variable held.
            raise UnknownProviderError(
                f"This thread runs on `{name}`, which is not defined. Define it, or use -a."
            ) from None
        raise UnknownProviderError(f"{error} A variable that holds a Driver or an Agent works too.") from None


def _driver(agent: Agent | Driver) -> Driver:
    return agent if isinstance(agent, Driver) else belongings(agent).driver


def _own_model(agent: Agent | Driver) -> str | None:
    return (belongings(agent).options.model if isinstance(agent, Agent) else None) or _driver(agent).model


def configured_options(session: Session) -> SharedOptions:
    """The settings that are also options of an Agent."""
    options: dict[str, Any] = {
        name: value for name in _SHARED if (value := session.setting(name)) is not None
    }
    if isinstance(options.get("skills"), str):
        options["skills"] = [Path(folder) for folder in options["skills"].split(os.pathsep) if folder]
    return cast(SharedOptions, options)


def find_functions(names: tuple[str, ...], namespace: Mapping[str, Any]) -> dict[str, Any]:
    functions = {}
    for name in names:
        first, *rest = name.split(".")
        try:
            functions[name] = reduce(getattr, rest, namespace[first])
        except (KeyError, AttributeError):
            raise UsageError(
                f"--tools names {name}, which is not defined. Run the cell that defines it."
            ) from None
        if not callable(functions[name]):
            raise UsageError(f"--tools names {name}, which is not a function. To show it, mention @{name}.")
    return functions


def evaluate(option: str, expression: str, shell: Any) -> Any:
    try:
        return shell.ev(expression)
    except Exception as error:
        raise UsageError(
            f"{option} {expression} does not evaluate: {error}. Define or import it first."
        ) from None
