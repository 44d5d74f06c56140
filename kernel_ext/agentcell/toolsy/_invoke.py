"""The invocation of any kind of handler as a stream of chunks, with a limit on sync handlers' threads."""

import asyncio
import contextvars
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ._chunks import Chunk

T = TypeVar("T")

MAX_THREADS = 32
"""The most sync calls of one tool that run at once, for each event loop and each depth of nesting."""
_UNREAD_SECONDS = 1
"""A generator that waits this long for its reader stops counting: the reader may want another call first."""

_depth = contextvars.ContextVar("depth", default=0)
"""How many sync handlers the current code was called from."""
_limits: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str, int], asyncio.Semaphore] = (
    WeakValueDictionary()
)


async def invoke(
    work: Callable[[], Any], *, name: str, is_async: bool, executor: Executor | None
) -> AsyncGenerator[Chunk]:
    """Run a handler. What it returns decides how it is driven, so decorated functions work too."""
    if is_async:
        result = work()
    else:
        with closing(_Worker(executor)) as worker:
            await worker.wait_for_place(name)
            result = await worker.run(partial(_start, work))
            if inspect.isgenerator(result):
                worker.generator = result
                finished = False
                while not finished:
                    chunk, finished = await worker.run(partial(_step, result))
                    if chunk:
                        unread = asyncio.get_running_loop().call_later(_UNREAD_SECONDS, worker.give_up_place)
                        try:
                            yield chunk
                        finally:
                            unread.cancel()
                return
    if inspect.isasyncgen(result):
        async with aclosing(result):
            async for value in result:
                yield Chunk.of(value)
    else:
        yield Chunk.of(await result if inspect.isawaitable(result) else result)


# Both make the chunk where the handler ran: its value may not be safe to read from another thread.


def _start(work: Callable[[], Any]) -> Any:
    try:
        result = work()
    except StopIteration as error:  # An asyncio future cannot carry it, and would never finish.
        raise RuntimeError("The handler raised StopIteration.") from error
    is_lazy = inspect.isgenerator(result) or inspect.isasyncgen(result) or inspect.isawaitable(result)
    return result if is_lazy else Chunk.of(result)


def _step(generator: Generator[Any, Any, Any]) -> tuple[Chunk | None, bool]:
    try:
        return Chunk.of(next(generator)), False
    except StopIteration as stop:
        return None if stop.value is None else Chunk.of(stop.value), True


class _Worker:
    """A worker runs the steps of one sync handler, one after another, away from the event loop.

    Without an executor, the call waits for one of `MAX_THREADS` places and then has a thread of its own,
    so that a generator stays on one thread. An abandoned handler keeps its thread, but not its place.
    """

    def __init__(self, executor: Executor | None) -> None:
        self._context = None if executor else contextvars.copy_context()
        self._executor = executor or ThreadPoolExecutor(1, thread_name_prefix="agentcell-tool")
        self._last: Future[Any] | None = None
        self.generator: Generator[Any, Any, Any] | None = None
        self._limit: asyncio.Semaphore | None = None

    async def wait_for_place(self, name: str) -> None:
        """Wait until the tool of this name may have another thread. An executor sets its own limit."""
        if self._context is None:
            return
        # No call waits for a place that its own caller holds, or that a blocked loop cannot give back.
        key = asyncio.get_running_loop(), name, _depth.get()
        limit = _limits.setdefault(key, asyncio.Semaphore(MAX_THREADS))
        await limit.acquire()
        self._limit = limit
        self._context.run(_depth.set, _depth.get() + 1)

    def give_up_place(self) -> None:
        limit, self._limit = self._limit, None
        if limit:
            limit.release()

    async def run(self, step: Callable[[], T]) -> T:
        self._last = self._submit(step)
        try:
            result: T = await asyncio.wrap_future(self._last)
        except KeyboardInterrupt as error:  # It was meant for the executor's thread, not for this loop.
            raise InterruptedError("The handler was interrupted.") from error
        return result

    def close(self) -> None:
        """Clean up once the current step is over, without waiting for it."""
        self.give_up_place()
        if self._last:
            self._last.cancel()
            self._last.add_done_callback(self._finish)

    def _finish(self, _: Future[Any]) -> None:
        if self.generator and inspect.getgeneratorstate(self.generator) == inspect.GEN_SUSPENDED:
            with suppress(RuntimeError):  # The executor has shut down; collection will close it instead.
                self._submit(self.generator.close)
        if self._context is not None:
            self._executor.shutdown(wait=False)

    def _submit(self, step: Callable[[], T]) -> Future[T]:
        return self._executor.submit(step if self._context is None else partial(self._context.run, step))
