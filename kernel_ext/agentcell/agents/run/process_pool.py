"""The pool of provider processes that idle between turns. All of it runs on the background loop."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from agentcell.agents.run.backend import Backend
from agentcell.agents.run.cli_backend import CLIBackend
from agentcell.agents.run.in_process_backend import InProcessBackend
from agentcell.driver import Checkpoint, InProcessDriver
from agentcell.workcell.plan import Plan

MAX_IDLE = 4
"""Each holds some 150 MB, and starting it again takes well under a second."""


class ProcessPool:
    """A pool that starts backends, and keeps each under the id of its conversation's last turn."""

    def __init__(self, keep_alive: float) -> None:
        self._keep_alive = keep_alive
        self._idle: dict[str, tuple[Backend, asyncio.TimerHandle]] = {}
        self._chores: set[asyncio.Task[None]] = set()

    async def start(self, plan: Plan, resume: Checkpoint | None) -> Backend:
        if isinstance(plan.driver, InProcessDriver):
            return InProcessBackend(plan.driver, plan, resume)
        return await CLIBackend.start(plan, resume, self._chore)

    def take(self, turn: str, plan: Plan) -> Backend | None:
        """The process that stands at a turn, if it can serve this plan. One that cannot is ended."""
        if turn in self._idle:
            process, timer = self._idle[turn]
            if process.alive and process.plan == plan:
                timer.cancel()
                return self._idle.pop(turn)[0]
        self.drop(turn)
        return None

    def keep(self, turn: str, process: Backend) -> None:
        self._idle[turn] = process, asyncio.get_running_loop().call_later(self._keep_alive, self.drop, turn)
        if len(self._idle) > MAX_IDLE:
            self.drop(next(iter(self._idle)))

    def drop(self, turn: str) -> None:
        if turn in self._idle:
            process, timer = self._idle.pop(turn)
            timer.cancel()
            self._chore(process.close())

    async def empty(self) -> None:
        """End every idle process from now on, and wait until all that was ending has ended."""
        self._keep_alive = 0  # For a run whose commit outlasts the wait for it.
        for turn in list(self._idle):
            self.drop(turn)
        if self._chores:
            await asyncio.wait(self._chores)

    def _chore(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
