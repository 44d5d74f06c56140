"""The backend of a provider with no CLI, which runs in this process and calls the host's tools directly."""

from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext

import anyio

from agentcell.agents.run.backend import Backend
from agentcell.agents.run.host import TurnHost
from agentcell.agents.run.mcp_clients import MCPClients
from agentcell.agents.toolbox import ToolRunner
from agentcell.driver import Checkpoint, Connection, InProcessDriver, InProcessSetup, Notice
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import Redactor, secrets_of

_CLOSE_SECONDS = 5


class InProcessBackend(Backend):
    """A connection of an `InProcessDriver`, and the user's MCP servers, which the host calls for it."""

    def __init__(self, driver: InProcessDriver, plan: Plan, resume: Checkpoint | None) -> None:
        super().__init__(plan, Redactor(secrets_of(plan.access.credential, plan.servers.values())))
        self._driver = driver
        self._resume = resume
        self._servers = MCPClients(plan)
        self._opened = AsyncExitStack()

    async def _open(self) -> Connection:
        plan = self.plan
        setup = InProcessSetup(
            credential=plan.access.credential,
            base_url=plan.access.base_url,
            model=plan.model,
            effort=plan.effort,
            instructions=plan.instructions,
            tools=(*plan.tools, *await self._servers.connect()),
            skills=plan.skills,
            resume=self._resume,
            bare=plan.bare,
        )
        return await self._opened.enter_async_context(self._driver.open(setup))

    @property
    def alive(self) -> bool:
        return self._servers.alive

    def notices_to(self, publish: Callable[[Notice], None]) -> AbstractContextManager[None]:
        return self._servers.notices.told_to(publish)

    def serving(self, host: TurnHost) -> AbstractContextManager[None]:
        return nullcontext()  # The connection has the host itself.

    def tools(self, toolbox: ToolRunner) -> ToolRunner:
        return self._servers.beside(toolbox)

    def checkpoint(self) -> Checkpoint:
        assert self.connection is not None
        return self.redactor.checkpoint(self.connection.checkpoint(lambda _pattern: {}))

    async def close(self) -> None:
        await self._servers.close()
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
            await self._opened.aclose()
