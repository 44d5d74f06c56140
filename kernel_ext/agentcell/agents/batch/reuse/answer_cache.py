"""The cache of a batch's answers in the store, which may be out of reach for a while."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

import anyio
import anyio.to_thread

from agentcell.agents.batch.reuse.answer_keys import digest_of, question_of, row_key
from agentcell.agents.batch.row_config import RowConfig
from agentcell.errors import StoreError
from agentcell.threads.store import NOTE_PREFIX, ThreadStore

A = TypeVar("A")
T = TypeVar("T")

PATIENCE_SECONDS = 60.0
"""Enough for a database to restart or fail over."""
_RETRY_SECONDS = 0.25
_CLOSE_SECONDS = 5
_MAX_WRITTEN = 5000
"""Of the answers in one write. A statement takes only so many values."""


def note_key(*subject: object) -> str:
    """Return the key of a note: a fact about a batch, which the store keeps among the answers."""
    return NOTE_PREFIX + digest_of(*subject)


class AnswerCache:
    """The stored answers to one question. Those that finish during one write share the next.

    Attributes:
        question: The digest that its keys are made from, once it is open.
        has_reused: Whether it has given out any answer.
        has_unchecked: Whether some of those do not say which tools and values made them.
    """

    def __init__(
        self, store: ThreadStore, row_config: RowConfig, dependencies: Mapping[str, str], *, reuse: bool
    ) -> None:
        self.reuse = reuse
        self.question = ""
        self.has_reused = self.has_unchecked = False
        self._store = store
        self._row_config = row_config
        self._dependencies = dependencies
        self._format_1: str | None = None
        """The question in format 1, if that is another and its answers count."""
        self._is_claimed = False
        self._unsaved: dict[str, str] = {}
        self._writing = anyio.Lock()
        self._give_up_at: float | None = 0.0  # A store that has never answered is not waited for.

    @property
    def waiting(self) -> bool:
        return bool(self._give_up_at)

    async def open(self) -> None:
        """Find out which keys the answers have. A store that is out of reach shows here, at no cost."""
        digest, first = await anyio.to_thread.run_sync(question_of, self._row_config, self._dependencies)
        self.question = await self.note(note_key("same as", digest)) or digest
        if first != digest:
            claimant = await self.note(note_key("claimed by", first))
            self._format_1 = first if claimant in (None, self.question) else None
            self._is_claimed = claimant is not None

    def key(self, content: str) -> str:
        return row_key(self.question, content)

    async def find(self, contents: Sequence[str]) -> list[str | None]:
        """Return the stored answer, if any, for each of some rows' contents."""
        older = await self._find_in_format_1(contents)
        if not self.reuse:
            return [None] * len(contents)
        found = await self._find(self.question, contents)
        answers = [old if new is None else new for new, old in zip(found, older, strict=True)]
        self.has_reused |= answers.count(None) < len(answers)
        self.has_unchecked |= answers != found and not self._is_claimed
        return answers

    async def keep(self, answers: Mapping[str, str]) -> None:
        """Store answers or notes by key, and return once they are durable."""
        self._unsaved |= answers
        async with self._writing:
            while not self._unsaved.keys().isdisjoint(answers):
                group = dict(islice(self._unsaved.items(), _MAX_WRITTEN))
                await self._patiently(self._store.keep_answers, group)
                for saved in group:
                    del self._unsaved[saved]

    async def note(self, key: str) -> str | None:
        return (await self._patiently(self._store.answers, [key])).get(key)

    def outlast(self, dependencies: Mapping[str, str]) -> None:
        """Let the answers stand although the batch's own tools have changed what it depends on. This blocks.

        Or a tool that keeps a count or a log would have every row asked again, and its calls repeated.
        """
        if self.question and dependencies != self._dependencies:
            changed = question_of(self._row_config, dependencies).digest
            with suppress(StoreError):
                self._store.keep_answers({note_key("same as", changed): self.question})

    async def close(self) -> None:
        """Try once more for the answers whose write was cut short."""
        if self._unsaved:
            with suppress(StoreError), anyio.move_on_after(_CLOSE_SECONDS):
                await anyio.to_thread.run_sync(
                    self._store.keep_answers, self._unsaved, abandon_on_cancel=True
                )
                self._unsaved = {}

    @property
    def has_saved_all(self) -> bool:
        return not self._unsaved

    async def _find(self, question: str, contents: Sequence[str]) -> list[str | None]:
        keys = [row_key(question, content) for content in contents]
        return list(map((await self._patiently(self._store.answers, set(keys))).get, keys))

    async def _find_in_format_1(self, contents: Sequence[str]) -> list[str | None]:
        """Return answers that do not say what they depended on. The first batch to meet them claims them.

        So they are reused until a dependency changes, and never after.
        """
        if self._format_1 is None:
            return [None] * len(contents)
        found = await self._find(self._format_1, contents)
        if not self._is_claimed and found.count(None) < len(found):
            await self.keep({note_key("claimed by", self._format_1): self.question})
        return found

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
