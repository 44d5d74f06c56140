"""All that an Agent has going: its runs and its idle processes."""

import asyncio
import os
import threading
import weakref
from concurrent.futures import Future
from typing import Any, Protocol

import anyio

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
    """Starts runs until it is closed."""

    def __init__(self, keep_alive: float) -> None:
        self._keep_alive = keep_alive
        self._closed = False
        self._begin()
        _all.add(self)

    def _begin(self) -> None:
        self._pool = ProcessPool(self._keep_alive)
        self._active: set[Work] = set()
        self._lock = threading.Lock()

    def start(self, config: RunConfig) -> ProviderRun:
        self.launch(run := ProviderRun(config, self._pool))
        return run

    def launch(self, run: Work) -> None:
        with self._lock:
            if self._closed:
                raise UsageError("This Agent is closed. Make a new one; its threads are still in the store.")
            self._active.add(run)
            run.start()
        run.outcome.add_done_callback(lambda _: self._active.discard(run))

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


_all: weakref.WeakSet[RunManager] = weakref.WeakSet()
_inherited: list[object] = []


def _start_afresh() -> None:
    """A forked child must neither use nor end its parent's processes, and so not even finalize them."""
    for runs in _all:
        _inherited.append((runs._pool, runs._active))
        runs._begin()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
