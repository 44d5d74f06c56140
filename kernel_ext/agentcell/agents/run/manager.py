"""The owner of an Agent's or a kernel's runs, and of the provider processes that idle between them."""

import asyncio
import os
import threading
import weakref
from concurrent.futures import Future
from typing import Any, Protocol

import anyio

from agentcell import _loop
from agentcell.agents.run.config import RunConfig
from agentcell.agents.run.process_pool import ProcessPool
from agentcell.agents.run.provider_run import ProviderRun
from agentcell.errors import UsageError

_CLOSE_SECONDS = 10


class Work(Protocol):
    """A run, or a batch of them."""

    outcome: Future[Any]

    def start(self) -> None: ...

    def cancel(self) -> None: ...

    def ended(self) -> Future[None]: ...


class RunManager:
    """The owner of a set of runs and of their idle processes. It starts runs until it is closed.

    If it is dropped instead, its runs go on, and no process is kept for a turn that can never come.
    """

    def __init__(self, keep_alive: float) -> None:
        self._keep_alive = keep_alive
        self._closed = False
        self._begin()
        _all.add(self)

    def _begin(self) -> None:
        self._pool = ProcessPool(self._keep_alive)
        self._active: set[Work] = set()
        self._lock = threading.Lock()
        self._when_dropped: weakref.finalize[..., Any] | None = None

    def prepare(self, config: RunConfig) -> ProviderRun:
        """Make a run on this manager's processes. It begins with `launch`."""
        return ProviderRun(config, self._pool)

    def start(self, config: RunConfig) -> ProviderRun:
        self.launch(run := self.prepare(config))
        return run

    def launch(self, run: Work) -> None:
        active = self._active  # Not through `self`, which a finished run must not keep alive.
        with self._lock:
            if self._closed:
                raise UsageError("This Agent is closed. Make a new one; its threads are still in the store.")
            if not self._when_dropped:  # Not before: an Agent that never ran needs no background loop.
                self._when_dropped = weakref.finalize(self, _release, self._pool)
                self._when_dropped.atexit = False
            active.add(run)
            run.start()
        run.outcome.add_done_callback(lambda _: active.discard(run))

    async def close(self) -> None:
        with self._lock:
            self._closed = True
            active = list(self._active)
        for run in active:
            run.cancel()
        with anyio.move_on_after(_CLOSE_SECONDS):
            for run in active:
                await asyncio.wrap_future(run.ended())
        with anyio.move_on_after(_CLOSE_SECONDS):
            await self._pool.empty()


def _release(pool: ProcessPool) -> None:
    _loop.submit(pool.empty())


_all: weakref.WeakSet[RunManager] = weakref.WeakSet()
_inherited: list[object] = []


def _start_afresh() -> None:
    """Forget the parent's processes in a forked child, which must neither use, end nor finalize them."""
    for runs in _all:
        _inherited.append((runs._pool, runs._active))
        if runs._when_dropped:
            runs._when_dropped.detach()
        runs._begin()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
