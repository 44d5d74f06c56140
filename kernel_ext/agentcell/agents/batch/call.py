"""A call of `Agent.map`: its options, the batch that they make, and the wait for that batch."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, cast

import anyio

from agentcell import _loop
from agentcell.agents.batch.answer_cache import AnswerCache
from agentcell.agents.batch.local import LocalRunner
from agentcell.agents.batch.progress import MapProgress, TextBar
from agentcell.agents.batch.remote import ExecutorRunner
from agentcell.agents.batch.result import MapResult
from agentcell.agents.batch.row_config import AnswerType, RowConfig
from agentcell.agents.batch.rows import Rows
from agentcell.agents.batch.scheduler import Batch
from agentcell.agents.inputs.prompts import PromptLike, read_prompt
from agentcell.agents.options import SharedOptions
from agentcell.agents.run.config import AgentConfig
from agentcell.errors import UsageError
from agentcell.workcell.credentials import warn_of_risk

Watcher = Callable[[MapProgress], object]

CONCURRENCY = 8

_TICK_SECONDS = 0.2
_FOR_TOOLS = ("workspace", "skills", "mcp", "approve")


class MapOptions(SharedOptions, total=False):
    """The keyword arguments of `Agent.map`."""

    output: Any
    concurrency: int
    limit: int | None
    token_budget: int | None
    tools: bool
    reuse: bool
    executor: Any
    progress: bool | Watcher


@dataclass(frozen=True)
class _Settings:
    output: Any = None
    concurrency: int = CONCURRENCY
    limit: int | None = None
    token_budget: int | None = None
    tools: bool = False
    reuse: bool = True
    executor: Any = None
    progress: bool | Watcher = False

    def __post_init__(self) -> None:
        for name, least in (("concurrency", 1), ("limit", 0), ("token_budget", 0)):
            number = getattr(self, name)
            if not (type(number) is int and number >= least) and (least or number is not None):
                raise UsageError(f"{name} takes a whole number from {least} up, not {number!r:.40}.")
        if not isinstance(self.tools, bool):
            raise UsageError("tools takes True or False here. Pass the tools themselves to Agent(...).")
        if not (isinstance(self.progress, bool) or callable(self.progress)):
            raise UsageError("progress takes True for a bar, or a function of the MapProgress.")


class MapCall:
    """One call of `Agent.map`, with its batch. Making it checks the arguments, and starts nothing."""

    def __init__(self, agent: AgentConfig, prompt: PromptLike, rows: Any, given: MapOptions) -> None:
        shared: dict[str, Any] = dict(given)
        settings = _Settings(**{f.name: shared.pop(f.name) for f in fields(_Settings) if f.name in shared})
        options = agent.options.merge(cast(SharedOptions, shared))
        if not settings.tools and (pointless := [name for name in _FOR_TOOLS if shared.get(name)]):
            raise UsageError(f"Rows get no tools, so {pointless[0]}= would do nothing. Add tools=True.")
        warn_of_risk(agent.driver, options.model)
        self.row_config = RowConfig(
            request=read_prompt(prompt),
            output=None if settings.output is None else AnswerType(settings.output),
            driver=agent.driver,
            boundary=agent.boundary,
            options=options if settings.tools else replace(options, skills=(), mcp={}, approve="deny"),
            toolbox=agent.toolbox if settings.tools else None,
            store=agent.store,
        )
        self._progress = settings.progress
        self.batch = Batch(
            self.row_config if settings.executor is None else self.row_config.portable(),
            Rows(rows, settings.limit),
            LocalRunner() if settings.executor is None else ExecutorRunner(settings.executor),
            None if agent.store is None else AnswerCache(agent.store, reuse=settings.reuse),
            concurrency=settings.concurrency,
            token_budget=settings.token_budget,
        )

    def result(self) -> MapResult:
        """Wait for the batch, which must have been started. An interrupt stops it."""
        try:
            with self._ticks() as ticks:
                for tick in ticks:
                    _loop.wait_for_run(tick)
        finally:
            self.batch.cancel()
            _loop.wait(self.batch.ended())
        return self.batch.outcome.result()

    async def aresult(self) -> MapResult:
        try:
            with self._ticks() as ticks:
                for tick in ticks:
                    await asyncio.wrap_future(tick)
        finally:
            self.batch.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wrap_future(self.batch.ended())
        return self.batch.outcome.result()

    @contextmanager
    def _ticks(self) -> Iterator[Iterator[Future[None]]]:
        """Futures to wait for until the batch is over. Progress is reported between them, by the waiter."""
        bar = TextBar()
        watcher = bar if self._progress is True else self._progress
        ended = self.batch.ended()

        def ticks() -> Iterator[Future[None]]:
            while watcher and not ended.done():
                watcher(self.batch.progress)
                yield _loop.submit(anyio.sleep(_TICK_SECONDS))
            yield ended
            if watcher:
                watcher(self.batch.progress)

        try:
            yield ticks()
        finally:
            bar.close()
