"""The host of one provider turn: it publishes the provider's events, and runs its calls to host tools."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from agentcell._text import cut_middle
from agentcell.agents.approvals import Gate
from agentcell.agents.run.inbox import Inbox
from agentcell.agents.toolbox import MAX_RESULT_CHARACTERS, Reply, ToolRunner
from agentcell.driver import (
    Answer,
    Ask,
    Connection,
    Event,
    Notice,
    Part,
    Steerable,
    TextDelta,
    ThinkingDelta,
    ToolCall,
    ToolResult,
    UsageReported,
    UserMessage,
)
from agentcell.workcell.redaction import Redactor, Sieve

_ANNOUNCEMENT_SECONDS = 2
_ROUNDED = (
    "{tool} got the number {number}, whose last digits the provider's CLI may have rounded. "
    "If they matter, as in an id, make that parameter a str."
)
_ROUNDED_FOR_THE_MODEL = (
    "The tool got the number {number}. If you wrote other digits, they were rounded on the way and this "
    "result is for the wrong number: send it as a string, or else tell the user."
)


class TurnHost:
    """The `Host` that a driver gets.

    A CLI's call to a host tool is heard of twice: it announces it on its wire, and makes it over MCP. The
    two are matched, so that the run shows one step, in its place, with the result as the tool gave it.
    A provider in this process uses `call_tool`.
    """

    def __init__(
        self,
        publish: Callable[[Event], None],
        gate: Gate,
        inbox: Inbox,
        toolbox: ToolRunner,
        connection: Connection,
        redactor: Redactor,
        tasks: TaskGroup,
        wants_pause: Callable[[], bool],
    ) -> None:
        self.is_paused = False
        """Whether it has ended the turn between two steps, because `wants_pause` said so."""
        self.last_reply: Reply | None = None
        """The reply of a tool that ended the turn."""
        self._publish = publish
        self._gate = gate
        self._inbox = inbox
        self._toolbox = toolbox
        self._connection = connection
        self._redactor = redactor
        self._tasks = tasks
        self._wants_pause = wants_pause
        self._sieve = Sieve(redactor)
        self._last_delta: TextDelta | ThinkingDelta = TextDelta("")
        self._announced: list[ToolCall] = []
        self._announcement = anyio.Event()
        self._replies: dict[str, Reply] = {}
        self._running: set[str] = set()
        self._interrupted = False

    def emit(self, event: Event) -> None:
        if self._interrupted and not isinstance(event, ToolResult | UsageReported):
            return None  # The model may get a word in before the interrupt lands.
        if isinstance(event, TextDelta | ThinkingDelta):
            return self._emit_delta(event)
        self.flush()
        match event:
            case ToolCall():
                return self._begin_step(event)
            case ToolResult():
                return self._end_step(event)
            case UserMessage():
                return self._inbox.delivered(event.text)
        return self._show(event)

    async def ask(self, ask: Ask) -> Answer:
        self.flush()
        if self._interrupted:
            return Answer(False, "The turn is over.")
        return await self._gate.ask(self._redactor.within(ask))

    def flush(self) -> None:
        """Publish text that was held back as the possible start of a secret."""
        if held := self._sieve.flush():
            self._publish(replace(self._last_delta, text=held))

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Make a call that comes with no announcement, as one whole step."""
        self.flush()
        if self._interrupted:
            return ToolResult("", (Part("The turn ended before this call, so it was not made."),), True)
        call = self._describe(uuid.uuid4().hex, name, arguments, shown=None)
        await anyio.lowlevel.checkpoint()  # The step may be one more than the run is allowed.
        self._running.add(call.id)
        self._end_step(result := await self._run_tool(call))
        return result

    async def serve_call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Serve an MCP call. The work belongs to the turn, and ends with the turn or with the request."""
        result = ToolResult("", (Part("The turn ended before the tool did."),), is_error=True)
        done, scope = anyio.Event(), anyio.CancelScope()
        if number := next(_maybe_rounded(arguments), None):
            self._show(Notice(_ROUNDED.format(tool=name, number=number)))

        async def work() -> None:
            nonlocal result
            try:
                with scope:
                    result = await self._run_tool(await self._claim(name, arguments))
            finally:
                done.set()

        self._tasks.start_soon(work)
        try:
            await done.wait()
        finally:
            scope.cancel()
        if number:
            return replace(result, parts=(*result.parts, Part(_ROUNDED_FOR_THE_MODEL.format(number=number))))
        return result

    async def _claim(self, name: str, arguments: Mapping[str, Any]) -> ToolCall:
        """Find the announcement of a call. Some providers announce only the name."""
        as_announced = self._redactor.within(arguments)
        with anyio.move_on_after(_ANNOUNCEMENT_SECONDS):
            while True:
                for call in self._announced:
                    if call.name == name and call.arguments in (as_announced, {}):
                        self._announced.remove(call)
                        return self._describe(call.id, name, arguments, shown=call)
                await self._announcement.wait()
        return self._describe(uuid.uuid4().hex, name, arguments, shown=None)

    def _describe(self, id: str, name: str, arguments: Mapping[str, Any], shown: ToolCall | None) -> ToolCall:
        call = self._toolbox.describe(id, name, arguments)
        if self._redactor.within(call) != shown:
            self._show(call)
        return call

    async def _run_tool(self, call: ToolCall) -> ToolResult:
        reply = await self._toolbox.run(call, self)
        parts = self._redactor.within(reply.parts)
        self._replies[call.id] = replace(reply, parts=parts)
        self._publish(result := ToolResult(call.id, parts, reply.is_error))
        return result

    def _begin_step(self, call: ToolCall) -> None:
        self._running.add(call.id)
        if call.category == "host":
            call = self._toolbox.describe(call.id, call.name, call.arguments)
            self._announced.append(call)
            self._announcement.set()
            self._announcement = anyio.Event()
        self._show(call)

    def _end_step(self, result: ToolResult) -> None:
        """The provider has the result in its conversation, so the turn can end here and still be resumed."""
        self._running.discard(result.call_id)
        self._announced = [call for call in self._announced if call.id != result.call_id]
        if not (reply := self._replies.pop(result.call_id, None)):
            self._show(replace(result, parts=tuple(map(_bounded, result.parts))))
        elif reply.ends_turn and not self.last_reply:
            self.last_reply = reply
            self._interrupt()
        if self._inbox and not self._running and not isinstance(self._connection, Steerable):
            self._interrupt()  # The waiting messages become its next prompt.
        if not (self._interrupted or self._running or self._inbox) and self._wants_pause():
            self.is_paused = True
            self._interrupt()

    def _interrupt(self) -> None:
        if not self._interrupted:
            self._interrupted = True
            self._tasks.start_soon(self._connection.interrupt)

    def _show(self, event: Event) -> None:
        """The wire is masked already, but host tools get their arguments whole, and may repeat them."""
        self._publish(self._redactor.within(event))

    def _emit_delta(self, delta: TextDelta | ThinkingDelta) -> None:
        if (delta.kind, delta.message) != (self._last_delta.kind, self._last_delta.message):
            self.flush()
        self._last_delta = delta
        if safe := self._sieve.feed(delta.text):
            self._publish(replace(delta, text=safe))


def _maybe_rounded(value: object) -> Iterator[int]:
    """Yield the integers that are too large for JavaScript, and are written as it would write them."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _maybe_rounded(item)
    elif isinstance(value, int) and 2**53 <= abs(value) < 10**21 and Decimal(repr(float(value))) == value:
        yield value


def _bounded(part: Part) -> Part:
    return replace(part, text=cut_middle(part.text, MAX_RESULT_CHARACTERS))
