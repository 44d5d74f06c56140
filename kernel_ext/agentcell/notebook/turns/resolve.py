"""Finds what a cell's options name: its agent, its tools and its type."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, cast

from agentcell.agents.agent import Agent, belongings
from agentcell.agents.options import SharedOptions
from agentcell.agents.providers import first_ready_driver, load_driver
from agentcell.agents.run.config import is_scripted
from agentcell.driver import Driver
from agentcell.errors import UnknownProviderError, UsageError
from agentcell.notebook.replay.recordings import origin_of
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns.tracker import ThreadTracker
from agentcell.workcell.credentials import find_access

_SHARED = ("workspace", "instructions", "skills", "mcp", "approve", "timeout")


def named_object(name: object, namespace: Mapping[str, Any]) -> Agent | Driver | None:
    """The Agent or Driver that a setting holds, or that it names as a variable."""
    value = namespace.get(name) if isinstance(name, str) else name
    return value if isinstance(value, Agent | Driver) else None


def given_object(session: NotebookSession, name: str | None) -> Agent | Driver | None:
    """The one that a cell names, or else the configured one. Looking for it loads no provider."""
    return named_object(name or session.setting("agent"), session.namespace)


def identity(name: str, namespace: Mapping[str, Any]) -> str:
    """What a recording must agree with. For a variable, that is the provider and model that it holds now."""
    agent = named_object(name, namespace)
    return f"{name}: {_driver(agent).spec.name} {_own_model(agent)}" if agent else name.lower()


@dataclass(frozen=True)
class ResolvedAgent:
    """Who answers. `name` and `model` are what cells have named, and what later cells inherit."""

    agent: Agent | Driver
    name: str | None
    model: str | None

    def as_agent(self, session: NotebookSession) -> Agent:
        """A bare driver gets the configured boundary."""
        if isinstance(self.agent, Agent):
            return self.agent
        return Agent(self.agent, boundary=_boundary(session))

    def is_scripted(self) -> bool:
        """Raises `CredentialError` if it has no model at all."""
        return is_scripted(find_access(_driver(self.agent)).base_url)


def choose(
    session: NotebookSession, arguments: Arguments, tracker: ThreadTracker, after: str | None
) -> ResolvedAgent:
    """What the cell names, else that of the turn `after`, else what is configured, else what is ready."""
    last = tracker.turn(after) if after else None
    origin = origin_of(last) if last else None
    named_before = origin.agent if origin else None
    if name := arguments.agent or named_before:
        agent = named_object(name, session.namespace) or _provider(name, inherited=not arguments.agent)
    else:
        agent = _unnamed(session, last.provider if last else None)
    if last and last.provider != _driver(agent).spec.name:  # Models of the other provider would not suit it.
        return ResolvedAgent(agent, name, arguments.model)
    inherited = (origin or last).model if last and name == named_before else None
    configured = None if _own_model(agent) else session.setting("model")
    return ResolvedAgent(agent, name, arguments.model or inherited or configured)


def _unnamed(session: NotebookSession, provider: str | None) -> Agent | Driver:
    """The configured agent, unless the thread runs on another provider."""
    if configured := session.setting("agent"):
        agent = named_object(configured, session.namespace) or load_driver(str(configured))
        if provider in (None, _driver(agent).spec.name):
            return agent
    return load_driver(provider) if provider else first_ready_driver(_boundary(session))


def tracker_of(session: NotebookSession, agent: object, thread: str | None) -> ThreadTracker:
    """An Agent brings its own store."""
    return session.tracker(belongings(agent).store if isinstance(agent, Agent) else None, thread)


def _provider(name: str, *, inherited: bool) -> Driver:
    try:
        return load_driver(name)
    except UnknownProviderError as error:
        if inherited:  # Its provider is known, but not the gateway or key that the variable held.
            raise UnknownProviderError(
                f"This thread runs on `{name}`, which is not defined. Define it, or use -a."
            ) from None
        raise UnknownProviderError(f"{error} A variable that holds a Driver or an Agent works too.") from None


def _boundary(session: NotebookSession) -> str:
    return str(session.setting("boundary") or "auto")


def _driver(agent: Agent | Driver) -> Driver:
    return agent if isinstance(agent, Driver) else belongings(agent).driver


def _own_model(agent: Agent | Driver) -> str | None:
    return (belongings(agent).options.model if isinstance(agent, Agent) else None) or _driver(agent).model


def configured_options(session: NotebookSession) -> SharedOptions:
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
