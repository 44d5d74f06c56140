"""Getting one row answered: at the pace that the model bears, and again if that may help."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

from agentcell.agents.batch.pacing import PAUSES, Throttle
from agentcell.agents.batch.row_config import Recipe
from agentcell.agents.inputs.output_type import REPAIRS, InvalidOutputError
from agentcell.agents.result import Result, RunError
from agentcell.driver import Reason, Retrying

_RETRIES: dict[Reason, int] = {"rate_limited": PAUSES, "model_unavailable": PAUSES, "provider_crash": 1}


class Hands(Protocol):
    """Whoever runs rows: processes here, or workers elsewhere."""

    async def ask(self, recipe: Recipe, row: str, correction: str, upcoming: int) -> Result: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Answered:
    """An answer as it is stored, and as the caller gets it."""

    text: str
    value: Any


class Attempts:
    """`spend` hears of every attempt, and `may_go_on` is asked just before each."""

    def __init__(
        self,
        recipe: Recipe,
        hands: Hands,
        throttle: Throttle,
        spend: Callable[[Result], None],
        may_go_on: Callable[[], bool],
    ) -> None:
        self._recipe = recipe
        self._hands = hands
        self._throttle = throttle
        self._spend = spend
        self._may_go_on = may_go_on

    async def answer(self, row: str, upcoming: int) -> Answered | RunError | None:
        """`None` if the batch was halted first."""
        correction = ""
        for tries in count(1):
            with self._throttle.retrying() if tries > 1 else nullcontext():
                outcome = await self._attempt(row, correction, upcoming)
            if outcome is None:
                break
            if isinstance(outcome, RunError):
                error, retries = outcome, 0 if self._throttle.exhausted else _RETRIES.get(outcome.reason, 0)
            else:
                text = outcome.value if self._recipe.output else outcome.text
                try:
                    return Answered(text, self._recipe.value(text))
                except InvalidOutputError as problem:  # A worker knows the type's schema, not its validators.
                    correction = f"An earlier answer, {text}, was invalid: {problem}. Give a corrected one."
                    error = RunError(f"The answer is invalid ({problem}).", "invalid_output", outcome)
                    retries = REPAIRS
            # What a row's tools have done must not be done twice.
            if tries > retries or (self._recipe.toolbox and error.result.transcript.steps):
                return error
        return None

    async def _attempt(self, row: str, correction: str, upcoming: int) -> Result | RunError | None:
        async with self._throttle.slot():
            if not self._may_go_on():
                return None
            wave = self._throttle.wave
            try:
                result = await self._hands.ask(self._recipe, row, correction, upcoming)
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
