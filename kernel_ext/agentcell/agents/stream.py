"""A run as its caller sees it: one ordered log of events, and a result at the end."""

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Self

import anyio

from agentcell.agents.result import Displayed, Result
from agentcell.agents.run.base import BaseRun, Caller
from agentcell.driver import Event, RunFinished


class Stream(Displayed):
    """A run in progress. Iterate over its events with `for` or `async for`, then take its result.

    Every iteration starts at the first event, so several readers each see them all. Leaving a `with`
    block cancels the run if it is still going, and waits until it has cleaned up.
    """

    def __init__(self, run: BaseRun) -> None:
        self.id = run.id
        self._run = run
        # A run whose stream is gone goes on, but nobody can answer its requests.
        _if_dropped(self, run, partial(run.attend, "waits", object(), Caller()))

    def __repr__(self) -> str:
        return f"<Stream {self.id}: {'finished' if self._run.has_finished else 'running'}>"

    def __iter__(self) -> Iterator[Event]:
        return _Reader(self._run)

    def __aiter__(self) -> AsyncIterator[Event]:
        return _Reader(self._run)

    @property
    def done(self) -> bool:
        if not self._run.has_finished:
            self._run.poll()
        return self._run.has_finished

    def cancel(self) -> None:
        """Stop the run, from any thread. It ends with the reason `cancelled`, unless it has already ended."""
        self._run.cancel()

    def send(self, text: str) -> None:
        """Give the running agent a message, from any thread. It returns at once.

        The agent gets it at its next step, where the run has a `UserMessage`. If the run fails or is stopped
        before that, a `Notice` quotes the message.

        Raises:
            UsageError: The text is empty, the turn has ended, or the run is a replay or a batch.
        """
        self._run.send(text)

    def result(self) -> Result:
        """Wait for the end. If nobody reads the stream meanwhile, a request for approval fails the run.

        Raises:
            RunError: The run failed.
            StoreError: The thread was busy, or could not be read or written.
        """
        with self._waiting(Caller(threading.get_ident())):
            self._run.wait(self._run.ended())
        return self._run.outcome.result()

    async def aresult(self) -> Result:
        """The async form of `result`."""
        with self._waiting(Caller.current()):
            await asyncio.wrap_future(self._run.ended())
        return self._run.outcome.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._run.wait(self._run.ended())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wrap_future(self._run.ended())

    @contextmanager
    def _waiting(self, caller: Caller) -> Iterator[None]:
        self._run.attend("waits", key := object(), caller)
        try:
            yield
        finally:
            self._run.attend("waits", key, None)


def run_of(stream: Stream) -> BaseRun:
    """The run behind a stream, for a notebook that is asked to show it."""
    return stream._run


def _if_dropped(holder: object, run: BaseRun, tell: Callable[[], None]) -> None:
    """Tell a run if `holder` is gone before its end. Later, the finalizer would only keep the run alive."""
    finalizer = weakref.finalize(holder, tell)
    finalizer.atexit = False
    run.outcome.add_done_callback(lambda _: finalizer.detach())


class _Reader:
    """One pass over the log. As long as it exists, the run counts on it to answer requests."""

    def __init__(self, run: BaseRun) -> None:
        self._run = run
        self._log = run.log
        self._position = 0
        self._attend = partial(run.attend, "reads", object())
        self._caller = Caller()  # Unknown until it reads: it may be on its way to another thread.
        self._attend(self._caller)
        _if_dropped(self, run, partial(self._attend, None))

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if self._finished:
            raise StopIteration
        self._run.wait(self._arrival())
        return self._take()

    async def __anext__(self) -> Event:
        if self._finished:
            raise StopAsyncIteration
        await asyncio.wrap_future(self._arrival())
        return self._take()

    @property
    def _finished(self) -> bool:
        return self._position > 0 and isinstance(self._log.events[self._position - 1], RunFinished)

    def _arrival(self) -> Future[None]:
        if (caller := Caller.current()) != self._caller:
            self._caller = caller
            self._attend(caller)
        return self._log.grown_past(self._position)

    def _take(self) -> Event:
        self._position += 1
        return self._log.events[self._position - 1]
