"""The workers that answer a batch's rows on an executor.

A worker gets a `RowConfig` and a `RowMessage`. The store stays with the caller.
"""

import asyncio
import os
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache
from typing import Any

import anyio
import anyio.to_thread

from agentcell import _loop
from agentcell.agents.batch.local import LocalRunner
from agentcell.agents.batch.messages import RowMessage
from agentcell.agents.batch.row_config import RowConfig
from agentcell.agents.result import Raw, Result
from agentcell.errors import AgentcellError, SetupError, UsageError


class ExecutorRunner:
    """The runner that answers rows on an executor, which stays its owner's to shut down."""

    def __init__(self, executor: Any) -> None:
        if hasattr(executor, "get_executor"):
            # Dask would take a row that is asked again for a finished task.
            executor = executor.get_executor(pure=False)
        if not isinstance(executor, Executor):
            raise UsageError(
                f"executor takes a concurrent.futures.Executor or a Dask Client, not {executor!r:.80}."
            )
        self._executor = executor

    async def ask(self, row_config: RowConfig, message: RowMessage, upcoming: int) -> Result:
        try:
            outcome = await self._submit(row_config, message, upcoming)
        except Exception as error:
            advice = "Check that its workers are alive, and have this version of agentcell."
            raise SetupError(f"The executor failed: {error!r}. {advice}") from error
        if isinstance(outcome, SetupError | UsageError):
            raise type(outcome)(f"On a worker: {outcome}")
        if isinstance(outcome, AgentcellError):
            raise outcome
        return outcome

    async def close(self) -> None:
        """Do nothing, since workers end their idle providers by themselves."""

    async def _submit(self, *arguments: Any) -> Result | AgentcellError:
        future = await anyio.to_thread.run_sync(self._executor.submit, answer_message, *arguments)
        waiter = asyncio.wrap_future(future)
        try:
            await asyncio.wait([waiter])  # Awaited directly, its cancellation would pass for ours.
        finally:
            with anyio.CancelScope(shield=True):
                if not future.done():
                    await anyio.to_thread.run_sync(future.cancel)  # Dask asks its scheduler, and blocks.
            waiter.cancel()
        if waiter.cancelled():
            raise RuntimeError("it cancelled a row")
        return waiter.result()


def answer_message(row_config: RowConfig, message: RowMessage, upcoming: int) -> Result | AgentcellError:
    """Answer one request on a worker. A failure is returned, or an executor would log it as its own."""
    try:
        result = _loop.wait(_loop.submit(_local_runner(os.getpid()).ask(row_config, message, upcoming)))
    except AgentcellError as error:
        return error
    return replace(result, raw=Raw())


@cache
def _local_runner(process: int) -> LocalRunner:
    """Return the runner of this process id.

    Each has its own, so that a forked worker does not take over its parent's providers.
    """
    return LocalRunner()
