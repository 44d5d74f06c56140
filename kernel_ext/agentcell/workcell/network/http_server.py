"""An HTTP/1.1 server for one connection from inside a boundary."""

import json
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from contextlib import suppress
from http import HTTPStatus

import anyio
import h11
from anyio.abc import ByteStream

from agentcell.driver import side_tasks

MAX_BODY = 128 * 2**20
_OF_ONE_HOP = {
    *(b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
    *(b"te", b"trailer", b"transfer-encoding", b"upgrade", b"expect", b"host", b"content-length"),
}


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Return the headers that a proxy passes on, with their names in lower case."""
    return [(name.lower(), value) for name, value in headers if name.lower() not in _OF_ONE_HOP]


class Exchange:
    """One request, read whole, with the methods that answer it."""

    def __init__(self, stream: ByteStream, http: h11.Connection, request: h11.Request, body: bytes) -> None:
        self.request = request
        self.body = body
        self._stream = stream
        self._http = http

    @property
    def answered(self) -> bool:
        return self._http.our_state is not h11.SEND_RESPONSE

    async def respond(
        self, status: int, headers: Iterable[tuple[bytes, bytes]], body: bytes | AsyncIterable[bytes]
    ) -> None:
        """Send a response. Each piece of a streamed body is passed on as it comes."""
        if isinstance(body, bytes):
            headers = [*headers, (b"content-length", b"%d" % len(body))]
        reason = next((known.phrase for known in HTTPStatus if known == status), "")
        await self._send(h11.Response(status_code=status, headers=list(headers), reason=reason))
        if not isinstance(body, bytes):
            async for piece in body:
                await self._send(h11.Data(piece))
        elif self.request.method != b"HEAD":
            await self._send(h11.Data(body))
        await self._send(h11.EndOfMessage())

    async def refuse(self, status: int, message: str) -> None:
        """Answer with an error in the shape that every model API has, so that a provider quotes it."""
        error = json.dumps({"error": {"code": status, "message": message}})
        await self.respond(status, [(b"content-type", b"application/json")], error.encode())

    async def open_tunnel(self) -> tuple[ByteStream, bytes]:
        """Accept a `CONNECT` request. Returns the connection, and what has already been read from it."""
        await self._send(h11.Response(status_code=200, headers=[], reason="OK"))
        return self._stream, self._http.trailing_data[0]

    async def _send(self, event: h11.Event) -> None:
        await self._stream.send(self._http.send(event) or b"")


async def serve_http(stream: ByteStream, answer: Callable[[Exchange], Awaitable[None]]) -> None:
    """Call `answer` for each request on a connection.

    An answer is cancelled when its client leaves, so the model stops too.
    """
    http = h11.Connection(h11.SERVER)
    while exchange := await _read(stream, http):
        async with side_tasks() as tasks:
            if exchange.request.method != b"CONNECT":
                tasks.start_soon(_cancel_on_leaving, stream, http, tasks.cancel_scope)
            await answer(exchange)
        if (http.our_state, http.their_state) != (h11.DONE, h11.DONE):
            return
        http.start_next_cycle()


async def _read(stream: ByteStream, http: h11.Connection) -> Exchange | None:
    request: h11.Request | None = None
    body = bytearray()
    while len(body) <= MAX_BODY:
        match http.next_event():
            case h11.Request() as head:
                request = head
                if http.they_are_waiting_for_100_continue:
                    await stream.send(http.send(h11.InformationalResponse(status_code=100, headers=[])))
            case h11.Data(data=data):
                body += data
            case h11.EndOfMessage() if request:
                return Exchange(stream, http, request, bytes(body))
            case _:
                if not await _feed(stream, http):
                    return None
    assert request is not None
    await Exchange(stream, http, request, b"").refuse(413, f"A request may hold {MAX_BODY >> 20} MiB.")
    return None


async def _feed(stream: ByteStream, http: h11.Connection) -> bool:
    with suppress(anyio.EndOfStream):
        http.receive_data(await stream.receive())
        return True
    return False


async def _cancel_on_leaving(stream: ByteStream, http: h11.Connection, scope: anyio.CancelScope) -> None:
    if not await _feed(stream, http):  # Else it is the next request, which has to wait.
        scope.cancel()
