"""The scheduler, which runs a batch from start to end.

It takes the answers that the store has, then asks for the rest, a few requests at a time.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from agentcell import _loop
from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.results.estimate import Estimate, Pace, estimate_for
from agentcell.agents.batch.results.result import MapError, MapResult
from agentcell.agents.batch.retries import Answered, Attempts, Breaker, RowRunner, Throttle
from agentcell.agents.batch.reuse.answer_cache import AnswerCache
from agentcell.agents.batch.row_config import RowConfig
from agentcell.agents.batch.rows import Row, Rows
from agentcell.agents.batch.tally import Tally
from agentcell.agents.inputs.output_type import InvalidOutputError
from agentcell.agents.result import RunError
from agentcell.agents.run.base import end_of
from agentcell.driver import Reason

_CHUNK = 500
_WITHOUT_REUSE = (
    "They are stored, but with reuse=False or `--replay never` another run sends every row again. "
    "Without that, it sends only the rows that have no answer from this run or an earlier one."
)


class _PendingRow(NamedTuple):
    position: int
    row: Row
    key: str


class _EarlyEnd(NamedTuple):
    reason: Reason
    message: str
    cause: Exception | None = None


class Batch:
    """All rows of one `Agent.map`, run on the background loop.

    Its public methods are safe from any thread.
    """

    def __init__(
        self,
        row_config: RowConfig,
        rows: Rows,
        runner: RowRunner,
        cache: AnswerCache | None,
        *,
        concurrency: int,
        rows_per_request: int,
        token_budget: int | None,
    ) -> None:
        self.outcome: Future[MapResult] = Future()
        self._row_config = row_config
        self._rows = rows
        self._runner = runner
        self._cache = cache
        self._concurrency = concurrency
        self._rows_per_request = rows_per_request
        self._budget = token_budget
        self._tally = Tally(rows, row_config.model)
        self._throttle = Throttle(concurrency)
        self._breaker = Breaker()
        self._attempts = self._attempts_with(row_config)
        self._equals: dict[str, list[int]] = {}
        """The keys that are being asked about, each with the positions of equal rows that wait for it."""
        self._fresh: dict[str, str] = {}
        """The answers that were stored since the store was last read."""
        self._gathered: list[_PendingRow] = []
        self._queue: deque[Sequence[_PendingRow]] = deque()
        """The requests that wait for room."""
        self._running = self._storing = 0
        """The requests that have not been recorded, and those of them whose answers are being written."""
        self._request_ended = anyio.Event()
        self._has_passed_control = False
        self._estimate: Estimate | None = None
        self._halt: _EarlyEnd | None = None
        self._scope: anyio.CancelScope | None = None

    @property
    def progress(self) -> MapProgress:
        if self._cache and self._cache.waiting:
            return self._tally.progress("waiting for the store")
        return self._tally.progress("slowed down for the model" if self._throttle.slowed else "")

    @property
    def notices(self) -> Sequence[str]:
        return self._tally.notices

    def start(self) -> None:
        _loop.submit(self._main())

    def cancel(self) -> None:
        _loop.call_soon(self._stop)

    def ended(self) -> Future[None]:
        return end_of(self.outcome)

    def _attempts_with(self, row_config: RowConfig) -> Attempts:
        return Attempts(row_config, self._runner, self._throttle, self._tally.spend, self._may_go_on)

    def _stop(self) -> None:
        self._halt = self._halt or _EarlyEnd("cancelled", "Stopped.")
        if self._scope:
            self._scope.cancel()

    async def _main(self) -> None:
        try:
            try:
                with anyio.CancelScope() as self._scope:
                    if not self._halt:
                        await self._work()
            finally:
                await self._runner.close()
                if self._cache:
                    await self._cache.close()
            self.outcome.set_result(self._conclude())
        except Exception as failure:
            self.outcome.set_exception(failure)

    async def _work(self) -> None:
        self._tally.scripted = await anyio.to_thread.run_sync(lambda: self._row_config.scripted)
        if self._cache:
            await self._cache.open()
        starts = range(0, len(self._rows), _CHUNK)
        for start in starts:  # All rows first: a bad one shows before any is paid for, and counts are right.
            await self._unanswered(start)
        async with anyio.create_task_group() as tasks:
            with self._halting_on_faults():
                await self._send_all(starts, tasks)
        if self._rows.is_sample and not self._halt:
            with self._halting_on_faults():
                pace = Pace(self._rows_per_request, self._concurrency)
                self._estimate = await estimate_for(self._rows, self._tally.trial, pace, self._cache)

    async def _send_all(self, starts: range, tasks: TaskGroup) -> None:
        for start in starts:
            # Again, since an equal row or another batch may have got some answered meanwhile.
            for pending in await self._unanswered(start):
                self._gather(pending)
                await self._send_queued(tasks)
                if self._halt:
                    return
        if self._gathered:
            self._queue.append(self._gathered)
        await self._send_queued(tasks)
        while self._running and not self._halt:  # A shared request may leave rows to be tried alone.
            await self._wait_for_a_request()
            await self._send_queued(tasks)

    async def _unanswered(self, start: int) -> list[_PendingRow]:
        """Take the store's answers for a chunk of rows, and return the others."""
        cache, stop = self._cache, start + _CHUNK
        if not self._tally.has_unfinished(start, stop):
            return []
        chunk = await anyio.to_thread.run_sync(self._rows.read, start, stop)
        rows = [
            _PendingRow(position, row, cache.key(row.content) if cache else str(position))
            for position, row in enumerate(chunk, start)
            if not self._tally.is_finished(position)
        ]
        if not cache:
            return rows
        self._fresh.clear()
        stored = await cache.find([each.row.content for each in rows])
        return [each for each, text in zip(rows, stored, strict=True) if not self._reuse(each.position, text)]

    def _reuse(self, position: int, answer: str | None) -> bool:
        """Take over an answer, unless the type has become too strict for it."""
        if answer is not None:
            with suppress(InvalidOutputError):
                self._tally.answer(position, self._row_config.value(answer), reused=True)
        return self._tally.is_finished(position)

    def _gather(self, pending: _PendingRow) -> None:
        """Put a row into a request, unless an equal row is in one. A full request joins the queue."""
        if self._tally.is_finished(pending.position):  # It has gone out of turn.
            return
        if pending.key in self._equals:
            self._equals[pending.key].append(pending.position)
        elif not self._reuse(pending.position, self._fresh.get(pending.key)):
            self._equals[pending.key] = []
            if pending.row.images:  # In a shared request, only their order would tell whose they are.
                self._queue.append([pending])
                return
            self._gathered.append(pending)
            if len(self._gathered) == self._rows_per_request:
                self._queue.append(self._gathered)
                self._gathered = []

    async def _send_queued(self, tasks: TaskGroup) -> None:
        while self._queue and not self._halt:
            failing = self._failing_alike()
            # Failures come sooner than answers, so all rows that are under way are heard before giving up.
            if self._running >= (1 if failing else self._room):
                await self._wait_for_a_request()
            elif not failing:
                self._running += 1
                self._tally.begin_request()
                tasks.start_soon(self._settle, self._queue.popleft())
            elif failing.reason == "unauthorized" or not await self._passes_control():
                self._halt = self._halt or failing

    @property
    def _room(self) -> int:
        """How many requests may be unrecorded. The model waits for a write only if the store is behind."""
        return self._concurrency + min(self._storing, self._concurrency - 1)

    async def _wait_for_a_request(self) -> None:
        self._request_ended = anyio.Event()
        await self._request_ended.wait()

    def _failing_alike(self, *, at_end: bool = False) -> _EarlyEnd | None:
        any_answer = self._has_passed_control or self._tally.last_answered is not None
        cause = self._breaker.cause(any_answer=any_answer, at_end=at_end)
        return _EarlyEnd(cause.reason, f"The rows fail alike: {cause}", cause) if cause else None

    async def _passes_control(self) -> bool:
        """Find out whether only those rows fail, by asking about one that has an answer, or else the last.

        It gets no tools, which could act twice, and its answer is dropped.
        """
        position = self._tally.last_answered
        if position is None and self._row_config.toolbox:
            return await self._passes_last_row()
        if position is None:
            position = len(self._rows) - 1
        (row,) = await anyio.to_thread.run_sync(self._rows.read, position, position + 1)
        outcome = await self._attempts_with(self._row_config.without_tools()).answer(row, upcoming=0)
        if not isinstance(outcome, Answered):
            return False
        self._has_passed_control = True
        self._breaker.answered()
        return True

    async def _passes_last_row(self) -> bool:
        """Ask about the last row out of turn, with its tools, since they may be what fails."""
        last = len(self._rows) - 1
        unanswered = await self._unanswered(last)
        if unanswered and unanswered[0].key in self._equals:  # Its turn has come anyway.
            self._breaker.answered()
            return True
        for pending in unanswered:
            self._equals[pending.key] = []
            self._running += 1
            await self._settle([pending])
        return self._tally.last_answered is not None

    async def _settle(self, request: Sequence[_PendingRow]) -> None:
        with self._halting_on_faults():
            left = len(self._rows) - self._tally.done - len(self._equals)
            upcoming = math.ceil(left / self._rows_per_request) + len(self._queue)
            if len(request) == 1:
                outcomes = [await self._attempts.answer(request[0].row, upcoming)]
            else:
                outcomes = await self._attempts.answer_together([each.row for each in request], upcoming)
            await self._record(list(zip(request, outcomes, strict=True)))
        self._running -= 1
        self._request_ended.set()

    async def _record(self, outcomes: Sequence[tuple[_PendingRow, Answered | RunError | None]]) -> None:
        """Store a request's answers, and only then count their rows as finished.

        If storing fails, the caller still gets the answers.
        """
        answers = [(pending, outcome) for pending, outcome in outcomes if isinstance(outcome, Answered)]
        self._queue += [[pending] for pending, outcome in outcomes if outcome is None]
        for pending, outcome in outcomes:
            if isinstance(outcome, RunError):
                self._breaker.failed(outcome)
                self._tally.fail([pending.position, *self._equals.pop(pending.key)], outcome)
        if answers:
            self._breaker.answered()
        try:
            if self._cache and answers:
                await self._store(self._cache, {pending.key: answer.text for pending, answer in answers})
        finally:
            for pending, answer in answers:
                self._tally.answer(pending.position, answer.value, reused=False)
                for position in self._equals.pop(pending.key):
                    self._reuse(position, answer.text)

    async def _store(self, cache: AnswerCache, texts: dict[str, str]) -> None:
        self._storing += 1
        self._request_ended.set()
        try:
            await cache.keep(texts)
        finally:
            self._storing -= 1
        self._fresh |= texts

    @contextmanager
    def _halting_on_faults(self) -> Iterator[None]:
        """Halt the batch if the block raises. The rows that are under way are paid for, and may finish."""
        try:
            yield
        except Exception as fault:
            self._halt = self._halt or _EarlyEnd("halted", str(fault) or repr(fault), fault)

    def _may_go_on(self) -> bool:
        if self._budget is not None and self._tally.progress().tokens >= self._budget:
            self._halt = self._halt or _EarlyEnd("halted", f"The budget of {self._budget:,} tokens is spent.")
        return self._halt is None

    def _conclude(self) -> MapResult:
        fields = self._row_config.output.fields if self._row_config.output else ()
        result = self._tally.result(fields, self._estimate)
        progress, halt = result.progress, self._halt or self._failing_alike(at_end=True)
        if halt is None or not (result.missing or halt.cause):
            return result
        if halt.cause and not isinstance(halt.cause, RunError) and progress.done == progress.reused:
            raise halt.cause  # There is nothing to lose yet, so it needs no wrapping.
        account = f"{progress.answered:,} of {progress.total:,} rows have an answer."
        advice = self._advice() if progress.answered else ""
        raise MapError(f"{halt.message} {account} {advice}".strip(), halt.reason, result) from halt.cause

    def _advice(self) -> str:
        """Say how to go on from the stored answers."""
        if not (self._cache and self._cache.has_saved_all) or self._cache.waiting:
            return ""
        if not self._cache.reuse:
            return _WITHOUT_REUSE
        return f"Run it again{' with a budget' * (self._budget == 0)} to send only the others."
