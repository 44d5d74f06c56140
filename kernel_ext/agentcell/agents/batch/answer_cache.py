"""The cache of a batch's answers in the store, which may be out of reach for a while."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TypeVar

import anyio
import anyio.to_thread

from agentcell.errors import StoreError
from agentcell.threads.store import ThreadStore

A = TypeVar("A")
T = TypeVar("T")

PATIENCE_SECONDS = 60.0
"""Enough for a database to restart or fail over."""
_RETRY_SECONDS = 0.25
_CLOSE_SECONDS = 5


class AnswerCache:
    """The stored answers, by key. Those that finish during one write share the next."""

    def __init__(self, store: ThreadStore, *, reuse: bool) -> None:
        self._store = store
        self._reuse = reuse
        self._unsaved: dict[str, str] = {}
        self._writing = anyio.Lock()
        self._give_up_at: float | None = 0.0  # A store that has never answered is not waited for.

    @property
    def waiting(self) -> bool:
        return bool(self._give_up_at)

    async def find(self, keys: Collection[str]) -> Mapping[str, str]:
        # Asked even if nothing is reused: a store that is out of reach should show before a row is paid for.
        return await self._patiently(self._store.answers, keys if self._reuse else ())

    async def keep(self, key: str, answer: str) -> None:
        """Store an answer, and return once it is durable."""
        self._unsaved[key] = answer
        async with self._writing:
            if key in self._unsaved:
                group = dict(self._unsaved)
                await self._patiently(self._store.keep_answers, group)
                for saved in group:
                    del self._unsaved[saved]

    async def close(self) -> None:
        """Try once more for the answers whose write was cut short."""
        if self._unsaved:
            with suppress(StoreError), anyio.move_on_after(_CLOSE_SECONDS):
                await anyio.to_thread.run_sync(
                    self._store.keep_answers, self._unsaved, abandon_on_cancel=True
                )

    async def _patiently(self, call: Callable[[A], T], argument: A) -> T:
        while True:
            try:
                outcome = await anyio.to_thread.run_sync(call, argument, abandon_on_cancel=True)
            except StoreError:
                if self._give_up_at is None:
                    self._give_up_at = anyio.current_time() + PATIENCE_SECONDS
                if anyio.current_time() >= self._give_up_at:
                    raise
                await anyio.sleep(_RETRY_SECONDS)
            else:
                self._give_up_at = None
                return outcome
