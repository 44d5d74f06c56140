"""All that an Agent has going: its runs and its idle processes."""

import asyncio
import threading

import anyio

from agentcell.agents.job import Job
from agentcell.agents.pool import Pool
from agentcell.agents.run import Run
from agentcell.errors import UsageError

_CLOSE_SECONDS = 10


class Runs:
    """Starts runs until it is closed."""

    def __init__(self, keep_alive: float) -> None:
        self._pool = Pool(keep_alive)
        self._active: set[Run] = set()
        self._closed = False
        self._lock = threading.Lock()

    def start(self, job: Job) -> Run:
        with self._lock:
            if self._closed:
                raise UsageError("This Agent is closed. Make a new one; its threads are still in the store.")
            run = Run(job, self._pool)
            self._active.add(run)
            run.start()
        run.outcome.add_done_callback(lambda _: self._active.discard(run))
        return run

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
