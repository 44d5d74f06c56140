"""The attempts to get rows answered, and what follows each kind of failure.

`Attempts` tries a row again if that may help, `Throttle` keeps to the pace that the model bears, and
`Breaker` says when the whole batch should give up.
"""

import json
import random
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
import anyio.to_thread

from agentcell._text import encodable
from agentcell.agents.batch.messages import RowMessage, SharedRequest, lone_message
from agentcell.agents.batch.row_config import RowConfig
from agentcell.agents.batch.rows import Row
from agentcell.agents.inputs.images import ImageError
from agentcell.agents.inputs.output_type import REPAIRS, InvalidOutputError
from agentcell.agents.result import Result, RunError
from agentcell.agents.transcript import Transcript
from agentcell.driver import Reason, Retrying

FIRST_PAUSE_SECONDS = 1.0
PAUSES = 6
"""Each is twice as long as the one before. Together they outlast a limit that is counted by the minute."""

_NOT_THE_ROWS_FAULT: tuple[Reason, ...] = (
    "unauthorized",
    "rate_limited",
    "model_unavailable",
    "provider_crash",
)
_NOT_THE_GROUPS_FAULT: tuple[Reason, ...] = ("unauthorized", "rate_limited")
"""After any other failure of a shared request, its rows are tried alone."""
_FEW, _MANY = 5, 100
_RETRIES: dict[Reason, int] = {"rate_limited": PAUSES, "model_unavailable": PAUSES, "provider_crash": 1}


class Throttle:
    """A limit on rows at once, which finds how many a model bears.

    It halves that number after a refusal, and then slowly raises it again.
    """

    def __init__(self, most: int) -> None:
        self.wave = 0
        """Rows that began between the same two slowdowns are one wave, and its refusals count once."""
        self._most = most
        self._width = float(most)
        self._slots = anyio.CapacityLimiter(most)
        self._pauses = self._retrying = 0
        self._resume_at = 0.0

    @property
    def exhausted(self) -> bool:
        """Whether the longest pause has not helped either."""
        return self._pauses > PAUSES

    @property
    def slowed(self) -> bool:
        return self._width < self._most or self._pauses > 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._slots:
            if anyio.current_time() < self._resume_at:
                await anyio.sleep_until(self._resume_at)
            yield

    @contextmanager
    def retrying(self) -> Iterator[None]:
        """Keep the pace from rising while a row waits for another try, or one row could lose every time."""
        self._retrying += 1
        try:
            yield
        finally:
            self._retrying -= 1

    def speed_up(self) -> None:
        self._pauses = 0
        if not self._retrying:
            self._resize(min(self._most, self._width + 1 / self._width))

    def slow_down(self, wave: int, *, pause: bool) -> None:
        if wave != self.wave:
            return
        self.wave += 1
        self._resize(max(1, self._width / 2))
        self._pauses = self._pauses + 1 if pause else 0
        if pause and not self.exhausted:
            seconds = FIRST_PAUSE_SECONDS * 2 ** (self._pauses - 1)
            self._resume_at = anyio.current_time() + seconds * random.uniform(1, 1.25)

    def _resize(self, width: float) -> None:
        self._width = width
        self._slots.total_tokens = int(width)


class Breaker:
    """A circuit breaker: when requests fail alike, one after the other, the rest need not be tried."""

    def __init__(self) -> None:
        self._last: RunError | None = None
        self._streak = 0

    def answered(self) -> None:
        self._last, self._streak = None, 0

    def failed(self, error: RunError) -> None:
        if error is not self._last:  # The rows of a shared request count once.
            self._streak = self._streak + 1 if self._last and self._last.reason == error.reason else 1
            self._last = error

    def cause(self, *, any_answer: bool, at_end: bool = False) -> RunError | None:
        """Return the failure that should end the batch, if any.

        Once any row has an answer, it takes more failures to blame the question.
        """
        if self._last is None or (at_end and any_answer):
            return None
        general = self._last.reason in _NOT_THE_ROWS_FAULT
        enough = 1 if at_end and general else _FEW if general or not any_answer else _MANY
        return self._last if self._streak >= enough else None


class RowRunner(Protocol):
    """A runner of rows, on processes here or on workers elsewhere."""

    async def ask(self, row_config: RowConfig, message: RowMessage, upcoming: int) -> Result:
        """Make one request, for one row or several. `upcoming` is the number that have yet to begin."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Answered:
    """A row's answer twice: as it is stored, and as the caller gets it."""

    text: str
    value: Any


class Attempts:
    """The attempts at rows, which go on until each has an answer or another try would not help.

    `spend` is called with the result of every attempt, and `may_go_on` is asked just before each.
    """

    def __init__(
        self,
        row_config: RowConfig,
        runner: RowRunner,
        throttle: Throttle,
        spend: Callable[[Result], None],
        may_go_on: Callable[[], bool],
    ) -> None:
        self._row_config = row_config
        self._runner = runner
        self._throttle = throttle
        self._spend = spend
        self._may_go_on = may_go_on

    async def answer(self, row: Row, upcoming: int) -> Answered | RunError | None:
        """Return a row's answer or its last failure, or `None` if the batch was halted first."""
        correction, repairs = "", 0
        while True:
            try:
                message = await _message_for(row, correction)
            except ImageError as error:
                return self._unsent(f"{error}.")
            result = await self._persist(message, upcoming)
            if not isinstance(result, Result):
                return result
            text = result.value if self._row_config.output else result.text
            try:
                return Answered(text, self._row_config.value(text))
            except InvalidOutputError as problem:  # A worker knows the type's schema, not its validators.
                if repairs == REPAIRS or self._has_acted(result):
                    return RunError(f"The answer is invalid ({problem}).", "invalid_output", result)
                correction = f"An earlier answer, {text}, was invalid: {problem}. Give a corrected one."
                repairs += 1

    async def answer_together(self, rows: Sequence[Row], upcoming: int) -> list[Answered | RunError | None]:
        """Ask about rows in one request. `None` stands for each that has yet to be tried alone."""
        request = SharedRequest(rows)
        result = await self._persist(request.message, upcoming)
        if not isinstance(result, Result):
            is_final = result and (result.reason in _NOT_THE_GROUPS_FAULT or self._has_acted(result.result))
            return [result if is_final else None] * len(rows)
        otherwise = None
        if self._has_acted(result):
            problem = "The reply has no valid answer for this row. It used tools, so it is not asked again."
            otherwise = RunError(problem, "invalid_output", result)
        outcomes: list[Answered | RunError | None] = [otherwise] * len(rows)
        for number, value in request.answers(result.value).items():
            text = json.dumps(value, ensure_ascii=False) if self._row_config.output else value
            if isinstance(text, str):
                with suppress(InvalidOutputError):
                    outcomes[number] = Answered(text := encodable(text), self._row_config.value(text))
        return outcomes

    def _has_acted(self, attempt: Result) -> bool:
        """Whether tools were used. What they have done must not be done twice."""
        return bool(self._row_config.toolbox and attempt.transcript.steps)

    def _unsent(self, problem: str) -> RunError:
        provider, boundary = self._row_config.driver.spec.name, self._row_config.boundary
        nothing = Result(id="", provider=provider, boundary=boundary, transcript=Transcript())
        return RunError(problem, "agent_error", nothing)

    async def _persist(self, message: RowMessage, upcoming: int) -> Result | RunError | None:
        """Send a message, and again after a failure that may pass."""
        outcome, tries = await self._attempt(message, upcoming), 1
        while isinstance(outcome, RunError) and tries <= _RETRIES.get(outcome.reason, 0):
            if self._throttle.exhausted or self._has_acted(outcome.result):
                break
            with self._throttle.retrying():
                outcome, tries = await self._attempt(message, upcoming), tries + 1
        return outcome

    async def _attempt(self, message: RowMessage, upcoming: int) -> Result | RunError | None:
        async with self._throttle.slot():
            if not self._may_go_on():
                return None
            wave = self._throttle.wave
            try:
                result = await self._runner.ask(self._row_config, message, upcoming)
            except RunError as error:
                self._spend(error.result)
                if error.reason in ("rate_limited", "model_unavailable"):
                    self._throttle.slow_down(wave, pause=True)
                error.__context__ = error.__cause__ = None
                return error.with_traceback(None)  # Its frames would keep the whole run alive.
            self._spend(result)
            if any(isinstance(entry, Retrying) for entry in result.transcript):
                self._throttle.slow_down(wave, pause=False)  # The provider has done the waiting.
            else:
                self._throttle.speed_up()
            return result


async def _message_for(row: Row, correction: str) -> RowMessage:
    if row.images:
        return await anyio.to_thread.run_sync(lone_message, row, correction)
    return lone_message(row, correction)
