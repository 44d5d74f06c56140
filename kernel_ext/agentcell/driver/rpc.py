"""A JSON-RPC peer on a wire: both sides send requests."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio

from agentcell.driver.tasks import side_tasks
from agentcell.driver.wire import Message, Wire
from agentcell.errors import AgentcellError

OnNotification = Callable[[str, Message], None]
OnRequest = Callable[[str, Message], Awaitable[Any]]


class RPCError(AgentcellError):
    """An error response. Raise one in a request handler to send one."""

    def __init__(self, message: str, code: int = -32601, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


async def _refuse(method: str, _params: Message) -> Any:
    raise RPCError(f"{method} is not supported.")


class Peer:
    """Reads the wire only inside `listening`, so an idle provider costs no task."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._ids = itertools.count(1)
        self._pending: dict[int, tuple[anyio.Event, Message]] = {}
        self._serving: dict[object, anyio.CancelScope] = {}

    @asynccontextmanager
    async def listening(
        self, on_notification: OnNotification = lambda *_: None, on_request: OnRequest = _refuse
    ) -> AsyncIterator[None]:
        """Handle what arrives during the block. Each request gets a task; a handler's error ends it all."""

        async def read() -> None:
            while True:
                match message := await self._wire.receive():
                    case {"method": str(method), "id": id}:
                        self._serving[id] = anyio.CancelScope()
                        tasks.start_soon(self._serve, id, on_request, method, message.get("params") or {})
                    case {"method": str(method)}:
                        on_notification(method, message.get("params") or {})
                    case {"id": int(id)} if id in self._pending:
                        arrived, response = self._pending[id]
                        response.update(message)
                        arrived.set()

        async with side_tasks() as tasks:
            tasks.start_soon(read)
            yield

    async def request(self, method: str, params: Message) -> Any:
        """Wait for the result of a request, within `listening`. An error response raises `RPCError`."""
        id = next(self._ids)
        arrived, response = self._pending[id] = anyio.Event(), {}
        try:
            await self._wire.send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
            await arrived.wait()
        finally:
            del self._pending[id]
        if error := response.get("error"):
            raise RPCError(str(error.get("message", "")), error.get("code", 0), error.get("data"))
        return response.get("result")

    async def notify(self, method: str, params: Message) -> None:
        await self._wire.send({"jsonrpc": "2.0", "method": method, "params": params})

    def withdraw(self, id: object) -> None:
        """Stop handling a request that the other side no longer waits for."""
        if scope := self._serving.get(id):
            scope.cancel()

    async def _serve(self, id: object, handler: OnRequest, method: str, params: Message) -> None:
        try:
            with self._serving[id]:
                try:
                    reply = {"result": await handler(method, params)}
                except RPCError as error:
                    reply = {"error": {"code": error.code, "message": str(error)}}
                await self._wire.send({"jsonrpc": "2.0", "id": id, **reply})
        finally:
            self._serving.pop(id, None)
