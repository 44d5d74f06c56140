"""The workers that answer a batch's rows on provider processes of this machine.

Starting a process costs more than most rows do, so processes are reused or started ahead.
"""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import anyio
import anyio.to_thread

from agentcell.agents.batch.messages import RowMessage
from agentcell.agents.batch.row_config import RowConfig
from agentcell.agents.inputs.prompts import Attachment
from agentcell.agents.result import Result
from agentcell.agents.run.backend import Backend
from agentcell.agents.run.config import RunConfig
from agentcell.agents.run.process_pool import ProcessPool
from agentcell.agents.run.provider_run import ProviderRun
from agentcell.agents.stream import Stream
from agentcell.driver import Checkpoint, Reusable
from agentcell.workcell.plan import Plan

_ROWS_A_PROCESS = 100
"""Providers keep something of each past conversation in memory, and all of it on disk."""
_READY_SECONDS = 60
_IDLE_SECONDS = 10
_CONFIG_SECONDS = 1


class _RowRun(ProviderRun):
    """A run that gives its process back if all went well."""

    async def _turn(self) -> None:
        await super()._turn()
        await self._conversation.finish(keep_at=None if self._config.options.spawn else self.id)


class _Decided(NamedTuple):
    row_config: RowConfig
    config: RunConfig
    until: float


class _Spare(NamedTuple):
    process: Backend
    ready: asyncio.Task[bool]


class LocalRunner(ProcessPool):
    """The runner that answers rows on this machine, each in a conversation of its own.

    A process is used again if it can forget its conversation and had no tools with which to leave traces.
    Otherwise the next one is started while the model is still answering.
    """

    def __init__(self) -> None:
        super().__init__(keep_alive=0)
        self._spares: deque[_Spare] = deque()
        self._served: WeakKeyDictionary[Backend, int] = WeakKeyDictionary()
        self._decided: dict[bool, _Decided] = {}
        self._deciding = asyncio.Lock()
        self._starts_ahead = False
        self._asking = self._upcoming = 0
        self._idleness: asyncio.TimerHandle | None = None

    async def ask(self, row_config: RowConfig, message: RowMessage, upcoming: int) -> Result:
        self._asking, self._upcoming = self._asking + 1, upcoming
        if self._idleness:
            self._idleness.cancel()
        try:
            run = _RowRun(await self._config_for(row_config, message), self)
            run.start()
            async with Stream(run) as stream:
                return await stream.aresult()
        finally:
            self._asking -= 1
            if not self._asking:  # A worker is never told that its batch is over.
                self._idleness = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._dismiss)

    async def _config_for(self, row_config: RowConfig, message: RowMessage) -> RunConfig:
        """Return a request's configuration. It is decided anew each second, as a login may need renewing."""
        is_shared = message.is_shared
        async with self._deciding:
            decided = self._decided.get(is_shared)
            if not (decided and decided.row_config is row_config and anyio.current_time() < decided.until):
                fresh = await anyio.to_thread.run_sync(partial(row_config.run_config, is_shared=is_shared))
                decided = _Decided(row_config, fresh, anyio.current_time() + _CONFIG_SECONDS)
                self._decided[is_shared] = decided
        request = decided.config.request
        attachments = (*request.attachments, Attachment(message.parts))
        return replace(decided.config, request=replace(request, attachments=attachments))

    async def start(self, plan: Plan, resume: Checkpoint | None) -> Backend:
        wanted = 1 + min(self._asking, self._upcoming) if self._starts_ahead else 0
        for _ in range(min(2, wanted - len(self._spares))):
            self._hold(await super().start(plan, None))
        while spare := self._take_spare(plan):
            process, ready = spare
            usable = False
            try:
                usable = await asyncio.shield(ready) and process.alive
            finally:
                if not usable:
                    self._chore(process.close())
            if usable:
                return process
        return await super().start(plan, resume)

    def keep(self, turn: str, process: Backend) -> None:
        self._starts_ahead = not (process.plan.bare and isinstance(process.connection, Reusable))
        self._served[process] = self._served.get(process, 0) + 1
        if self._starts_ahead or self._served[process] >= _ROWS_A_PROCESS:
            self._chore(process.close())
        else:
            self._hold(process)

    async def close(self) -> None:
        if self._idleness:
            self._idleness.cancel()
        self._dismiss()
        await self.empty()

    def _take_spare(self, plan: Plan) -> _Spare | None:
        """Take a spare of this plan, or else end one of another to make room.

        The rest stay: a row that is tried alone has another plan than the shared requests around it.
        """
        if spare := next((each for each in self._spares if each.process.plan == plan), None):
            self._spares.remove(spare)
        elif self._spares:
            self._end(self._spares.popleft())
        return spare

    def _end(self, spare: _Spare) -> None:
        spare.ready.cancel()
        self._chore(spare.process.close())

    def _hold(self, process: Backend) -> None:
        self._spares.append(_Spare(process, asyncio.create_task(_make_ready(process))))

    def _dismiss(self) -> None:
        self._decided.clear()
        while self._spares:
            self._end(self._spares.pop())


async def _make_ready(process: Backend) -> bool:
    """Greet a new process, or clear a used one. If that fails, the row starts one, and learns why."""
    with suppress(Exception), anyio.move_on_after(_READY_SECONDS):
        if isinstance(process.connection, Reusable):
            await process.connection.reset()
        else:
            await process.connect()
        process.take_output()
        return True
    return False
