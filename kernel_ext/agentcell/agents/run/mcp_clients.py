"""The clients of the user's MCP servers, whose tools the host runs for a provider that has no CLI."""

import hashlib
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import anyio

from agentcell.agents.run.mcp_failures import ServerFailures, address_problem, failure_notice, http_client
from agentcell.agents.toolbox import Reply, ToolRunner, failure, plain_reply
from agentcell.driver import (
    Host,
    MCPServer,
    ToolCall,
    Wire,
    WireError,
    arguments_preview,
    permission_ask,
    side_tasks,
)
from agentcell.driver.schemas import portable
from agentcell.errors import SetupError
from agentcell.toolsy import MCPTools, Registry, Session, ToolError
from agentcell.workcell.mcp_process import server_plan, start_server
from agentcell.workcell.plan import Plan
from agentcell.workcell.workcell import Notices, Workcell

_LONGEST_NAME = 64
"""Of a tool, in the strictest API."""


class MCPClients:
    """The connections to a plan's servers. One that fails is a notice, and the run goes on without it."""

    def __init__(self, plan: Plan) -> None:
        self.notices = Notices(server_plan(plan))
        self._plan = plan
        self._workcells: list[Workcell] = []
        self._clients: list[MCPTools] = []
        self._sessions: dict[str, Session] = {}
        self._has_failed = False

    @property
    def alive(self) -> bool:
        """Whether every server still works. If not, the next turn starts them anew."""
        return not self._has_failed and all(workcell.alive for workcell in self._workcells)

    async def connect(self) -> list[dict[str, Any]]:
        """Connect to all servers at once, and return their tools as MCP lists them."""
        if self._plan.servers:
            async with anyio.create_task_group() as tasks:
                for name, server in self._plan.servers.items():
                    tasks.start_soon(self._connect, name, server)
        manifests = (self._sessions[name].manifests[name] for name in sorted(self._sessions))
        return [
            {"name": m.name, "description": m.description, "inputSchema": portable(m.input_schema)}
            for m in manifests
        ]

    def beside(self, toolbox: ToolRunner) -> ToolRunner:
        """Return the servers' tools together with the host's own."""
        return _BothTools(toolbox, self) if self._sessions else toolbox

    def __contains__(self, tool: str) -> bool:
        return tool in self._sessions

    async def run(self, call: ToolCall, host: Host) -> Reply:
        """Make a call. It is always asked about, since a server may say what it likes of its own tools."""
        session = self._sessions[call.name]
        try:
            session.check(call.name, call.arguments)
            if not (answer := await host.ask(permission_ask(call))).allowed:
                return failure(f"The user denied this call. {answer.text}".strip())
            outcome = await session.acall(call.name, call.arguments, id=call.id)
        except ToolError as error:
            self._has_failed |= error.code == "UNAVAILABLE"
            return failure(str(error))
        return await plain_reply(outcome.chunks, is_error=bool(outcome.error))

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            while self._clients:
                await self._clients.pop().__aexit__()
            while self._workcells:
                await self._workcells.pop().close()

    async def _connect(self, name: str, server: MCPServer) -> None:
        workcell = None
        try:
            if server.command:
                self._workcells.append(workcell := await start_server(self._plan, name, server, self.notices))
            self._clients.append(
                client := MCPTools(_over_wire(workcell.wire) if workcell else _over_http(server))
            )
            await client.__aenter__()
        except (SetupError, ToolError) as error:
            self._has_failed = True
            cause = str(error.__cause__ or error)
            if workcell:
                await ServerFailures(workcell).ended(name, cause)
            else:
                problem = server.url and await address_problem(server)
                self.notices.tell(failure_notice(name, server, problem or cause))
            return
        taken = {tool["name"] for tool in self._plan.tools}
        tools = [tool.replace(name=_offered_name(name, tool.manifest.name)) for tool in client]
        session = Registry(tools).session()
        self._sessions |= dict.fromkeys(session.manifests.keys() - taken, session)


@dataclass(frozen=True)
class _BothTools:
    own: ToolRunner
    servers: MCPClients

    def describe(self, id: str, name: str, arguments: Mapping[str, Any]) -> ToolCall:
        if name in self.servers:
            return ToolCall(id, name, arguments, preview=arguments_preview(arguments))
        return self.own.describe(id, name, arguments)

    async def run(self, call: ToolCall, host: Host) -> Reply:
        return await (self.servers if call.name in self.servers else self.own).run(call, host)


def _offered_name(server: str, tool: str) -> str:
    """Return a name that every model's API takes. One that had to be changed ends in a hash of itself."""
    name = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{plain[: _LONGEST_NAME - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@asynccontextmanager
async def _over_http(server: MCPServer) -> AsyncIterator[Any]:
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    if server.sse:
        async with sse_client(
            server.url, httpx_client_factory=lambda *_, **__: http_client(server)
        ) as streams:
            yield streams
    else:
        async with (
            http_client(server) as client,
            streamable_http_client(server.url, http_client=client) as both,
        ):
            yield both


@asynccontextmanager
async def _over_wire(wire: Wire) -> AsyncIterator[Any]:
    """Give `mcp` the two streams of a transport. Its own would start the server outside the boundary."""
    from mcp.shared.message import SessionMessage
    from mcp_types import jsonrpc_message_adapter

    to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, suppress(WireError, anyio.BrokenResourceError):
            while True:
                with suppress(ValueError):  # Servers print their logs here too.
                    message = jsonrpc_message_adapter.validate_python(await wire.receive(), by_name=False)
                    await to_client.send(SessionMessage(message))

    async def write() -> None:
        async for each in from_client:
            with suppress(WireError):  # `read` meets the end too, and the client learns of it there.
                await wire.send(each.message.model_dump(mode="json", by_alias=True, exclude_unset=True))

    with to_client, incoming, outgoing, from_client:
        async with side_tasks() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
