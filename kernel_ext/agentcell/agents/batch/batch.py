"""A batch from start to end: take what the store has, then ask for the rest in a few lanes."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

import anyio
import anyio.to_thread

from agentcell.agents.batch.attempts import Answered, Attempts, Hands
from agentcell.agents.batch.pacing import Breaker, Throttle
from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.recipe import Recipe
from agentcell.agents.batch.result import MapError, MapResult
from agentcell.agents.batch.rows import Rows
from agentcell.agents.batch.shelf import Shelf
from agentcell.agents.batch.tally import Tally
from agentcell.agents.output import InvalidOutputError
from agentcell.agents.result import RunError
from agentcell.agents.running import end_of
from agentcell.driver import Reason
from agentcell.toolsy import loop

_CHUNK = 500


class _Halt(NamedTuple):
    reason: Reason
    message: str
    cause: Exception | None = None


class Batch:
    """A batch on the background loop. Its public methods are safe from any thread."""

    def __init__(
        self,
        recipe: Recipe,
        rows: Rows,
        hands: Hands,
        shelf: Shelf | None,
        *,
        concurrency: int,
        token_budget: int | None,
    ) -> None:
        self.outcome: Future[MapResult] = Future()
        self._recipe = recipe
        self._rows = rows
        self._hands = hands
        self._shelf = shelf
        self._lanes = min(concurrency, len(rows))
        self._budget = token_budget
        self._tally = Tally(rows)
        self._throttle = Throttle(concurrency)
        self._breaker = Breaker()
        self._attempts = Attempts(recipe, hands, self._throttle, self._tally.spend, self._may_go_on)
        self._under_way: dict[str | int, list[int]] = {}
        """For each row that is being asked about, its position and those of its equals."""
        self._row_ended = anyio.Event()
        self._halt: _Halt | None = None
        self._scope: anyio.CancelScope | None = None

    @property
    def progress(self) -> MapProgress:
        if self._shelf and self._shelf.waiting:
            return self._tally.progress("waiting for the store")
        return self._tally.progress("slowed down for the model" if self._throttle.slowed else "")

    def start(self) -> None:
        loop.submit(self._main())

    def cancel(self) -> None:
        loop.call_soon(self._stop)

    def ended(self) -> Future[None]:
        return end_of(self.outcome)

    def _stop(self) -> None:
        self._halt = self._halt or _Halt("cancelled", "Stopped.")
        if self._scope:
            self._scope.cancel()

    async def _main(self) -> None:
        try:
            try:
                with anyio.CancelScope() as self._scope:
                    await self._take_stock()
                    await self._ask_the_rest()
            finally:
                await self._hands.close()
                if self._shelf:
                    await self._shelf.close()
            self.outcome.set_result(self._conclude())
        except Exception as failure:
            self.outcome.set_exception(failure)

    async def _take_stock(self) -> None:
        """Go through all rows once, so that a bad one shows before anything is paid for."""
        self._tally.scripted = await anyio.to_thread.run_sync(lambda: self._recipe.scripted)
        for start in range(0, len(self._rows), _CHUNK):
            texts = await anyio.to_thread.run_sync(self._rows.texts, start, start + _CHUNK)
            if self._halt:
                return
            keys = list(map(self._recipe.key, texts)) if self._shelf else []
            stored = await self._shelf.find(set(keys)) if self._shelf else {}
            for position, key in enumerate(keys, start):
                if answer := self._checked(stored.get(key)):
                    self._tally.answer(position, answer.value, reused=True)
                    self._breaker.answered()

    async def _ask_the_rest(self) -> None:
        unfinished = self._unfinished()
        async with anyio.create_task_group() as lanes:
            for _ in range(self._lanes):
                lanes.start_soon(self._lane, unfinished)

    def _unfinished(self) -> Iterator[tuple[int, str]]:
        for start in range(0, len(self._rows), _CHUNK):
            positions = range(start, min(start + _CHUNK, len(self._rows)))
            if not all(map(self._tally.is_finished, positions)):
                rows = zip(positions, self._rows.texts(start, positions.stop), strict=True)
                yield from (row for row in rows if not self._tally.is_finished(row[0]))

    async def _lane(self, unfinished: Iterator[tuple[int, str]]) -> None:
        """A fault ends the batch, but the rows of the other lanes are paid for, and may finish."""
        try:
            for position, row in unfinished:
                await self._heed_the_breaker()
                if self._halt:
                    return
                await self._settle(position, row)
        except Exception as fault:
            self._halt = self._halt or _Halt("halted", str(fault) or repr(fault), fault)

    async def _heed_the_breaker(self) -> None:
        # Failures come sooner than answers, so those that are under way are heard first.
        while self._breaker.cause() and self._under_way:
            await self._row_ended.wait()
        self._halt = self._halt or _alike(self._breaker.cause())

    async def _settle(self, position: int, row: str) -> None:
        key = self._recipe.key(row) if self._shelf else position
        if key in self._under_way:
            return self._under_way[key].append(position)
        positions = self._under_way[key] = [position]
        try:
            await self._answer(row, str(key), positions)
        finally:
            del self._under_way[key]
            self._row_ended.set()
            self._row_ended = anyio.Event()
        return None

    async def _answer(self, row: str, key: str, positions: list[int]) -> None:
        # An equal row, or another batch, may have had it answered meanwhile.
        stored = self._checked((await self._shelf.find([key])).get(key)) if self._shelf else None
        progress = self._tally.progress()
        upcoming = progress.total - progress.done - len(self._under_way)
        outcome = stored or await self._attempts.answer(row, upcoming)
        if isinstance(outcome, RunError):
            self._breaker.failed(outcome)
            self._tally.fail(positions, outcome)
        elif outcome:
            self._breaker.answered()
            try:
                if self._shelf and not stored:
                    await self._shelf.keep(key, outcome.text)
            finally:
                self._tally.answer(positions[0], outcome.value, reused=bool(stored))
                for position in positions[1:]:  # Each gets a value of its own, which it may change.
                    self._tally.answer(position, self._recipe.value(outcome.text), reused=True)

    def _checked(self, stored: str | None) -> Answered | None:
        """A stored answer, unless the type has become too strict for it."""
        with suppress(InvalidOutputError):
            return None if stored is None else Answered(stored, self._recipe.value(stored))
        return None

    def _may_go_on(self) -> bool:
        if self._budget is not None and self._tally.progress().tokens >= self._budget:
            self._halt = self._halt or _Halt("halted", f"The budget of {self._budget:,} tokens is spent.")
        return self._halt is None

    def _conclude(self) -> MapResult:
        result = self._tally.result(self._recipe.output.fields if self._recipe.output else ())
        progress, halt = result.progress, self._halt or _alike(self._breaker.cause(at_end=True))
        if halt is None or not (result.missing or halt.cause):
            return result
        if halt.cause and not isinstance(halt.cause, RunError) and progress.done == progress.reused:
            raise halt.cause  # There is nothing to lose yet, so it needs no wrapping.
        account = f"{progress.answered:,} of {progress.total:,} rows have an answer."
        if self._shelf and progress.answered and not self._shelf.waiting:
            account += " Run it again to send only the others."
        raise MapError(f"{halt.message} {account}", halt.reason, result) from halt.cause


def _alike(cause: RunError | None) -> _Halt | None:
    return _Halt(cause.reason, f"The rows fail alike: {cause}", cause) if cause else None
