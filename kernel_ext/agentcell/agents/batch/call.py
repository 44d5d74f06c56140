"""A call of `Agent.map`: its options, the batch that they make, and the wait for that batch."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, cast

import anyio
import anyio.to_thread

from agentcell import _loop
from agentcell.agents.batch.local import LocalRunner
from agentcell.agents.batch.progress import MapProgress, TextBar
from agentcell.agents.batch.remote import ExecutorRunner
from agentcell.agents.batch.results.result import MapResult
from agentcell.agents.batch.reuse.answer_cache import AnswerCache
from agentcell.agents.batch.reuse.dependencies import setting_versions, tool_versions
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
MAX_ROWS_PER_REQUEST = 1000

_logger = logging.getLogger("agentcell")
_TICK_SECONDS = 0.2
_FOR_TOOLS = ("workspace", "skills", "mcp", "approve")
_LEAST = {"concurrency": 1, "rows_per_request": 1, "limit": 0, "sample": 1, "token_budget": 0}


class MapOptions(SharedOptions, total=False):
    """The keyword arguments of `Agent.map`."""

    output: Any
    concurrency: int
    rows_per_request: int
    limit: int | None
    sample: int | None
    token_budget: int | None
    tools: bool
    reuse: bool
    executor: Any
    progress: bool | Watcher


@dataclass(frozen=True)
class _Settings:
    output: Any = None
    concurrency: int = CONCURRENCY
    rows_per_request: int = 1
    limit: int | None = None
    sample: int | None = None
    token_budget: int | None = None
    tools: bool = False
    reuse: bool = True
    executor: Any = None
    progress: bool | Watcher = False

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            number, is_optional = getattr(self, name), getattr(_Settings, name) is None
            if not (type(number) is int and number >= least) and not (is_optional and number is None):
                raise UsageError(f"{name} takes a whole number from {least} up, not {number!r:.40}.")
        if self.rows_per_request > MAX_ROWS_PER_REQUEST:
            raise UsageError(f"A request takes at most {MAX_ROWS_PER_REQUEST:,} rows. Try 20.")
        if not isinstance(self.tools, bool):
            raise UsageError("tools takes True or False here. Pass the tools themselves to Agent(...).")
        if not (isinstance(self.progress, bool) or callable(self.progress)):
            raise UsageError("progress takes True for a bar, or a function of the MapProgress.")


class MapCall:
    """One call of `Agent.map`, with its batch. Making it checks the arguments, and starts nothing.

    Attributes:
        dependencies: The version of each thing that its answers depend on, beyond what is sent.
    """

    def __init__(
        self,
        agent: AgentConfig,
        prompt: PromptLike,
        rows: Any,
        given: MapOptions,
        mentions: Mapping[str, str] | None = None,
    ) -> None:
        """`mentions` has the version of each value that the prompt's attachments describe."""
        shared: dict[str, Any] = dict(given)
        settings = _Settings(**{f.name: shared.pop(f.name) for f in fields(_Settings) if f.name in shared})
        options = agent.options.merge(cast(SharedOptions, shared))
        if not settings.tools and (pointless := [name for name in _FOR_TOOLS if shared.get(name)]):
            raise UsageError(f"Rows get no tools, so {pointless[0]}= would do nothing. Add tools=True.")
        warn_of_risk(agent.driver, options.model)
        full = RowConfig(
            request=read_prompt(prompt),
            output=None if settings.output is None else AnswerType(settings.output),
            driver=agent.driver,
            boundary=agent.boundary,
            options=options,
            toolbox=agent.toolbox,
            store=agent.store,
        )
        self.row_config = row_config = full if settings.tools else full.without_tools()
        self._progress = settings.progress
        self._fixed = dict(mentions or {})
        self.cache: AnswerCache | None = None
        self.dependencies: dict[str, str] = {}
        if agent.store is not None:
            self._fixed |= setting_versions(row_config) if settings.tools else {}
            self.dependencies = self._versions()
            self.cache = AnswerCache(agent.store, row_config, self.dependencies, reuse=settings.reuse)
        self.rows = Rows(rows, settings.limit, settings.sample)
        self.batch = Batch(
            row_config if settings.executor is None else row_config.portable(),
            self.rows,
            LocalRunner() if settings.executor is None else ExecutorRunner(settings.executor),
            self.cache,
            concurrency=settings.concurrency,
            rows_per_request=settings.rows_per_request,
            token_budget=settings.token_budget,
        )

    def note_changes(self) -> None:
        """Keep the answers valid under what the tools have changed. Call it once the batch has ended."""
        if self.cache and self.row_config.toolbox:
            self.cache.outlast(self._versions())

    def _versions(self) -> dict[str, str]:
        toolbox = self.row_config.toolbox
        return self._fixed | (tool_versions(toolbox) if toolbox and toolbox.listing else {})

    def result(self) -> MapResult:
        """Wait for the batch, which must have been started. An interrupt stops it."""
        try:
            with self._ticks() as ticks:
                for tick in ticks:
                    _loop.wait_for_run(tick)
        finally:
            self.batch.cancel()
            _loop.wait(self.batch.ended())
            self.note_changes()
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
                await anyio.to_thread.run_sync(self.note_changes)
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
            for notice in self.batch.notices:
                _logger.warning("%s", notice)
