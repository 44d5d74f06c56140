"""JSON-RPC on a wire, where both sides send requests."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio

from agentcell.driver.tasks import side_tasks
from agentcell.driver.wire import Message, Wire
from agentcell.errors import AgentcellError

_OnNotification = Callable[[str, Message], None]
_OnRequest = Callable[[str, Message], Awaitable[Any]]


class RPCError(AgentcellError):
    """An error response. Raise one in a request handler to send one."""

    def __init__(self, message: str, code: int = -32601, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


async def _refuse(method: str, _params: Message) -> Any:
    raise RPCError(f"{method} is not supported.")


class Peer:
    """Our side of a JSON-RPC connection.

    It reads the wire only inside `listening`, so an idle provider costs no task.
    """

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._ids = itertools.count(1)
        self._pending: dict[int, tuple[anyio.Event, Message]] = {}
        self._serving: dict[object, anyio.CancelScope] = {}

    @asynccontextmanager
    async def listening(
        self, on_notification: _OnNotification = lambda *_: None, on_request: _OnRequest = _refuse
    ) -> AsyncIterator[None]:
        """Handle what arrives during the block. Each request gets a task; a handler's error ends it all."""

        async def read() -> None:
            while True:
                message = await self._wire.receive()
                params = given if isinstance(given := message.get("params"), dict) else {}
                match message:
                    case {"method": method, "id": int() | float() | str() as id} if method is not None:
                        scope = self._serving[id] = anyio.CancelScope()
                        tasks.start_soon(self._serve, id, scope, on_request, str(method), params)
                    case {"method": str(method)}:
                        on_notification(method, params)
                    case {"id": int(id)} if id in self._pending:
                        self._settle(id, message)
                    case {"id": None, "error": dict()}:  # It could not read a request, and cannot say which.
                        for id in self._pending:
                            self._settle(id, message)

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
        if (error := response.get("error")) is not None:
            fields = error if isinstance(error, dict) else {"message": error}
            code = given if isinstance(given := fields.get("code"), int) else 0
            raise RPCError(str(fields.get("message", "")), code, fields.get("data"))
        return response.get("result")

    async def notify(self, method: str, params: Message) -> None:
        await self._wire.send({"jsonrpc": "2.0", "method": method, "params": params})

    def withdraw(self, id: object) -> None:
        """Stop handling a request that the other side no longer waits for."""
        if scope := self._serving.get(id):
            scope.cancel()

    def _settle(self, id: int, message: Message) -> None:
        arrived, response = self._pending[id]
        if not arrived.is_set():
            response.update(message)
            arrived.set()

    async def _serve(
        self, id: object, scope: anyio.CancelScope, handler: _OnRequest, method: str, params: Message
    ) -> None:
        try:
            with scope:
                try:
                    reply = {"result": await handler(method, params)}
                except RPCError as error:
                    data = {} if error.data is None else {"data": error.data}
                    reply = {"error": {"code": error.code, "message": str(error), **data}}
                await self._wire.send({"jsonrpc": "2.0", "id": id, **reply})
        finally:
            if self._serving.get(id) is scope:  # The other side may have used the id again by now.
                del self._serving[id]
