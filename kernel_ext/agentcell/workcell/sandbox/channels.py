"""The host's end of the channels that `entrypoint` carries out of a boundary.

Whatever comes from inside is distrusted.
"""

import marshal
import math
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ByteStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from agentcell.driver import side_tasks
from agentcell.workcell.sandbox.entrypoint import ACK, BATCH, CHUNK, CLOSE, DATA, HEADER, OPEN, STDIO, WINDOW

Handler = Callable[[ByteStream], Awaitable[None]]
"""Serves one connection to a port inside. The connection is closed when it returns."""

HUNG_UP = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)
MAX_CONNECTIONS = 256


class Channel(ByteStream):
    """The byte stream of one connection, or of the provider's stdin and stdout.

    A cancelled read or write loses nothing.
    """

    def __init__(self, post: Callable[[int, bytes], None]) -> None:
        self._post = post
        self._inbox: deque[bytes] = deque()
        self._arrived: anyio.Event | None = None
        self._taken = 0
        self._credit = anyio.Semaphore(WINDOW, fast_acquire=True)
        self._broken = False

    async def receive(self, max_bytes: int = CHUNK) -> bytes:
        while not self._inbox:
            self._arrived = anyio.Event()
            await self._arrived.wait()
        if not (data := self._inbox[0]):
            raise anyio.EndOfStream
        if len(data) > max_bytes:
            self._inbox[0] = data[max_bytes:]
            return data[:max_bytes]
        self._taken += 1
        if self._taken % BATCH == 0:
            self._post(ACK, b"")
        return self._inbox.popleft()

    async def send(self, item: bytes) -> None:
        if item:
            await self._send(item)

    async def send_eof(self) -> None:
        await self._send(b"")

    async def aclose(self) -> None:
        self._post(CLOSE, b"")

    def take(self, kind: int, data: bytes) -> None:
        """Act on a frame from inside."""
        if kind == ACK:
            for _ in range(BATCH):
                self._credit.release()
        elif kind == DATA and len(self._inbox) <= WINDOW:
            self._arrive(data)
        else:
            self.break_off()

    def break_off(self) -> None:
        """Mark the channel as broken. Writes fail from now on, and reads once the inbox is empty."""
        if not self._broken:
            self._broken = True
            self._credit.release()
            self._arrive(b"")

    def _arrive(self, data: bytes) -> None:
        self._inbox.append(data)
        if self._arrived:
            self._arrived.set()

    async def _send(self, data: bytes) -> None:
        await self._credit.acquire()
        if self._broken:
            self._credit.release()
            raise anyio.BrokenResourceError
        self._post(DATA, data)


class Multiplexer:
    """The reader of the entry point's frames, which gives each new connection to its port's handler."""

    def __init__(self, env: Mapping[str, str], ports: Mapping[int, Handler]) -> None:
        self._ports = ports
        self._posting, self._outbox = anyio.create_memory_object_stream[bytes](math.inf)
        self._channels: dict[int, Channel] = {}
        self._greeting = marshal.dumps((dict(env), list(ports)), 2)  # Every Python reads this version.
        self._settled = anyio.Event()
        self._answered = False
        self.stdio = self._open(STDIO)

    async def answered(self) -> bool:
        """Wait until the entry point has started or failed, and return whether it started."""
        await self._settled.wait()
        return self._answered

    async def serve(self, source: ByteReceiveStream, sink: ByteSendStream) -> None:
        """Carry frames both ways, until the entry point hangs up or breaks the protocol."""
        frames = BufferedByteReceiveStream(source)
        self._post(STDIO, OPEN, self._greeting)
        with self._posting, self._outbox, suppress(anyio.IncompleteRead, *HUNG_UP):
            try:
                async with side_tasks() as tasks:
                    tasks.start_soon(self._write, sink)
                    while True:
                        number, kind, length = HEADER.unpack(await frames.receive_exactly(HEADER.size))
                        if length > CHUNK:
                            return
                        self._take(number, kind, await frames.receive_exactly(length), tasks)
            finally:
                self.stdio.break_off()
                self._settled.set()

    def _take(self, number: int, kind: int, data: bytes, tasks: TaskGroup) -> None:
        if (number, kind) == (STDIO, OPEN):
            self._answered = True
            self._settled.set()
        elif (number, kind) == (STDIO, CLOSE):
            pass  # The provider has stopped reading. What it still writes counts, and then comes its end.
        elif channel := self._channels.get(number):
            channel.take(kind, data)
        elif kind == OPEN:
            handler = next((handler for port, handler in self._ports.items() if data == b"%d" % port), None)
            if handler and len(self._channels) <= MAX_CONNECTIONS:
                tasks.start_soon(self._connect, number, self._open(number), handler)
            else:
                self._post(number, CLOSE, b"")

    def _open(self, number: int) -> Channel:
        self._channels[number] = Channel(lambda kind, data: self._post(number, kind, data))
        return self._channels[number]

    async def _connect(self, number: int, channel: Channel, handler: Handler) -> None:
        async with channel:
            with suppress(Exception):  # Whatever one connection does, it must not end the others.
                await handler(channel)
        del self._channels[number]

    def _post(self, number: int, kind: int, data: bytes) -> None:
        with suppress(anyio.ClosedResourceError):
            self._posting.send_nowait(HEADER.pack(number, kind, len(data)) + data)

    async def _write(self, sink: ByteSendStream) -> None:
        with suppress(*HUNG_UP):
            async for frame in self._outbox:
                # One write for all that waits wakes the entry point only once.
                waiting = self._outbox.statistics().current_buffer_used
                await sink.send(b"".join([frame, *(self._outbox.receive_nowait() for _ in range(waiting))]))


async def splice(one: ByteStream, other: ByteStream) -> None:
    """Copy both ways, until both have ended or either breaks."""

    async def copy(source: ByteStream, sink: ByteStream) -> None:
        async for data in source:
            await sink.send(data)
        await sink.send_eof()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(copy, one, other)
        tasks.start_soon(copy, other, one)
