"""The lookup of what a cell's options name, and the one order in which options rank.

From strongest to weakest: the cell's own option; the agent and model that the thread last used; what an
`Agent` was given; `%config`; the environment; what `agentcell import` has saved; the default.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, cast

from agentcell.agents.agent import Agent, config_of
from agentcell.agents.imported import imported_options
from agentcell.agents.options import Options, SharedOptions, current_folder
from agentcell.agents.providers import first_ready_driver, load_driver
from agentcell.agents.run.config import DEFAULT_BOUNDARY, AgentConfig, is_scripted
from agentcell.driver import Driver
from agentcell.errors import UnknownProviderError, UsageError
from agentcell.notebook.replay.recordings import origin_of
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.turns.repository_card import with_repository
from agentcell.threads.store import ThreadStore, Turn
from agentcell.workcell.credentials import find_access
from agentcell.workcell.redaction import Redactor, secrets_of

_SHARED = ("effort", "workspace", "instructions", "skills", "mcp", "approve", "timeout", "max_steps")
_OF_A_CELL = ("effort", "approve", "timeout", "max_steps")


@dataclass(frozen=True)
class ResolvedAgent:
    """The agent that answers a cell, with every option ranked.

    `name` and `model` are what cells have named, and what later cells inherit.
    """

    config: AgentConfig
    name: str | None
    model: str | None

    def is_scripted(self) -> bool:
        """Whether its model is a scripted one. Raises `CredentialError` if it has no model at all."""
        return is_scripted(find_access(self.config.driver, self.config.options.model).base_url)

    def redactor(self) -> Redactor:
        """What masks its secrets. Raises `CredentialError` if it has no model."""
        servers = self.config.servers().values()
        access = find_access(self.config.driver, self.config.options.model)
        return Redactor(secrets_of(access.credential, servers))


def resolve_agent(
    session: NotebookSession, arguments: Arguments, last: Turn | None, given: AgentConfig | None = None
) -> ResolvedAgent:
    """Take the `given` agent, else the cell's, else that of the `last` turn, else the configured one."""
    origin = origin_of(last) if last else None
    named_before = origin.agent if origin else None
    name = arguments.agent or named_before
    if given:  # A chat's own Agent inherits nothing, and later cells inherit it.
        agent, last, name = given, None, _variable_of(given, session.namespace)
    elif name:
        agent = find_agent(name, session.namespace) or _provider(name, inherited=not arguments.agent)
    else:
        agent = _unnamed(session, (last and last.provider) or None)
    model = arguments.model
    if not last or last.provider == agent.driver.spec.name:  # Models of another provider would not suit it.
        inherited = (origin or last).model if last and name == named_before else None
        has_own = agent.driver.model or "model" in agent.options.given
        model = model or inherited or (None if has_own else session.setting("model"))
    options = rank_options(session, arguments, agent).merge({"model": model} if model else {})
    if not arguments.each:  # A row is asked bare, and would start every server for nothing.
        options = options.with_defaults(imported_options(agent.driver))
    boundary = boundary_in(Path(options.workspace), session, agent)
    return ResolvedAgent(replace(agent, options=options, boundary=boundary), name, model)


def boundary_of(session: NotebookSession, agent: AgentConfig | None) -> str:
    """The Agent's own boundary, or else the configured one."""
    if agent and agent.boundary is not DEFAULT_BOUNDARY:
        return agent.boundary
    return str(session.setting("boundary") or "auto")


def boundary_in(workspace: Path, session: NotebookSession, agent: AgentConfig | None) -> str:
    """That boundary, and the repository around the workspace if the user has chosen to show it."""
    return with_repository(boundary_of(session, agent), workspace)


def rank_options(session: NotebookSession, arguments: Arguments, agent: AgentConfig | None) -> Options:
    """Put the cell's options over the Agent's, and those over the settings. It needs no provider."""
    own = agent.options if agent else Options()
    cell = {name: value for name in _OF_A_CELL if (value := getattr(arguments, name))}
    ranked = own.with_defaults(_configured_options(session)).merge(cast(SharedOptions, cell))
    return ranked if Path(ranked.workspace).is_absolute() else replace(ranked, workspace=current_folder())


def find_agent(name: object, namespace: Mapping[str, Any]) -> AgentConfig | None:
    """The Agent or Driver that a setting holds, or that it names as a variable."""
    value = namespace.get(name) if isinstance(name, str) else name
    if isinstance(value, Agent):
        return config_of(value)
    return AgentConfig(driver=value) if isinstance(value, Driver) else None


def given_agent(session: NotebookSession, name: str | None) -> AgentConfig | None:
    """The Agent or Driver of that name, or else the configured one. Looking for it loads no provider."""
    return find_agent(name or session.setting("agent"), session.namespace)


def store_of(agent: AgentConfig | None) -> ThreadStore | None:
    """The store that an Agent brings. Without one, a notebook uses the default."""
    return agent.store if agent else None


def identity(name: str, namespace: Mapping[str, Any]) -> str:
    """The agent as a recording's key has it. For a variable, that is the provider and model it holds now."""
    agent = find_agent(name, namespace)
    return f"{name}: {agent.driver.spec.name} {_own_model(agent)}" if agent else name.lower()


def _variable_of(agent: AgentConfig, namespace: Mapping[str, Any]) -> str | None:
    held = ((name, value) for name, value in list(namespace.items()) if issubclass(type(value), Agent))
    names = (name for name, value in held if config_of(value).options is agent.options)
    return next((name for name in names if not name.startswith("_")), None)


def _unnamed(session: NotebookSession, provider: str | None) -> AgentConfig:
    """The configured agent, unless the thread runs on another provider. Else the first that is ready."""
    if configured := session.setting("agent"):
        agent = find_agent(configured, session.namespace) or AgentConfig(driver=load_driver(str(configured)))
        if provider in (None, agent.driver.spec.name):
            return agent
    return AgentConfig(
        driver=load_driver(provider) if provider else first_ready_driver(boundary_of(session, None))
    )


def _provider(name: str, *, inherited: bool) -> AgentConfig:
    try:
        return AgentConfig(driver=load_driver(name))
    except UnknownProviderError as error:
        if inherited:  # Its provider is known, but not the gateway or key that the variable held.
            raise UnknownProviderError(
                f"This thread runs on `{name}`, which is not defined. Define it, or use -a."
            ) from None
        raise UnknownProviderError(f"{error} A variable that holds a Driver or an Agent works too.") from None


def _own_model(agent: AgentConfig) -> str | None:
    return agent.options.model or agent.driver.model


def _configured_options(session: NotebookSession) -> SharedOptions:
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
