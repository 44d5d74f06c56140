"""What a batch has so far."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.result import MapResult
from agentcell.agents.batch.rows import Rows
from agentcell.agents.result import Result, RunError
from agentcell.driver import Usage


class Tally:
    """Written on the background loop. `progress` may be read from any thread."""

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
