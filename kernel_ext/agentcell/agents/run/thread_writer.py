"""The writer that adds one turn to a thread: it holds the lease, finds the parent turn, and commits."""

import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TypeVar, TypeVarTuple

import anyio
import anyio.to_thread

from agentcell.agents.plain_text import primer, short_name
from agentcell.driver import Checkpoint, Event, Notice, side_tasks
from agentcell.errors import ResumeError, StoreError, ThreadBusyError, UsageError
from agentcell.threads.store import Lease, ThreadStore, Turn

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

MAX_NAME_CHARACTERS = 4000
# Not `str.isprintable`: a notebook's path may hold a no-break space, or an emoji with a joiner.
_NAME = re.compile(rf"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{MAX_NAME_CHARACTERS}}}")


@dataclass(frozen=True)
class ExpectedHead:
    """The head that a caller last saw in a thread. If the thread has moved since, the turn goes to a fork."""

    head: str | None
    parent: str | None
    """The turn to follow. After a rewind it is not the head."""
    fork_if_busy: bool = False


@dataclass(frozen=True)
class Position:
    """The place in a store where a turn is asked: after the thread's last turn, unless `expected` says."""

    store: ThreadStore
    thread: str
    resume_only: bool = False
    aside: bool = False
    expected: ExpectedHead | None = None
    tag: str = ""
    preface: tuple[Event, ...] = ()
    """What led up to the turn, and belongs in its record."""
    failed: Callable[[Turn], object] = lambda _: None
    """Called with a turn that failed or was stopped."""
    finish: Callable[[Turn], Turn] = lambda turn: turn
    """Gives a clean turn the form in which it is stored, on a worker thread."""
    committed: Callable[[Turn], object] = lambda _: None
    """Called with a clean turn as soon as it is stored, on a worker thread."""

    def __post_init__(self) -> None:
        name = self.thread
        if not (isinstance(name, str) and name.strip() and _NAME.fullmatch(name)):
            rule = f"one line of up to {MAX_NAME_CHARACTERS:,} characters"
            raise UsageError(f"{name!r:.80} cannot name a thread. Use {rule}.")


class ThreadWriter:
    """The writer of one turn. Use `opened` around the whole turn, its commit included."""

    def __init__(self, position: Position, publish: Callable[[Event], None]) -> None:
        self.position = position
        self.thread = position.thread
        self.parent: str | None = None
        self._resumed: str | None = None
        self._publish = publish
        self._store = position.store
        self._lease: Lease | None = None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Become the thread's writer, unless the turn is an aside, and find the turn to go on from."""
        try:
            await self._take_lease()
            async with side_tasks() as tasks:
                if self._lease:
                    tasks.start_soon(self._keep_renewing, self._lease)
                yield
        finally:
            await self._release()

    async def checkpoint(self, provider: str, fingerprint: str) -> Checkpoint | None:
        """The conversation to resume, if there was one. Raises `ResumeError` if it cannot be.

        A notebook's copies of turns have none. Then it is that of the last turn before them.
        """
        if self.parent is None:
            if self.position.resume_only:
                raise ResumeError("it has no turns")
            return None
        parent = await _finish(self._store.turn, self.parent)
        if not (parent.fingerprint or self.position.resume_only):
            lineage = await _finish(self._store.lineage, self.parent)
            if not (original := next((turn for turn in reversed(lineage) if turn.fingerprint), None)):
                return None
            parent = original
        if parent.provider != provider:
            raise ResumeError(f"its last turn ran on {parent.provider}")
        checkpoint = await _finish(self._store.checkpoint, parent.id)
        if parent.fingerprint != fingerprint:
            raise ResumeError(f"settings that {provider} fixes for a whole conversation have changed")
        self._resumed = parent.id
        return checkpoint

    async def primer(self, *, is_resumed: bool) -> str:
        """The transcript of the turns that the provider lacks: all, or those after the checkpoint."""
        known = self._resumed if is_resumed else None
        if self.parent in (None, known):
            return ""
        lineage = await _finish(self._store.lineage, self.parent)
        return primer(lineage[[None, *(turn.id for turn in lineage)].index(known) :])

    async def record(self, turn: Turn) -> None:
        """Keep a failed turn, without moving the thread."""
        self.position.failed(turn)
        with suppress(StoreError):  # Nothing was finished, and the turn's own error matters more.
            await _finish(self._store.commit, replace(turn, thread=self.thread), None, None)

    async def commit(self, turn: Turn, checkpoint: Checkpoint) -> None:
        """Keep a clean turn: in a fork, if another writer has taken the thread over meanwhile."""
        turn = await _finish(self.position.finish, turn)
        try:
            await _finish(self._commit, turn, checkpoint)
        except ThreadBusyError:
            await self._fork()
            await _finish(self._commit, turn, checkpoint)

    def _commit(self, turn: Turn, checkpoint: Checkpoint) -> None:
        turn = replace(turn, thread=self.thread)  # It may have become a fork since the turn was made.
        self._store.commit(turn, checkpoint, self._lease)
        self._lease = None
        self.position.committed(turn)

    async def _take_lease(self) -> None:
        expected, aside = self.position.expected, self.position.aside
        try:
            self._lease = None if aside else await _finish(self._store.acquire, self.thread)
        except ThreadBusyError:
            if not (expected and expected.fork_if_busy):
                raise
        head = self._lease.head if self._lease else await _finish(self._store.head, self.thread)
        self.parent = expected.parent if expected else head
        if expected and not aside and (self._lease is None or head != expected.head):
            await self._fork()

    async def _fork(self) -> None:
        await self._release()
        self.thread = f"{self.thread}~{secrets.token_hex(3)}"
        self._lease = await _finish(self._store.acquire, self.thread)
        self._publish(
            Notice(
                f"Another writer has this thread, so the turn goes to its fork {short_name(self.thread)!r}."
            )
        )

    async def _release(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            with suppress(StoreError):  # It lapses by itself, and the turn's own error matters more.
                await _finish(self._store.release, lease)

    async def _keep_renewing(self, lease: Lease) -> None:
        while True:
            await anyio.sleep(lease.seconds / 3)
            with suppress(StoreError):  # The turn may still finish; `commit` finds out where it belongs.
                await anyio.to_thread.run_sync(self._store.renew, lease, abandon_on_cancel=True)


async def _finish(call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run a store call to its end, even under cancellation: its outcome must be known."""
    with anyio.CancelScope(shield=True):
        outcome = await anyio.to_thread.run_sync(call, *arguments)
    return outcome  # noqa: RET504 - mypy takes any cancel scope to swallow exceptions.
