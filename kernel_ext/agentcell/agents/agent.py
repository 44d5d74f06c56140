"""`Agent` and `Thread`, the two classes that take prompts."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, Unpack

from agentcell import _loop
from agentcell.agents.batch.call import MapCall, MapOptions
from agentcell.agents.batch.results.result import MapResult
from agentcell.agents.inputs.prompts import PromptLike
from agentcell.agents.options import Options, SharedOptions, current_folder
from agentcell.agents.providers import checked_driver, load_driver
from agentcell.agents.result import Displayed, Result
from agentcell.agents.run.config import DEFAULT_BOUNDARY, AgentConfig, make_run_config
from agentcell.agents.run.manager import RunManager
from agentcell.agents.run.thread_writer import Position
from agentcell.agents.stream import Stream
from agentcell.agents.toolbox import Toolbox, Tools
from agentcell.driver import Driver
from agentcell.errors import UsageError
from agentcell.threads.store import ThreadStore, Turn
from agentcell.workcell.sandbox.boundary import parse_boundary

KEEP_ALIVE_SECONDS = 900


class Runner(ABC):
    """Something that takes prompts: an `Agent` or a `Thread`."""

    @abstractmethod
    def stream(self, prompt: PromptLike, *, output: Any = None, **options: Unpack[SharedOptions]) -> Stream:
        """Start a run and return at once.

        Args:
            prompt: Text, or a list of texts and images. An image is a `Path` or the bytes of its file.
            output: A type that pydantic validates. The answer then is a value of it, in `Result.value`.
            **options: For this call alone; see `Agent`. Skills add to the Agent's, and metadata merges.

        Raises:
            UsageError: The prompt or an option is wrong, or the Agent is closed.
            SetupError: The provider is not installed, or has no credential.
        """

    def run(self, prompt: PromptLike, *, output: Any = None, **options: Unpack[SharedOptions]) -> Result:
        """Run to the end: `stream`, then its `result`. An interrupt cancels the run."""
        with self.stream(prompt, output=output, **options) as stream:
            return stream.result()

    async def arun(
        self, prompt: PromptLike, *, output: Any = None, **options: Unpack[SharedOptions]
    ) -> Result:
        """The async form of `run`."""
        async with self.stream(prompt, output=output, **options) as stream:
            return await stream.aresult()


class Agent(Runner):
    """A provider with its tools and defaults. Each of its own runs stands alone; `thread` gives memory.

    Nothing starts before the first run. Its processes end when it is closed or dropped, or have been idle.

    Args:
        driver: A provider's name, or its `Driver`.
        tools: Functions that the agent may call, or a toolsy `Registry` or `Session` of them.
        store: Where threads are kept.
        boundary: What confines the provider: `auto`, `bubblewrap`, `container` or `host`. Behind it may stand
            `allow=HOST,HOST`, `read=PATH`, `image=NAME` and `breakglass`, as in `"auto allow=example.org"`.
        keep_alive: Seconds for which a thread's idle process waits for the next turn.
        **options: Defaults for every run. `model`; `effort`, how hard it reasons, such as `low` or `high`;
            `workspace`, the folder that the agent works in;
            `instructions`; `skills`, as folders or `Skill`s; `mcp`, servers by name or a file of them;
            `approve`, one of `ask`, `deny`, `sandboxed` and `all`, or a function of the request; `timeout`
            in seconds; `max_steps`, the most tool calls in a turn;
            `spawn`, to force a new process; and `metadata`, which is stored with each turn.
    """

    def __init__(
        self,
        driver: Driver | str,
        *,
        tools: Tools = (),
        store: ThreadStore | None = None,
        boundary: str = DEFAULT_BOUNDARY,
        keep_alive: float = KEEP_ALIVE_SECONDS,
        **options: Unpack[SharedOptions],
    ) -> None:
        if store is not None and not hasattr(store, "commit"):
            raise UsageError(f"store takes a ThreadStore. Write store=SQLStore({store!r}).")
        if not (isinstance(keep_alive, int | float) and keep_alive >= 0):
            raise UsageError(f"keep_alive={keep_alive!r} is no time. Give seconds, or 0 to keep no process.")
        parse_boundary(boundary)
        given = Options().merge(options)
        self._config = AgentConfig(
            driver=load_driver(driver) if isinstance(driver, str) else checked_driver(driver),
            toolbox=Toolbox(tools),
            store=store,
            boundary=boundary,
            options=given if "workspace" in given.given else replace(given, workspace=current_folder()),
        )
        self._runs = RunManager(keep_alive)

    def __repr__(self) -> str:
        return f"Agent({self._config.driver!r})"

    def __deepcopy__(self, _memo: object) -> Self:
        """Return itself, for `%config`. An Agent never changes, and its processes cannot be copied."""
        return self

    def stream(self, prompt: PromptLike, *, output: Any = None, **options: Unpack[SharedOptions]) -> Stream:
        return self._start(self._config.with_options(options), prompt, output)

    def thread(self, name: str, *, resume_only: bool = False) -> "Thread":
        """The conversation of that name in the store. It begins with its first run.

        Args:
            name: Any text.
            resume_only: Raise `ResumeError` where the provider's own conversation cannot be restored,
                instead of going on from the transcript.
        """
        if self._config.store is None:
            raise UsageError("Threads need a store. Pass store=SQLStore('sqlite:///threads.db') to Agent.")
        return Thread(self, Position(self._config.store, name, resume_only=resume_only))

    def map(self, prompt: PromptLike, rows: Any, **options: Unpack[MapOptions]) -> MapResult:
        """Ask about every row, each in a conversation of its own. A row that fails does not end the others.

        With a store, every answer is kept as it comes, and a later call sends only the rows that lack one.

        Args:
            prompt: What to do. The row follows it, as JSON. Its images are attached.
            rows: A list, a Series, or a pandas or polars frame.
            **options: `output`, the type of each answer; `concurrency`, the most requests at once (8);
                `rows_per_request`, to let that many rows share a request (1); `limit`, to take only the
                first rows; `sample`, to take that many at random, and get an `estimate` for all;
                `token_budget`, at which no further request begins; `tools=True`, to give rows the Agent's
                tools and workspace; `reuse=False`, to pass over stored answers; `executor`, a
                `concurrent.futures.Executor` or a Dask `Client` to run rows on; `progress`, `True` for a
                bar or a function of the `MapProgress`. And those of `run`, for each request.

        Raises:
            MapError: It ended before the last row. The answers so far are in its `result`.
            UsageError: An argument is wrong, or would send a secret or a tool to a worker.
            SetupError: The provider is not installed, or has no credential.
        """
        return self._map(prompt, rows, options).result()

    async def amap(self, prompt: PromptLike, rows: Any, **options: Unpack[MapOptions]) -> MapResult:
        """The async form of `map`."""
        return await self._map(prompt, rows, options).aresult()

    def close(self) -> None:
        """Cancel its runs and end its processes. It takes seconds at most, and may be called again."""
        _loop.wait(_loop.submit(self._runs.close()))

    async def aclose(self) -> None:
        """The async form of `close`."""
        await asyncio.shield(asyncio.wrap_future(_loop.submit(self._runs.close())))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _map(self, prompt: PromptLike, rows: Any, options: MapOptions) -> MapCall:
        call = MapCall(self._config, prompt, rows, options)
        self._runs.launch(call.batch)
        return call

    def _start(self, config: AgentConfig, prompt: PromptLike, output: Any) -> Stream:
        return Stream(self._runs.start(make_run_config(config, prompt, output)))


class Thread(Runner, Displayed):
    """A named conversation, from `Agent.thread`. Only a turn that went well moves it.

    It is just a name: any handle on it, in any process, sees the same turns.
    """

    def __init__(self, agent: Agent, position: Position) -> None:
        self._agent = agent
        self._position = position
        self._config = replace(agent._config, position=position)

    def __repr__(self) -> str:
        return f"<Thread {self.name!r}>"

    @property
    def name(self) -> str:
        return self._position.thread

    @property
    def turns(self) -> Sequence[Turn]:
        """The turns that lead to where it stands, oldest first."""
        head = self._position.store.head(self.name)
        return self._position.store.lineage(head) if head else []

    def stream(self, prompt: PromptLike, *, output: Any = None, **options: Unpack[SharedOptions]) -> Stream:
        return self._agent._start(self._config.with_options(options), prompt, output)

    def fork(self, name: str, *, at: Turn | Result | str | None = None) -> "Thread":
        """Branch into a new thread, from the last turn or from `at`, a turn or its id. This one is unchanged.

        Raises:
            UsageError: The name is taken, or `at` is a turn that failed.
        """
        if not isinstance(at, Turn | Result | str | None):
            raise UsageError(f"at={at!r:.80} is no turn. Give a Result, one of `thread.turns`, or an id.")
        store, fork = self._position.store, self._agent.thread(name, resume_only=self._position.resume_only)
        start = store.head(self.name) if at is None else at if isinstance(at, str) else at.id
        if at is not None and start is not None and store.turn(start).error:
            raise UsageError(f"Turn {start} failed, so nothing can follow it. Fork at the turn before it.")
        store.name(name, start)
        return fork


def config_of(runner: Agent | Thread) -> AgentConfig:
    """What an Agent or a Thread was made with, for a notebook that runs it with the kernel's tools."""
    return runner._config
