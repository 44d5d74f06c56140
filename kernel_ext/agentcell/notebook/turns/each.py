"""`--each`: the cell's prompt, asked about every row. It stands outside the notebook's conversation."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio
import anyio.to_thread

from agentcell._text import plural
from agentcell.agents.approvals import ApprovalPolicy, ApprovalRequest
from agentcell.agents.batch.call import CONCURRENCY, MapCall, MapOptions
from agentcell.agents.batch.progress import facts
from agentcell.agents.batch.results.result import MapError, MapResult, estimate_text, preview
from agentcell.agents.inputs.prompts import PromptLike
from agentcell.agents.options import Approve
from agentcell.agents.providers import default_store
from agentcell.agents.result import Result
from agentcell.agents.run.base import BaseRun
from agentcell.agents.run.config import AgentConfig
from agentcell.agents.toolbox import Toolbox
from agentcell.driver import (
    Notice,
    ProviderError,
    RunStarted,
    TextDelta,
    ToolCall,
    ToolProgress,
    ToolResult,
    UsageReported,
)
from agentcell.errors import ApprovalClosedError, ReplayError, SetupError, UsageError
from agentcell.notebook import data
from agentcell.notebook.session import NotebookSession
from agentcell.notebook.syntax.arguments import Arguments
from agentcell.notebook.tools.kernel_tools import user_tools
from agentcell.notebook.turns import resolve
from agentcell.notebook.turns.each_agent import EachAgent
from agentcell.notebook.turns.handle import RunHandle
from agentcell.notebook.turns.request import CellRequest
from agentcell.workcell.credentials import find_access

_STEP = "each"
_TICK_SECONDS = 0.25
_ASK_AGAIN = "`--replay never` asks again."
_EMPTY = "There is no value in {}, so an answer there is a guess. To leave such rows out, drop them first."


class EachRun(BaseRun):
    """A batch shown as a run of one step, so that every view, Stop and the approval cards work for it too.

    Its value is the `MapResult`. `prepare` makes the call, given how its rows' requests are decided.
    """

    def __init__(
        self,
        request: CellRequest,
        prepare: Callable[[Approve], MapCall],
        agent: AgentConfig,
        choice: EachAgent,
    ) -> None:
        options, self._boundary = agent.options, agent.find_boundary()
        self._has_shell = agent.has_shell
        workspace = Path(options.workspace).resolve()
        policy = ApprovalPolicy(options.approve, agent.driver.spec.name, self._boundary, workspace)
        policy.definitions = agent.toolbox.definitions
        super().__init__(policy, timeout=None)  # The timeout is for each row.
        self._request = request
        self._choice = choice
        self._call = prepare(self._decide if options.approve in ("ask", "sandboxed") else options.approve)
        self._mode = options.mode if self._call.row_config.toolbox else "deny"
        self._answers: MapResult | None = None

    def remember(self) -> None:
        """Store what the cell's next run must know. It is for the main thread, once the batch has ended."""
        self._call.note_changes()
        if self._answers and self._answers.progress.answered:
            self._choice.keep()

    async def _decide(self, request: ApprovalRequest) -> None:
        """Put a row's request before the person."""
        answer = await self.gate.ask(request.ask)
        with suppress(ApprovalClosedError):  # Its row has timed out meanwhile.
            if not answer.allowed:
                request.deny(answer.text)
            elif request.ask.type == "question":
                request.answer(answer.text)
            else:
                request.approve()

    async def _execute(self) -> None:
        batch = self._call.batch
        self._publish(await anyio.to_thread.run_sync(self._started))
        if self._choice.notice:
            self._publish(Notice(self._choice.notice))
        if empty := await anyio.to_thread.run_sync(self._call.rows.count_empty):
            self._publish(Notice(_EMPTY.format(plural(empty, "row"))))
        self._publish(ToolCall(_STEP, _STEP, title=self._request.arguments.each or ""))
        batch.start()
        with suppress(ProviderError):
            await self._stoppable()
        batch.cancel()
        await asyncio.wrap_future(batch.ended())
        try:
            self._report(batch.outcome.result())
        except MapError as error:
            self._report(error.result)
            raise self._failure(error) from None

    async def _work(self) -> None:
        batch = self._call.batch
        while not batch.outcome.done():
            progress = batch.progress
            self._publish(ToolProgress(_STEP, progress.done, progress.total, " · ".join(facts(progress))))
            await anyio.sleep(_TICK_SECONDS)

    def _started(self) -> RunStarted:
        row_config, credential = self._call.row_config, None
        with suppress(SetupError):  # Stored answers need none, and a row that does will say so.
            credential = find_access(row_config.driver, row_config.model).credential
        return RunStarted(
            self.id,
            self._request.prompt,
            row_config.driver.spec.name,
            row_config.model,
            credential=credential.name if credential else "",
            boundary=self._boundary.name,
            breakglass=self._boundary.breakglass,
            approve=self._mode,
            scripted=row_config.scripted,
            has_shell=self._has_shell,
        )

    def _report(self, answers: MapResult) -> None:
        self._answers, progress = answers, answers.progress
        self._publish(
            ToolResult(_STEP, (preview(answers),), is_error=bool(answers.errors or answers.missing))
        )
        counts = [
            f"{progress.answered:,} of {progress.total:,} rows have an answer",
            progress.reused and f"{progress.reused:,} of them reused",
            progress.failed and f"{progress.failed:,} failed",
        ]
        for notice in self._call.batch.notices:
            self._publish(Notice(notice))
        for doubt in self._doubts():
            self._publish(Notice(f"{doubt} {_ASK_AGAIN}"))
        summary = ", ".join(count for count in counts if count)
        self._publish(TextDelta(f"{summary}. {estimate_text(answers)}".strip()))
        if progress.tokens:
            self._publish(UsageReported(progress.usage))

    def _doubts(self) -> Iterator[str]:
        """Yield the reasons for which a stored answer could be out of date."""
        cache, versions = self._call.cache, self._call.dependencies
        if not (cache and cache.has_reused):
            return
        if cache.has_unchecked:
            yield "Some answers are from an older agentcell, which did not note what they depended on."
        if unknown := [name for name, version in versions.items() if version.startswith(data.UNKNOWN)]:
            yield f"Stored answers were reused, although a change behind {', '.join(unknown)} would not show."

    def _failure(self, error: MapError) -> Exception:
        if self._stopped and self._stopped.reason != "cancelled":
            return self._stopped
        if not self._request.may_ask and error.reason == "halted" and not error.__cause__:
            return ReplayError(
                f"{len(error.result.missing):,} rows have no stored answer, and "
                f"`--replay {self._request.replay}` starts no provider. Run it with `--replay auto`."
            )
        return ProviderError(str(error), error.reason)

    def _result(self) -> Result:
        return Result(
            id=self.id,
            provider=self._call.row_config.driver.spec.name,
            boundary=self._boundary.name,
            value=self._answers,
            transcript=self._transcript,
        )


def run_each(session: NotebookSession, arguments: Arguments) -> None:
    if (arguments.share or session.setting("share")) == "review":
        raise UsageError("--each sends its rows unreviewed. Look at them first, then add `--share sample`.")
    page = session.page
    page.greet()
    session.controller.stop_replaced()
    with session.controller.in_cell(page) as handle:
        request = CellRequest(session, arguments, handle, session.kernel.next_call())
        run = _prepare(session, request, handle)
        try:
            result = session.controller.follow(handle, run).result()
        finally:
            run.remember()
    if arguments.output:
        session.namespace[arguments.output] = result.value


def _prepare(session: NotebookSession, request: CellRequest, handle: RunHandle) -> EachRun:
    arguments = request.arguments
    rows = resolve.evaluate("--each", arguments.each or "", session.kernel.shell)
    choice = EachAgent(session, request, handle.page)
    agent = choice.resolved.config
    toolbox = Toolbox(user_tools(request.functions, handle.executor), *agent.toolbox.sessions)
    agent = replace(agent, toolbox=toolbox, store=agent.store or default_store())

    def call(approve: Approve) -> MapCall:
        prompt: PromptLike = [request.prompt, *request.attachments()]
        variables = request.variables
        mentions = {f"@{name}": variables.version(name) for name in variables.mentioned}
        return MapCall(agent.with_options({"approve": approve}), prompt, rows, _settings(request), mentions)

    return EachRun(request, call, agent, choice)


def _settings(request: CellRequest) -> MapOptions:
    arguments = request.arguments
    return MapOptions(
        output=request.type,
        concurrency=arguments.concurrency or CONCURRENCY,
        rows_per_request=arguments.rows_per_request or 1,
        limit=arguments.limit,
        sample=arguments.sample,
        token_budget=arguments.token_budget if request.may_ask else 0,
        tools=bool(arguments.tools),
        reuse=request.replay != "never",
    )
