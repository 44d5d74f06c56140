"""The configuration of an agent and of one run. What can be refused before a start is refused here."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from agentcell._text import encodable
from agentcell.agents.approvals import Gate
from agentcell.agents.inputs.instructions import workspace_instructions
from agentcell.agents.inputs.mcp_config import load_servers
from agentcell.agents.inputs.output_type import OutputType
from agentcell.agents.inputs.prompts import PromptLike, Request, read_prompt
from agentcell.agents.inputs.skills import skill_files
from agentcell.agents.options import Options, SharedOptions
from agentcell.agents.run.thread_writer import Position
from agentcell.agents.toolbox import Toolbox
from agentcell.driver import Driver, InProcessDriver, MCPServer, Part, Prompt, ProviderSpec
from agentcell.errors import UsageError
from agentcell.threads.store import ThreadStore
from agentcell.workcell.credentials import find_access
from agentcell.workcell.launch.command import check_flags, executable_within
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import Redactor, secrets_of
from agentcell.workcell.sandbox.boundary import NO_PROCESS, Boundary, choose_boundary
from agentcell.workcell.workspace import choose_workspace

SCRIPTED_PATH = "/scripted-model"
"""How the URL of a `ScriptedModel` ends, so that every view can label its output."""


def is_scripted(base_url: str | None) -> bool:
    return (base_url or "").endswith(SCRIPTED_PATH)


class _Default(str):
    """A default value, which `is` tells from the same text given by a caller."""


DEFAULT_BOUNDARY = _Default("auto")


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """All that an `Agent` or a `Thread` was made with. It knows which of that was given."""

    driver: Driver
    toolbox: Toolbox = field(default_factory=Toolbox)
    store: ThreadStore | None = None
    boundary: str = DEFAULT_BOUNDARY
    options: Options = field(default_factory=Options)
    position: Position | None = None
    """The place of its turns in a thread, if it has one."""

    def with_options(self, options: SharedOptions) -> Self:
        """Return it with these options over its own."""
        return replace(self, options=self.options.merge(options))

    @property
    def has_shell(self) -> bool:
        return not isinstance(self.driver, InProcessDriver)

    def servers(self, tell: Callable[[str], object] = lambda _notice: None) -> dict[str, MCPServer]:
        """Read its MCP servers. `tell` gets what the person should know of them."""
        return load_servers(self.options.mcp, Path(self.options.workspace), tell)

    def find_boundary(self) -> Boundary:
        """Return what confines its processes. With no CLI, those can only be MCP servers."""
        if self.has_shell or any(server.command for server in self.servers().values()):
            return choose_boundary(self.boundary)
        return NO_PROCESS


@dataclass(frozen=True)
class RunConfig:
    """The configuration of one run, with its prompt read and its provider, credential and boundary found."""

    request: Request
    plan: Plan
    options: Options
    toolbox: Toolbox
    output: OutputType | None
    position: Position | None
    prelude: "Callable[[Gate], Awaitable[RunConfig]] | None" = None
    """Asks the person before the provider starts, and gives the configuration to go on with."""

    @property
    def fingerprint(self) -> str:
        """A hash of the settings that a conversation cannot outlive. It is stored, so it has a version."""
        spec = self.plan.driver.spec
        frozen = self.plan.instructions if spec.frozen_instructions else None
        return hashlib.sha256(json.dumps([1, spec.name, spec.codec, frozen]).encode()).hexdigest()

    def prompt(self, *parts: Part) -> Prompt:
        """A message to the provider, with the output type asked for in the way that it takes."""
        native = self.plan.driver.spec.native_output
        texts = [part.text for part in parts if part.text]
        if self.output and not native:
            texts.append(self.output.instruction)
        schema = self.output.object_schema if self.output and native else None
        return Prompt(encodable("\n\n".join(texts)), tuple(part for part in parts if part.data), schema)


def check_effort(spec: ProviderSpec, effort: str | None) -> None:
    """Refuse an effort that the provider does not take. Some CLIs would go on at their default."""
    if effort is not None and effort not in spec.efforts:
        advice = f"Use one of: {', '.join(spec.efforts)}." if spec.efforts else "It has none: leave it out."
        raise UsageError(f"{spec.title} does not take the effort {effort!r:.80}. {advice}")


def make_run_config(agent: AgentConfig, prompt: PromptLike, output: Any, *, bare: bool = False) -> RunConfig:
    """Decide everything about one run. A `bare` one gets no workspace and none of the provider's tools."""
    driver, options, position = agent.driver, agent.options, agent.position
    spec = driver.spec
    request = read_prompt(prompt)
    output_type = output if isinstance(output, OutputType | None) else OutputType(output)
    check_flags(spec, driver.args)
    if (model := options.model or driver.model) and not model.isprintable():
        raise UsageError(f"The model's name {model!r:.80} holds an invisible character. Type it anew.")
    check_effort(spec, options.effort)
    if options.skills and agent.has_shell and not spec.skills:
        raise UsageError(f"{spec.title} takes no skills. Put their text in instructions=.")
    workspace = None if bare else choose_workspace(Path(options.workspace))
    notices: list[str] = []
    of_workspace = workspace_instructions(workspace, spec.instruction_files, notices.append)
    skills, servers = skill_files(options.skills, notices.append), agent.servers(notices.append)
    boundary, stores = agent.find_boundary(), (agent.store, position and position.store)
    plan = Plan(
        driver=driver,
        executable=executable_within(boundary, driver),
        access=find_access(driver, model),
        boundary=boundary,
        secrets=tuple(path for each in stores if (path := getattr(each, "path", None))),
        workspace=workspace,
        model=model,
        effort=options.effort,
        instructions=encodable("\n\n".join(filter(None, [*of_workspace, options.instructions]))),
        skills=skills,
        servers=servers,
        tools=agent.toolbox.listing,
        output_schema=output_type.object_schema if output_type and spec.native_output == "process" else None,
        bare=bare,
        notices=tuple(encodable(Redactor(secrets_of(None, servers.values())).text(each)) for each in notices),
    )
    return RunConfig(request, plan, options, agent.toolbox, output_type, position)
