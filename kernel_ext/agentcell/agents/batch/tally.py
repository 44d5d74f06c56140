"""The tally of a batch: its answers, failures and usage, from which progress and the result are made."""

import time
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from agentcell.agents.batch.progress import MapProgress
from agentcell.agents.batch.results.estimate import Estimate, Pace, Trial, priced_name
from agentcell.agents.batch.results.result import MapResult
from agentcell.agents.batch.rows import Rows
from agentcell.agents.result import Result, RunError
from agentcell.driver import Notice, Retrying, Usage

_MAX_NOTICES = 8


class Tally:
    """The answers, failures and usage of a batch so far.

    It is written on the background loop. `progress` may be read from any thread.

    Attributes:
        last_answered: The position of some row that has an answer.
        requests: The number of attempts that have ended.
        notices: Those with which the attempts began, each once, such as that a policy is not in force.
    """

    def __init__(self, rows: Rows, model: str | None) -> None:
        self.scripted = False
        self.last_answered: int | None = None
        self.requests = 0
        self.notices: tuple[str, ...] = ()
        self._rows = rows
        self._model = model
        self._reported_model: str | None = None
        self._values: list[Any] = [None] * len(rows)
        self._finished = bytearray(len(rows))
        self._errors: dict[int, RunError] = {}
        self._answered = self._reused = 0
        self._usage = Usage()
        self._clock = time.monotonic()
        self._first_began = self._first_ended = self._last_ended = 0.0

    @property
    def done(self) -> int:
        return self._answered + len(self._errors)

    def is_finished(self, position: int) -> bool:
        return bool(self._finished[position])

    def has_unfinished(self, start: int, stop: int) -> bool:
        return 0 in self._finished[start:stop]

    def answer(self, position: int, value: Any, *, reused: bool) -> None:
        self._values[position], self._finished[position] = value, True
        self._answered += 1
        self._reused += reused
        self.last_answered = position

    def fail(self, positions: Iterable[int], error: RunError) -> None:
        for position in positions:
            self._errors[position], self._finished[position] = error, True

    def begin_request(self) -> None:
        self._first_began = self._first_began or time.monotonic()

    def spend(self, attempt: Result) -> None:
        self.requests += 1
        self._usage += attempt.usage or Usage()
        self._reported_model = attempt.model or self._reported_model
        self._last_ended = time.monotonic()
        self._first_ended = self._first_ended or self._last_ended
        self.scripted |= bool(attempt.transcript.started and attempt.transcript.started.scripted)
        # Later notices are about that one row.
        opening = takewhile(lambda entry: isinstance(entry, Notice | Retrying), attempt.transcript)
        texts = (entry.text for entry in opening if isinstance(entry, Notice))
        self.notices = tuple(dict.fromkeys([*self.notices, *texts]))[:_MAX_NOTICES]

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

    def trial(self, pace: Pace) -> Trial | None:
        """Return the measurements of the rows that were sent, if any got an answer."""
        if self._answered == self._reused:
            return None
        rounds = pace.rounds(sent := self.done - self._reused)
        # The first round also starts the provider, so it counts only if it is the only one.
        since = self._first_ended if rounds > 1 else self._first_began
        return Trial(
            rows=sent,
            requests=self.requests,
            usage=self._usage,
            round_seconds=(self._last_ended - since) / max(1, rounds - 1),
            model=priced_name(self._model, self._reported_model),
            scripted=self.scripted,
        )

    def result(self, fields: Sequence[str], estimate: Estimate | None) -> MapResult:
        return MapResult(
            values=self._values,
            errors=dict(sorted(self._errors.items())),
            missing=[position for position, finished in enumerate(self._finished) if not finished],
            progress=self.progress(),
            estimate=estimate,
            _rows=self._rows,
            _fields=fields,
        )
