"""The stream of a call's chunks, for blocking and async callers alike."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from concurrent.futures import Future
from contextlib import aclosing
from functools import partial
from typing import Self

from agentcell import _loop

from ._chunks import Chunk


class ChunkStream:
    """The chunks of one call, for `for` or `async for`.

    The call starts at the first request for a chunk and never runs ahead of its reader. Leaving early
    stops it; inside `with` or `async with`, it has stopped by the end of the block.
    """

    def __init__(self, chunks: AsyncGenerator[Chunk]) -> None:
        self._chunks = chunks
        self._requests: asyncio.Queue[Future[Chunk | None] | None] = asyncio.Queue()
        self._server: Future[None] | None = None

    def __aiter__(self) -> AsyncIterator[Chunk]:
        return self._chunks

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._chunks.aclose()

    def __iter__(self) -> Iterator[Chunk]:
        return iter(()) if self._server else self._read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._server and not self._server.done():
            self._send(None)
            _loop.wait(self._server)

    def _read(self) -> Generator[Chunk]:
        self._server = _loop.submit(self._serve())
        try:
            while not self._server.done():
                reply: Future[Chunk | None] = Future()
                self._send(reply)
                if (chunk := _loop.wait(reply)) is None:
                    return
                yield chunk
        except KeyboardInterrupt:
            self._server.cancel()
            raise
        finally:
            self._send(None)

    def _send(self, request: Future[Chunk | None] | None) -> None:
        _loop.call_soon(partial(self._requests.put_nowait, request))

    async def _serve(self) -> None:
        # One task drives the whole call, as a cancel scope that a handler holds across a yield demands.
        async with aclosing(self._chunks):
            while (reply := await self._requests.get()) and reply.set_running_or_notify_cancel():
                try:
                    reply.set_result(await anext(self._chunks, None))
                except BaseException as error:  # Whatever it is, the reader must not wait for ever.
                    reply.set_exception(error)
                    return
