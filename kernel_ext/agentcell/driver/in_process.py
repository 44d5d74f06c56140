"""The contract of an adapter that has no CLI, and runs in the host's own process."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from agentcell.driver.contract import Checkpoint, Connection, Credential, Driver, Host, Launch, Setup
from agentcell.driver.events import ToolResult
from agentcell.driver.wire import Wire
from agentcell.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class InProcessSetup:
    """Everything that is fixed for the life of one connection. Fields mean what they do in `Setup`."""

    credential: Credential | None
    base_url: str | None
    model: str | None
    effort: str | None
    instructions: str
    tools: Sequence[Mapping[str, Any]]
    """The tools of the host and of the user's MCP servers, as MCP lists them. `ToolHost` runs both."""
    skills: Mapping[str, bytes] = field(repr=False)
    """The files of the skills, as `name/path`."""
    resume: Checkpoint | None
    bare: bool


@runtime_checkable
class ToolHost(Host, Protocol):
    """A `Host` whose tools can be called directly. An `InProcessDriver`'s connection always gets one."""

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Show a call, get it approved, run it and show its result. Emit no event for it yourself.

        A call that fails or is denied has a result too. Give the model that, even after an interrupt.
        """


@dataclass(frozen=True, kw_only=True)
class InProcessDriver(Driver):
    """A provider that is a Python library. It has the host's tools, and no shell or files of its own.

    Nothing confines it, so it must never run what a model wrote. Leave `command` in its spec empty.
    """

    @abstractmethod
    def open(self, setup: InProcessSetup) -> AbstractAsyncContextManager[Connection]:
        """Open or resume a conversation. Raise `ResumeError` for a checkpoint that cannot be used.

        All runs share one event loop, so nothing here may block. Another task may leave the context.
        """

    def installed(self) -> str:
        """Return the library's name and version. Raises `NotInstalledError` if it is missing."""
        return self.spec.title

    def keys_for(self, model: str | None) -> tuple[str, ...]:
        """Return those keys of the spec that may be sent to this model, best first."""
        return self.spec.keys_for(self.base_url)

    def identity_for(self, model: str | None) -> str | None:
        """Return what signs in to this model if no key does, in a few words such as `none needed`.

        `None` leaves it to the spec: a key is needed if that names any.
        """
        return None

    def launch(self, setup: Setup) -> Launch:
        raise UsageError(f"{self.spec.title} has no process to launch.")

    async def connect(self, wire: Wire, setup: Setup) -> Connection:
        raise UsageError(f"{self.spec.title} has no process to connect to.")
