"""The scheduler, which runs a batch from start to end and keeps count of it.

`Batch` takes the answers that the store has, then asks for the rest, a few at a time. `_Tally` collects the
answers, failures and usage from which progress and the result are made.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from agentcell import _loop
from agentcell.agents.batch.answer_cache import AnswerCache
from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.result import MapError, MapResult
from agentcell.agents.batch.retries import Answered, Attempts, Breaker, RowRunner, Throttle
from agentcell.agents.batch.row_config import RowConfig
from agentcell.agents.batch.rows import Rows
from agentcell.agents.inputs.output_type import InvalidOutputError
from agentcell.agents.result import Result, RunError
from agentcell.agents.run.base import end_of
from agentcell.driver import Reason, Usage

_CHUNK = 500


class _Tally:
    """The answers, failures and usage of a batch so far.

    It is written on the background loop. `progress` may be read from any thread.
    """

    def __init__(self, rows: Rows) -> None:
        self.scripted = False
        self._rows = rows
        self._values: list[Any] = [None] * len(rows)
        self._finished = bytearray(len(rows))
        self._errors: dict[int, RunError] = {}
        self._answered = self._reused = 0
        self._usage = Usage()
        self._clock = time.monotonic()

    def is_finished(self, position: int) -> bool:
        return bool(self._finished[position])

    def answer(self, position: int, value: Any, *, reused: bool) -> None:
        self._values[position], self._finished[position] = value, True
        self._answered += 1
        self._reused += reused

    def fail(self, positions: Iterable[int], error: RunError) -> None:
        for position in positions:
            self._errors[position], self._finished[position] = error, True

    def spend(self, attempt: Result) -> None:
        self._usage += attempt.usage or Usage()
        self.scripted |= bool(attempt.transcript.started and attempt.transcript.started.scripted)

    def progress(self, waiting: str = "") -> MapProgress:
        return MapProgress(
            total=len(self._rows),
            reused=self._reused,
            answered=self._answered,
            failed=len(self._errors),
            usage=self._usage,
            seconds=time.monotonic() - self._clock,
            waiting=waiting,
            scripted=self.scripted,
        )

    def result(self, fields: Sequence[str]) -> MapResult:
        return MapResult(
            values=self._values,
            errors=dict(sorted(self._errors.items())),
            missing=[position for position, finished in enumerate(self._finished) if not finished],
            progress=self.progress(),
            _rows=self._rows,
            _fields=fields,
        )


class _PendingRow(NamedTuple):
    position: int
    text: str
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
        token_budget: int | None,
    ) -> None:
        self.outcome: Future[MapResult] = Future()
        self._row_config = row_config
        self._rows = rows
        self._runner = runner
        self._cache = cache
        self._concurrency = concurrency
        self._budget = token_budget
        self._tally = _Tally(rows)
        self._throttle = Throttle(concurrency)
        self._breaker = Breaker()
        self._attempts = Attempts(row_config, runner, self._throttle, self._tally.spend, self._may_go_on)
        self._under_way: dict[str, list[int]] = {}
        """The keys that are being asked about, each with the positions of equal rows that wait for it."""
        self._fresh: dict[str, str] = {}
        """The answers that were stored since the store was last read."""
        self._row_ended = anyio.Event()
        self._halt: _EarlyEnd | None = None
        self._scope: anyio.CancelScope | None = None

    @property
    def progress(self) -> MapProgress:
        if self._cache and self._cache.waiting:
            return self._tally.progress("waiting for the store")
        return self._tally.progress("slowed down for the model" if self._throttle.slowed else "")

    def start(self) -> None:
        _loop.submit(self._main())

    def cancel(self) -> None:
        _loop.call_soon(self._stop)

    def ended(self) -> Future[None]:
        return end_of(self.outcome)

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
        starts = range(0, len(self._rows), _CHUNK)
        for start in starts:  # All rows first: a bad one shows before any is paid for, and counts are right.
            await self._unanswered(start)
        async with anyio.create_task_group() as tasks:
            with self._halting_on_faults():
                for start in starts:
                    # Again, since an equal row or another batch may have got some answered meanwhile.
                    for row in await self._unanswered(start):
                        await self._wait_for_room()
                        if self._halt:
                            return
                        self._begin(row, tasks)

    async def _unanswered(self, start: int) -> list[_PendingRow]:
        """Take the store's answers for a chunk of rows, and return the others."""
        texts = await anyio.to_thread.run_sync(self._rows.texts, start, start + _CHUNK)
        rows = [
            _PendingRow(position, text, self._row_config.key(text) if self._cache else str(position))
            for position, text in enumerate(texts, start)
            if not self._tally.is_finished(position)
        ]
        self._fresh.clear()
        stored = await self._cache.find({row.key for row in rows}) if self._cache and rows else {}
        return [row for row in rows if not self._reuse(row.position, stored.get(row.key))]

    def _reuse(self, position: int, answer: str | None) -> bool:
        """Take over an answer, unless the type has become too strict for it."""
        with suppress(InvalidOutputError):
            if answer is not None:
                self._tally.answer(position, self._row_config.value(answer), reused=True)
        return self._tally.is_finished(position)

    async def _wait_for_room(self) -> None:
        # Failures come sooner than answers, so all rows that are under way are heard before giving up.
        while len(self._under_way) >= (1 if self._failing_alike() else self._concurrency):
            self._row_ended = anyio.Event()
            await self._row_ended.wait()
        self._halt = self._halt or self._failing_alike()

    def _failing_alike(self, *, at_end: bool = False) -> _EarlyEnd | None:
        cause = self._breaker.cause(any_answer=self._tally.progress().answered > 0, at_end=at_end)
        return _EarlyEnd(cause.reason, f"The rows fail alike: {cause}", cause) if cause else None

    def _begin(self, row: _PendingRow, tasks: TaskGroup) -> None:
        if row.key in self._under_way:
            self._under_way[row.key].append(row.position)
        elif not self._reuse(row.position, self._fresh.get(row.key)):
            self._under_way[row.key] = []
            tasks.start_soon(self._settle, row)

    async def _settle(self, row: _PendingRow) -> None:
        equals = self._under_way[row.key]
        with self._halting_on_faults():
            upcoming = len(self._rows) - self._tally.progress().done - len(self._under_way)
            outcome = await self._attempts.answer(row.text, upcoming)
            if isinstance(outcome, RunError):
                self._breaker.failed(outcome)
                self._tally.fail([row.position, *equals], outcome)
            elif outcome:
                await self._keep(row, equals, outcome)
        del self._under_way[row.key]
        self._row_ended.set()

    async def _keep(self, row: _PendingRow, equals: list[int], answer: Answered) -> None:
        """Store a row's answer, and only then count the row as finished.

        If storing fails, the caller still gets the answer.
        """
        self._breaker.answered()
        try:
            if self._cache:
                await self._cache.keep(row.key, answer.text)
                self._fresh[row.key] = answer.text
        finally:
            self._tally.answer(row.position, answer.value, reused=False)
            for position in equals:
                self._reuse(position, answer.text)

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
        result = self._tally.result(self._row_config.output.fields if self._row_config.output else ())
        progress, halt = result.progress, self._halt or self._failing_alike(at_end=True)
        if halt is None or not (result.missing or halt.cause):
            return result
        if halt.cause and not isinstance(halt.cause, RunError) and progress.done == progress.reused:
            raise halt.cause  # There is nothing to lose yet, so it needs no wrapping.
        account = f"{progress.answered:,} of {progress.total:,} rows have an answer."
        if self._cache and progress.answered and not self._cache.waiting:
            account += " Run it again to send only the others."
        raise MapError(f"{halt.message} {account}", halt.reason, result) from halt.cause
