"""The backend of a provider: what holds its conversation between turns, in a CLI's process or in this one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager

from agentcell.agents.result import Raw, Service
from agentcell.agents.run.host import TurnHost
from agentcell.agents.toolbox import ToolRunner
from agentcell.driver import Checkpoint, Connection, Notice
from agentcell.driver.events import ServerFailure
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import Redactor


class Backend(ABC):
    """A started provider. Whoever starts it closes it.

    Attributes:
        connection: Its conversation, once `connect` has opened that.
        executable: The program that runs, which is not the plan's if that one failed in the boundary.
    """

    def __init__(self, plan: Plan, redactor: Redactor) -> None:
        self.plan = plan
        self.executable = plan.executable
        self.redactor = redactor
        self.connection: Connection | None = None

    async def connect(self) -> Connection:
        """Return the connection, which the first call opens."""
        self.connection = self.connection or await self._open()
        return self.connection

    @abstractmethod
    async def _open(self) -> Connection: ...

    @property
    @abstractmethod
    def alive(self) -> bool:
        """Whether it can take another turn."""

    @abstractmethod
    def notices_to(self, publish: Callable[[Notice], None]) -> AbstractContextManager[None]:
        """Send the waiting notices, and all that come up during the block, to `publish`."""

    @abstractmethod
    def serving(self, host: TurnHost) -> AbstractContextManager[None]:
        """Let the provider's calls to host tools reach this host during the block."""

    @abstractmethod
    def checkpoint(self) -> Checkpoint:
        """Capture the conversation, with its secrets masked. This can block."""

    @abstractmethod
    async def close(self) -> None:
        """End it and all that it started. Bounded, and safe under cancellation."""

    def tools(self, toolbox: ToolRunner) -> ToolRunner:
        """Return all the tools that the host runs for this provider, given the agent's own."""
        return toolbox

    def server_failed(self, failure: ServerFailure) -> None:  # noqa: B027 - Only a CLI starts servers itself.
        """Tell why an MCP server that the provider has given up is not available."""

    def services(self) -> tuple[Service, ...]:
        """Return what it has started for the provider, beyond what the plan names."""
        return ()

    def take_output(self) -> Raw:
        """Return what its process has written since the last call."""
        return Raw()

    async def exit_code(self) -> int | None:
        """Return the exit code of a process that has just hung up, if it ends soon."""
        return None
