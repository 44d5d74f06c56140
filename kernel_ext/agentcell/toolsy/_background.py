"""Background tools, which answer at once and do their work afterwards."""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from agentcell import _loop
from agentcell.errors import UsageError

from ._call import Call, new_id
from ._checks import at_least
from ._chunks import Chunk, Outcome, fold
from ._errors import ToolError, as_tool_error
from ._tool import Tool, tool

P = ParamSpec("P")
R = TypeVar("R")

_logger = logging.getLogger("agentcell.toolsy")

_ACCEPTED_SCHEMA = {
    "type": "object",
    "properties": {"status": {"const": "accepted"}, "task_id": {"type": "string"}},
    "required": ["status", "task_id"],
}


def background(
    function: Callable[P, R],
    /,
    *,
    on_done: Callable[[str, Outcome], object] | None = None,
    max_chunks: int = 1000,
    timeout: float | None = None,
) -> Tool[P, R]:
    """Make a tool whose calls answer `{"status": "accepted", "task_id": ...}` at once.

    Validation and policies come before that answer. Middleware and the handler run after it, on the
    background loop, where cancelling the caller does not reach them.

    Args:
        function: A tool, or a plain function.
        on_done: Gets the task id and the outcome of the work, on the background loop; it may be async.
            With nobody to raise to, that outcome holds infrastructure failures too. Without it, failures
            are logged.
        max_chunks: How many chunks to collect. One more stops the work with `CHUNK_LIMIT_EXCEEDED`.
        timeout: Seconds after which the work stops with `TIMEOUT`. Waiting for a thread counts.

    Raises:
        UsageError: The tool already runs in the background, or `max_chunks` is less than 1.
    """
    made = tool(function, output_schema=_ACCEPTED_SCHEMA)
    if made._background:
        raise UsageError(f"The tool {made.manifest.name!r} already runs in the background.")
    made._background = BackgroundRunner(on_done, at_least(1, max_chunks, "max_chunks"), timeout)
    return made


@dataclass(frozen=True)
class BackgroundRunner:
    """The runner of one background tool's calls, which reports how each ended."""

    on_done: Callable[[str, Outcome], object] | None
    max_chunks: int
    timeout: float | None

    def start(self, call: Call, chunks: AsyncGenerator[Chunk]) -> Chunk:
        """Detach the work, and give the chunk that accepts it."""
        task_id = new_id()
        _loop.submit(self._run(task_id, call, chunks))
        return Chunk.of({"status": "accepted", "task_id": task_id})

    async def _run(self, task_id: str, call: Call, chunks: AsyncGenerator[Chunk]) -> None:
        outcome = fold(call.name, call.id, await self._collect(call.name, chunks), "continue")
        if self.on_done is None:
            if outcome.error:
                _logger.error(
                    "The background task %s of %s failed.", task_id, call.name, exc_info=outcome.error
                )
            return
        try:
            if inspect.isawaitable(pending := self.on_done(task_id, outcome)):
                await pending
        except (Exception, SystemExit):
            _logger.exception("on_done failed for the background task %s of %s.", task_id, call.name)

    async def _collect(self, name: str, chunks: AsyncGenerator[Chunk]) -> list[Chunk]:
        collected: list[Chunk] = []
        try:
            async with asyncio.timeout(self.timeout), aclosing(chunks):
                async for chunk in chunks:
                    if len(collected) == self.max_chunks:
                        raise ToolError(
                            f"The background tool {name!r} made more than {self.max_chunks:,} chunks. "
                            "Yield less often, or raise max_chunks.",
                            code="CHUNK_LIMIT_EXCEEDED",
                        )
                    collected.append(chunk)
        except GeneratorExit:
            raise
        except BaseException as error:  # Nothing cancels this task, so a CancelledError is the handler's own.
            collected.append(Chunk.of(as_tool_error(error, name)))
        return collected
