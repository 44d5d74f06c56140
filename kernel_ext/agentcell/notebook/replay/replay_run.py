"""The run that plays a recording: its steps run again, and each is judged by what it read and made."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from subprocess import CompletedProcess
from typing import Any

import anyio.lowlevel

from agentcell.agents.approvals import ApprovalPolicy
from agentcell.agents.inputs.output_type import InvalidOutputError, OutputType
from agentcell.agents.inputs.prompts import review
from agentcell.agents.options import Options
from agentcell.agents.result import Result
from agentcell.agents.run.base import BaseRun
from agentcell.agents.toolbox import MAX_RESULT_CHARACTERS, NOT_SHARED, Toolbox
from agentcell.agents.transcript import Message, Step, Transcript
from agentcell.driver import (
    Answer,
    ApprovalResolved,
    Ask,
    Event,
    Notice,
    Part,
    PlanUpdated,
    ProviderError,
    TextDelta,
    ThinkingDelta,
    ToolCall,
    ToolResult,
    UserMessage,
    command_preview,
    permission_ask,
)
from agentcell.errors import ReplayError
from agentcell.notebook.replay.results import difference
from agentcell.notebook.replay.verdict import DifferenceError, Verdict
from agentcell.notebook.steps.capture import STDERR
from agentcell.notebook.tools.kernel_tools import NOT_REPLAYED, OUTLAST_RESTART, was_ended
from agentcell.notebook.tracing.tracer import Tracer
from agentcell.notebook.tracing.traces import Trace
from agentcell.notebook.views.marks import Mark
from agentcell.toolsy import truncate
from agentcell.workcell.redaction import Redactor


@dataclass(frozen=True)
class Checks:
    """What a replay's steps are judged by.

    Attributes:
        verdict: As it stands after the inputs of the prompt.
        tracer: That of the tools, with the recording's traces.
        executor: What it runs on.
        notices: What the person is told first.
        has_results: Whether the recording has results to compare with.
        is_settled: Whether the steps have nothing left to do, and are only shown.
    """

    verdict: Verdict
    tracer: Tracer
    executor: Executor
    notices: Collection[Notice]
    has_results: bool
    is_settled: bool


class ReplayRun(BaseRun):
    """A run with no provider. It is also the `Host` of the tools that it calls.

    Attributes:
        done: The events of the steps that have run again.
    """

    def __init__(
        self,
        recorded: Transcript,
        checks: Checks,
        *,
        thread: str,
        toolbox: Toolbox,
        options: Options,
        output: OutputType | None,
        approved: Collection[Ask],
        reviewed: bool,
        redactor: Redactor,
        shell: Callable[[str], Awaitable[CompletedProcess[str]]],
    ) -> None:
        """Make the run. `approved` is what this user has allowed before: no recorded decision counts.

        If `reviewed`, the person sees a result that differs first, since it goes on to the model.
        """
        policy = ApprovalPolicy(options.approve, definitions=toolbox.definitions, recorded=approved)
        super().__init__(policy, options.timeout)
        if recorded.started is None:
            raise ReplayError("The recording is damaged. Clear that cell's output, and run it again.")
        self._started = replace(
            recorded.started,
            id=self.id,
            thread=thread,
            credential="",
            scratch=False,
            breakglass=False,
            openings=(),
            approve=options.mode,
            replayed=True,
        )
        self._recorded = recorded
        self._toolbox = toolbox
        self._output = output
        self._reviewed = reviewed
        self._redactor = redactor
        self._shell = shell
        self._has_run_command = False
        self._skipped: list[str] = []
        self._step: Step | None = None
        self._checks = checks
        self.done: list[Event] = []
        self._value: Any = None

    def emit(self, event: Event) -> None:
        self._publish(self._redactor.within(event))

    async def ask(self, ask: Ask) -> Answer:
        if ask.type != "question":
            if (answer := await self.gate.ask(ask)).allowed:
                return answer
            message = (
                "A recorded step was denied, so the rest cannot be replayed. `--replay never` asks afresh."
            )
            raise ProviderError(message, "approval_denied")
        assert self._step is not None
        given = (decision.answer for decision in self._step.decisions if decision.ask.type == "question")
        answer = next(given, None) or Answer(False)
        self._publish(ApprovalResolved(f"{self.id}-{ask.call_id}", ask, answer, "record"))
        return answer

    async def _execute(self) -> None:
        self._publish(self._started)
        await self._stoppable()

    async def _work(self) -> None:
        checks = self._checks
        answer = next((entry for entry in reversed(self._recorded) if isinstance(entry, Message)), None)
        self._tell(checks.notices)
        for entry in self._recorded:
            match entry:
                case Message():
                    if entry is answer and checks.verdict.stale and self.done:
                        self._publish(
                            Mark("The answer below is stale: it was written for the earlier results.")
                        )
                    self._publish(
                        (TextDelta if entry.kind == "text" else ThinkingDelta)(entry.text, entry.id)
                    )
                case Step() if _counts(entry) and not checks.is_settled:
                    await (self._check_outside if self._is_outside(entry) else self._repeat)(entry)
                case Step():
                    self._quote(entry)
                case PlanUpdated() | UserMessage():
                    self._publish(entry)
        self._bind()
        if self._skipped:
            self._publish(Notice(f"Not run again: {', '.join(dict.fromkeys(self._skipped))}."))

    def _is_outside(self, step: Step) -> bool:
        """Whether its effect has outlasted the restart, or it needs a sandbox that this machine lacks."""
        name, tools = step.call.name, self._toolbox.definitions
        return (
            step.call.category != "host"
            or name in OUTLAST_RESTART
            or (name == "try_python" and name not in tools)
        )

    def _quote(self, step: Step) -> None:
        for event in (step.call, *map(_quoted, step.decisions), *filter(None, [step.result])):
            self._publish(event)

    async def _judge_inputs(self, step: Step) -> Trace:
        checks = self._checks
        recorded = checks.tracer.recorded.get(step.call.id, Trace())
        inputs = await asyncio.wrap_future(checks.executor.submit(checks.tracer.compare_inputs, recorded))
        self._tell(checks.verdict.on_inputs(inputs))
        return recorded

    async def _check_outside(self, step: Step) -> None:
        """Judge a step that is not repeated. A command is, to make a file that is missing or old."""
        trace, checks = await self._judge_inputs(step), self._checks
        is_old = bool(checks.verdict.stale) or self._has_run_command
        if trace.command and (is_old or checks.tracer.lacks_products(trace)):
            await self._run_command(step.call, trace.command)
        else:
            self._skipped.append(step.call.name)
            self._quote(step)

    async def _run_command(self, recorded: ToolCall, command: str) -> None:
        first, title = len(self.log.events), command.strip().partition("\n")[0]
        call = ToolCall(recorded.id, "shell", {"command": command}, "shell", title, command_preview(command))
        self._publish(call)
        await self.ask(permission_ask(call))
        self._has_run_command, done = True, await self._shell(command)
        text = self._redactor.text(truncate(done.stdout + done.stderr, MAX_RESULT_CHARACTERS))
        self._publish(ToolResult(call.id, (Part(text),), bool(done.returncode)))
        self._note_done(first)
        if done.returncode:
            raise DifferenceError(f"the command `{title[:80]}` failed, and did not then", text[-500:])

    def _note_done(self, first: int) -> None:
        self.done += (event for event in self.log.events[first:] if event.kind != "approval_request")

    async def _repeat(self, step: Step) -> None:
        assert step.result is not None
        verdict, tracer, id = self._checks.verdict, self._checks.tracer, step.call.id
        recorded = await self._judge_inputs(step)
        self._step, first = step, len(self.log.events)
        # Described anew: the card must show the arguments that will run, whatever the file claims.
        self._publish(call := self._toolbox.describe(step.call.id, step.call.name, step.call.arguments))
        reply = await self._toolbox.run(call, self)
        result = ToolResult(call.id, self._redactor.within(reply.parts), reply.is_error)
        withheld = list(map(_quoted, refused_shares(step)))
        is_compared = self._checks.has_results and not withheld
        code = str(call.arguments.get("code") or call.arguments.get("sql", ""))
        lines = difference(step.result.parts, result.parts, code) if is_compared else ""
        if withheld:
            result = step.result
        elif self._reviewed:
            result = await self._fit_to_share(result, is_new=bool(lines) or not is_compared)
            lines = lines and (NOT_SHARED if result.parts == (Part(NOT_SHARED),) else lines)
        for event in (*withheld, result):
            self._publish(event)
        self._note_done(first)
        await anyio.lowlevel.checkpoint()  # A step that was stopped differs, and that is no news.
        if reply.is_error and not step.result.is_error:
            raise DifferenceError(f"{call.name} failed, and did not then", lines)
        if self._checks.has_results:
            self._tell(verdict.on_products(recorded, Trace(**tracer.traces.get(id, {})), lines))

    def _tell(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._publish(notice)

    async def _fit_to_share(self, result: ToolResult, *, is_new: bool) -> ToolResult:
        if not is_new:  # The person has seen it, all but what is not compared.
            return replace(result, parts=tuple(part for part in result.parts if part.mime != STDERR))
        answer = await self.gate.ask(review("this result", result.parts, result.call_id))
        return result if answer.allowed else ToolResult(result.call_id, (Part(NOT_SHARED),), True)

    def _bind(self) -> None:
        if self._output and self._checks.has_results:
            last = next((e for e in reversed(self._recorded) if isinstance(e, Message | Step)), None)
            ended_by_tool = last.result.parts if isinstance(last, Step) and last.result else None
            text = "".join(part.text for part in ended_by_tool) if ended_by_tool else self._recorded.text
            try:
                self._value = self._output.validate(self._output.unwrap(text))
            except InvalidOutputError as error:
                raise DifferenceError(f"its answer is not of this type ({error})") from None

    def _result(self) -> Result:
        return Result(
            id=self.id,
            provider=self._started.provider,
            boundary=self._started.boundary,
            value=self._value,
            transcript=self._transcript,
        )


def approvals(events: Iterable[Event]) -> list[Ask]:
    """The calls to host tools that were allowed here. What a recording claims is not among them."""
    decisions = (event for event in events if isinstance(event, ApprovalResolved) and not _refused(event))
    return [
        decision.ask
        for decision in decisions
        if (decision.ask.type, decision.ask.category) == ("permission", "host") and decision.by != "record"
    ]


def refused_shares(step: Step) -> list[ApprovalResolved]:
    """The decisions by which the person kept a step's result from the model."""
    return [decision for decision in step.decisions if decision.ask.type == "share" and _refused(decision)]


def _quoted(decision: ApprovalResolved) -> ApprovalResolved:
    return replace(decision, by="record")


def _refused(decision: ApprovalResolved) -> bool:
    return not (decision.answer and decision.answer.allowed)


def _counts(step: Step) -> bool:
    """Whether the answer or a later step may rest on it."""
    return (
        _ran(step)
        and not was_ended(step)
        and not (step.call.category == "host" and step.call.name in NOT_REPLAYED)
    )


def _ran(step: Step) -> bool:
    return step.result is not None and not any(
        _refused(d) for d in step.decisions if d.ask.type == "permission"
    )
