"""Requests for a decision. Each is answered once at most, and silence is never a yes."""

import asyncio
import inspect
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, Literal

import anyio.to_thread

from agentcell._text import encodable
from agentcell.driver import Answer, ApprovalResolved, Ask, Event, Reason
from agentcell.errors import ApprovalClosedError, UsageError

_NOBODY = Answer(False, "Nobody is here to answer. Decide for yourself, and say what you assumed.")
_ADVICE = (
    "Decide in advance: `--approve all` or `deny` in a cell, AGENTCELL_APPROVE for a whole notebook, "
    "approve= in Python. Or answer the stream's ApprovalRequest."
)
_REVIEW_ADVICE = "A review needs a person. Use `--share sample` where there is none."


class ApprovalRequest(Event):
    """The agent waits for a decision. Answer from any thread; the first answer counts.

    A later one raises `ApprovalClosedError`, as does one that comes after the run has ended.
    """

    kind = "approval_request"

    def __init__(self, ask: Ask) -> None:
        self.id = uuid.uuid4().hex
        self.ask = ask
        """What is asked: its `type`, `title`, `preview`, `choices` and more."""
        self._answer: Future[Answer] = Future()

    def __repr__(self) -> str:
        return f"<ApprovalRequest: {self.ask.title}>"

    @property
    def tool(self) -> str:
        return self.ask.tool

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self.ask.arguments

    @property
    def is_open(self) -> bool:
        return not self._answer.done()

    def approve(self) -> None:
        """Allow a tool call, or accept a plan."""
        if self.ask.type == "question":
            raise UsageError("This is a question. Use answer(text), or deny().")
        self._settle(Answer(True))

    def deny(self, reason: str = "") -> None:
        """Refuse. The agent reads the reason and goes on."""
        self._settle(Answer(False, encodable(reason)))

    def answer(self, text: str) -> None:
        """Answer a question, with one of its choices or in your own words."""
        if self.ask.type != "question":
            raise UsageError("This is not a question. Use approve() or deny().")
        self._settle(Answer(True, encodable(text)))

    def _settle(self, answer: Answer) -> None:
        try:
            self._answer.set_result(answer)
        except InvalidStateError:
            raise ApprovalClosedError(
                "This request is closed: it was answered before, or its run has ended."
            ) from None


class Gate:
    """Gets one run's requests decided: by policy, by the callback, or by whoever reads the stream."""

    def __init__(
        self,
        approve: str | Callable[[ApprovalRequest], object],
        *,
        sandboxed: bool,
        emit: Callable[[Event], None],
        fail: Callable[[Reason, str], None],
    ) -> None:
        self._approve = approve
        self._sandboxed = sandboxed
        self._emit = emit
        self._fail = fail
        self._waiting: list[ApprovalRequest] = []
        self._unattended = False

    async def ask(self, ask: Ask) -> Answer:
        request = ApprovalRequest(ask)
        by: Literal["user", "callback", "policy"] = "user"
        try:
            if answer := self._by_policy(ask):
                by = "policy"
                request._settle(answer)
            elif callable(self._approve):
                by = "callback"
                await self._call_back(self._approve, request)
            else:
                self._waiting.append(request)
                self._emit(request)
                self.set_unattended(self._unattended)
            return await asyncio.wrap_future(request._answer)
        finally:
            answer = None if request._answer.cancel() else request._answer.result()
            self._emit(ApprovalResolved(request.id, ask, answer, "policy" if answer is _NOBODY else by))

    def set_unattended(self, unattended: bool) -> None:
        """While nobody can answer from the stream, a request would wait for ever. End that wait."""
        self._unattended = unattended
        self._waiting = [request for request in self._waiting if request.is_open]
        for request in self._waiting if unattended else ():
            if request.ask.type == "question" and self._approve != "ask":
                with suppress(ApprovalClosedError):
                    request._settle(_NOBODY)
            else:
                advice = _REVIEW_ADVICE if request.ask.type == "share" else _ADVICE
                self._fail("approval_denied", f"Nobody is there to answer “{request.ask.title}”. {advice}")

    def _by_policy(self, ask: Ask) -> Answer | None:
        if self._approve == "deny":
            return _NOBODY if ask.type == "question" else Answer(False, "This run may not do that.")
        confined = self._sandboxed and ask.type == "permission" and ask.category in ("shell", "edit", "read")
        if (self._approve == "all" and ask.type in ("permission", "plan")) or (
            self._approve == "sandboxed" and confined
        ):
            return Answer(True)
        return None

    async def _call_back(
        self, callback: Callable[[ApprovalRequest], object], request: ApprovalRequest
    ) -> None:
        try:
            # Not the shared limiter: callbacks that wait for hours would fill it, and starve the store.
            verdict = await anyio.to_thread.run_sync(
                callback, request, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
            )
            if inspect.isawaitable(verdict):
                verdict = await verdict
            if request.is_open and verdict is False:
                request.deny()
            elif request.is_open and verdict is True and request.ask.type != "question":
                request.approve()
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # Even `sys.exit()`, which would end the loop of every agent.
            self._fail("agent_error", f"The approve callback raised {error!r}. Correct it and run again.")
            await anyio.sleep_forever()
        if request.is_open:
            advice = "It must call approve(), deny() or answer(), or return True or False."
            self._fail(
                "approval_denied", f"The approve callback left “{request.ask.title}” unanswered. {advice}"
            )
            await anyio.sleep_forever()
