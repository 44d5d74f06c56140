"""The middleware that bounds and logs calls."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable

from ._checks import at_least
from ._chunks import JSON, TEXT, Chunk
from ._env import RunEnv
from ._errors import ToolError
from ._pipeline import Proceed
from ._signals import Signal, Yield
from ._text import truncate


class Truncation:
    """Middleware that cuts each chunk of text or JSON to `limit` bytes.

    JSON that was cut becomes plain text.
    """

    def __init__(self, limit: int) -> None:
        self._limit = at_least(1, limit, "limit")

    async def __call__(self, env: RunEnv, proceed: Proceed) -> AsyncIterator[Chunk]:
        async for chunk in proceed():
            is_text = chunk.mime == JSON or chunk.mime.startswith("text/")
            yield self._cut(chunk) if is_text and len(chunk.data) > self._limit else chunk

    def _cut(self, chunk: Chunk) -> Chunk:
        text = truncate(chunk.text, self._limit)
        # An error and a Yield each hold the content a second time.
        error, control = chunk.error, chunk.control
        if error:
            error = ToolError(text, code=error.code, retryable=error.retryable, fixable=error.fixable)
        if isinstance(control, Yield):
            control = Yield(text)
        mime = TEXT if chunk.mime == JSON else chunk.mime
        return Chunk(text, mime, error=error, progress=chunk.progress, control=control)


class Budget:
    """Middleware that charges each call before it runs.

    One that cannot be paid for fails with `BUDGET_EXCEEDED`.

    All sessions that use the same object draw on the same budget.

    Args:
        limit: What there is to spend.
        cost: Gives the price of a call. By default, 1.
    """

    def __init__(self, limit: float, *, cost: Callable[[RunEnv], float] = lambda env: 1) -> None:
        self._remaining = at_least(0, limit, "limit")
        self._cost = cost
        self._lock = threading.Lock()

    @property
    def remaining(self) -> float:
        return self._remaining

    def add(self, amount: float) -> None:
        """Top the budget up."""
        with self._lock:
            self._remaining += at_least(0, amount, "amount")

    async def __call__(self, env: RunEnv, proceed: Proceed) -> AsyncIterator[Chunk]:
        cost = at_least(0, self._cost(env), "cost")
        with self._lock:
            if cost > self._remaining:
                message = f"This call costs {cost:g}, and the budget has {self._remaining:g} left."
                raise ToolError(message, code="BUDGET_EXCEEDED", retryable=True)
            self._remaining -= cost
        async for chunk in proceed():
            yield chunk


class Logging:
    """Middleware that logs how each call ended and how long it took. Arguments and results are never logged.

    Args:
        logger: By default, `agentcell.toolsy`. A success is INFO, a business failure WARNING, and an
            infrastructure failure ERROR.
    """

    def __init__(self, logger: logging.Logger | None = None) -> None:
        self._logger = logger or logging.getLogger("agentcell.toolsy")

    async def __call__(self, env: RunEnv, proceed: Proceed) -> AsyncIterator[Chunk]:
        level, ending, started = logging.INFO, "ok", time.perf_counter()
        try:
            async for chunk in proceed():
                if chunk.error:
                    level, ending = logging.WARNING, chunk.error.code
                elif isinstance(chunk.control, Signal):
                    ending = type(chunk.control).__name__.lower()
                yield chunk
        except ToolError as error:
            level, ending = logging.ERROR, error.code
            raise
        except (asyncio.CancelledError, GeneratorExit):
            ending = "cancelled"
            raise
        finally:
            elapsed = (time.perf_counter() - started) * 1000
            self._logger.log(
                level, "%s (call %s): %s in %.1f ms", env.call.name, env.call.id, ending, elapsed
            )
