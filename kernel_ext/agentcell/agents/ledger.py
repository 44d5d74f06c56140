"""One run's dealings with its thread: the lease, where to go on from, and the commit."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TypeVar, TypeVarTuple

import anyio
import anyio.to_thread

from agentcell.agents.narration import primer
from agentcell.driver import Checkpoint, side_tasks
from agentcell.errors import ResumeError, StoreError, ThreadBusyError
from agentcell.threads.store import Lease, ThreadStore, Turn

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


@dataclass(frozen=True)
class Position:
    """Where in a store a turn is asked."""

    store: ThreadStore
    thread: str
    new: bool = False
    aside: bool = False
    resume_only: bool = False


class Ledger:
    """Use `opened` around the whole turn, its commit included."""

    def __init__(self, position: Position) -> None:
        self.position = position
        self.parent: str | None = None
        self._store = position.store
        self._lease: Lease | None = None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Become the thread's writer, unless the turn is an aside, and find the turn to go on from."""
        try:
            async with side_tasks() as tasks:
                if not self.position.aside:
                    self._lease = await _finish(self._store.acquire, self.position.thread)
                    tasks.start_soon(self._keep_renewing, self._lease)
                if not self.position.new:
                    self.parent = await _finish(self._store.head, self.position.thread)
                yield
        finally:
            if self._lease:
                with suppress(StoreError):  # It lapses by itself, and the turn's own error matters more.
                    await _finish(self._store.release, self._lease)

    async def checkpoint(self, provider: str, fingerprint: str) -> Checkpoint | None:
        """The conversation to resume, if there was one. Raises `ResumeError` if it cannot be."""
        if self.parent is None:
            if self.position.resume_only and not self.position.new:
                raise ResumeError("it has no turns")
            return None
        parent = await _finish(self._store.turn, self.parent)
        if parent.provider != provider:
            raise ResumeError(f"its last turn ran on {parent.provider}")
        if parent.fingerprint != fingerprint:
            raise ResumeError(f"settings that {provider} fixes for a whole conversation have changed")
        return await _finish(self._store.checkpoint, self.parent)

    async def primer(self) -> str:
        return primer(await _finish(self._store.lineage, self.parent)) if self.parent else ""

    async def record(self, turn: Turn) -> None:
        """Keep a failed turn, without moving the thread."""
        with suppress(StoreError):  # Nothing was finished, and the turn's own error matters more.
            await _finish(self._store.commit, turn, None, None)

    async def commit(self, turn: Turn, checkpoint: Checkpoint) -> str:
        """Keep a clean turn. Returns its thread: a new one if another writer took this one over."""
        try:
            await _finish(self._store.commit, turn, checkpoint, self._lease)
        except ThreadBusyError:
            turn = replace(turn, thread=f"{turn.thread}~{turn.id[:6]}")
            self._lease = await _finish(self._store.acquire, turn.thread)
            await _finish(self._store.commit, turn, checkpoint, self._lease)
        self._lease = None
        return turn.thread

    async def _keep_renewing(self, lease: Lease) -> None:
        while True:
            await anyio.sleep(lease.seconds / 3)
            with suppress(StoreError):  # The turn may still finish; `commit` finds out where it belongs.
                await anyio.to_thread.run_sync(self._store.renew, lease, abandon_on_cancel=True)


async def _finish(call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run a store call to its end, even under cancellation: its outcome must be known."""
    with anyio.CancelScope(shield=True):
        outcome = await anyio.to_thread.run_sync(call, *arguments)
    return outcome
