"""The backend of a provider with a CLI: a process in a workcell, which reaches the host's tools over MCP."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Self

from agentcell.agents.mcp_endpoint import Endpoint
from agentcell.agents.result import Raw, Service
from agentcell.agents.run.backend import Backend
from agentcell.agents.run.host import TurnHost
from agentcell.agents.run.mcp_failures import ServerFailures
from agentcell.driver import HOST_SERVER, Checkpoint, Connection, Notice
from agentcell.driver.events import ServerFailure
from agentcell.workcell.launch.cli_trial import choose_cli
from agentcell.workcell.plan import Plan
from agentcell.workcell.workcell import Notices, Workcell


class CLIBackend(Backend):
    """A provider process, and the endpoint through which it calls the host's tools."""

    def __init__(self, plan: Plan, workcell: Workcell, endpoint: Endpoint | None) -> None:
        super().__init__(plan, workcell.redactor)
        self.executable = workcell.plan.executable
        self._workcell = workcell
        self._endpoint = endpoint
        self._failures = ServerFailures(workcell)

    @classmethod
    async def start(
        cls, plan: Plan, resume: Checkpoint | None, run_aside: Callable[[Coroutine[Any, Any, None]], None]
    ) -> Self:
        """Start the process. `run_aside` gets the work of serving the endpoint, which outlasts the turn."""
        cli, notices = await choose_cli(plan), Notices(plan)
        if cli.remark:
            notices.tell(cli.remark)
        endpoint = Endpoint(plan.tools) if plan.tools else None
        try:
            own = {HOST_SERVER: endpoint.server} if endpoint else {}
            workcell = await Workcell.start(replace(plan, executable=cli.executable), resume, own, notices)
        except BaseException:
            if endpoint:
                endpoint.stop()
            raise
        finally:
            if endpoint:
                run_aside(endpoint.serve())
        return cls(plan, workcell, endpoint)

    async def _open(self) -> Connection:
        await self._failures.check_addresses()  # Meanwhile the process is starting.
        return await self._workcell.connect()

    @property
    def alive(self) -> bool:
        return self._workcell.alive

    def notices_to(self, publish: Callable[[Notice], None]) -> AbstractContextManager[None]:
        return self._workcell.notices.told_to(publish)

    @contextmanager
    def serving(self, host: TurnHost) -> Iterator[None]:
        if self._endpoint:
            self._endpoint.handler = host.serve_call
        try:
            yield
        finally:
            if self._endpoint:
                self._endpoint.handler = None
            self._failures.check_commands()

    def server_failed(self, failure: ServerFailure) -> None:
        self._failures.reported(failure.server, failure.status)

    def checkpoint(self) -> Checkpoint:
        assert self.connection is not None
        return self._workcell.checkpoint(self.connection)

    async def close(self) -> None:
        await self._workcell.close()
        if self._endpoint:
            self._endpoint.stop()

    def services(self) -> tuple[Service, ...]:
        return (Service("tools", HOST_SERVER, self._endpoint.server.url),) if self._endpoint else ()

    def take_output(self) -> Raw:
        return Raw(*self._workcell.take_output())

    async def exit_code(self) -> int | None:
        return await self._workcell.exit_code()
