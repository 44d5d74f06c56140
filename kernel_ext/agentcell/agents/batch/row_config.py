"""The configuration that a batch's rows share: what is asked about each, and of whom.

Workers are sent a copy of it.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from agentcell.agents.batch.messages import shared_schema
from agentcell.agents.inputs.output_type import OutputType
from agentcell.agents.inputs.prompts import PromptLike, Request
from agentcell.agents.options import Options
from agentcell.agents.run.config import SCRIPTED_PATH, AgentConfig, RunConfig, is_scripted, make_run_config
from agentcell.agents.toolbox import Toolbox
from agentcell.driver import Driver
from agentcell.errors import SetupError, UsageError
from agentcell.threads.store import ThreadStore
from agentcell.workcell.credentials import find_access
from agentcell.workcell.redaction import bare_url


class AnswerType(OutputType):
    """The type that an answer is checked against. The answer stays text, to be stored and sent elsewhere."""

    def validate(self, text: str) -> str:
        self.value(text)
        return text

    def value(self, text: str) -> Any:
        return super().validate(text)

    @property
    def fields(self) -> tuple[str, ...]:
        """The attributes of a value, if it is a record. Aliases would be the names in the schema."""
        schema = self._adapter.json_schema(by_alias=False)
        if "$ref" in schema:  # A type that refers to itself.
            schema = schema["$defs"][schema["$ref"].rpartition("/")[2]]
        return tuple(schema.get("properties", ()))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the schema. The type may exist only in a notebook, and drag its globals along."""
        return type(self), (Any, self.schema)


class _SharedAnswers(AnswerType):
    """The type of a reply to several rows. Any reply passes, since each answer in it is checked alone."""

    def validate(self, text: str) -> str:
        return text


@dataclass(frozen=True, kw_only=True)
class RowConfig:
    """Everything about a row's run but the row."""

    request: Request
    output: AnswerType | None
    driver: Driver
    boundary: str
    options: Options
    toolbox: Toolbox | None
    """`None` if rows get no tools at all."""
    store: ThreadStore | None
    """Only so that it is hidden from the provider."""

    def without_tools(self) -> Self:
        """Return a copy whose rows can only answer."""
        return replace(self, toolbox=None, options=replace(self.options, skills=(), mcp={}, approve="deny"))

    def run_config(self, *, is_shared: bool) -> RunConfig:
        """Return the configuration of a request's run, without its rows. This can block."""
        agent = AgentConfig(
            driver=self.driver,
            toolbox=self.toolbox or Toolbox(),
            store=self.store,
            boundary=self.boundary,
            options=self.options,
        )
        prompt: PromptLike = [self.request.asked, *self.request.attachments]
        output = self.output
        if is_shared:
            output = _SharedAnswers(Any, shared_schema(output.schema if output else {"type": "string"}))
        return make_run_config(agent, prompt, output, bare=self.toolbox is None)

    def value(self, answer: str) -> Any:
        """Return the value in an answer. Raises `InvalidOutputError` if it is not of the type."""
        return self.output.value(answer) if self.output else answer

    def portable(self) -> Self:
        """Return a copy to send to a worker. Raises `UsageError` if it would hold a secret or a function."""
        url, options = self.driver.base_url, self.options
        if self.driver.credentials or (url and any(mark in url for mark in "@?")):
            raise UsageError(
                "No secret is sent to workers. Take it out of credentials= or base_url=, and give each "
                f"worker its own: `agentcell login {self.driver.spec.name}`, or an environment variable."
            )
        if (self.toolbox and self.toolbox.listing) or callable(options.approve):
            raise UsageError(
                "Tools and approve callbacks live in this process, and workers cannot call them. "
                "Leave them out, or leave out executor=."
            )
        if options.mcp and isinstance(options.mcp, Mapping):
            raise UsageError(
                "An MCP server's settings may hold secrets, so they are not sent to workers. "
                "Give mcp= the path of a file that each worker has."
            )
        toolbox = self.toolbox and Toolbox()
        return replace(self, toolbox=toolbox, store=None, options=replace(options, metadata={}))

    @property
    def model(self) -> str | None:
        return self.options.model or self.driver.model

    @property
    def scripted(self) -> bool:
        return self.address == SCRIPTED_PATH

    @cached_property
    def address(self) -> str:
        """Where the model is. Scripted models count as one, whatever their ports."""
        url = self.driver.base_url
        with suppress(SetupError):  # Stored answers need no credential.
            url = url or find_access(self.driver, self.model).base_url
        return SCRIPTED_PATH if is_scripted(url) else bare_url(url or "")
