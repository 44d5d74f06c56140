"""Approval requests, the policy that decides them, and the gate at which a run waits for the decision.

Each request is answered once at most, and silence is never a yes.
"""

import asyncio
import inspect
import json
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import anyio.to_thread

from agentcell._text import encodable
from agentcell.agents.grants import Grant, Grants, Scope
from agentcell.driver import Answer, ApprovalResolved, Ask, Event, Reason
from agentcell.errors import ApprovalClosedError, UsageError
from agentcell.workcell.sandbox.boundary import Boundary


class Decision(NamedTuple):
    """An answer and who gave it, as the record has them."""

    answer: Answer
    by: Literal["user", "callback", "policy", "record"] | None = None
    """`None` stands for whoever the request was put to: the user or the callback."""


_NOBODY = Decision(
    Answer(False, "Nobody is here to answer. Decide for yourself, and say what you assumed."), "policy"
)
_ADVICE = (
    "Decide in advance: `--approve all` or `deny` in a cell, AGENTCELL_APPROVE for a whole notebook, "
    "approve= in Python. Or answer the stream's ApprovalRequest."
)
_REVIEW_ADVICE = "A review needs a person. Use `--share sample` where there is none."


class ApprovalRequest(Event):
    """A request for a decision, which the agent waits for. Answer from any thread; the first answer counts.

    A later one raises `ApprovalClosedError`, as does one that comes after the run has ended.
    """

    kind = "approval_request"

    def __init__(self, ask: Ask) -> None:
        self.id = uuid.uuid4().hex
        self.ask = ask
        """What is asked: its `type`, `title`, `preview`, `choices` and more."""
        self._decision: Future[Decision] = Future()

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
        return not self._decision.done()

    def approve(self) -> None:
        """Allow a tool call, or accept a plan."""
        if self.ask.type == "question":
            raise UsageError("This is a question. Use answer(text), or deny().")
        self._settle(Decision(Answer(True)))

    def deny(self, reason: str = "") -> None:
        """Refuse. The agent reads the reason and goes on."""
        self._settle(Decision(Answer(False, encodable(reason))))

    def answer(self, text: str | Sequence[str]) -> None:
        """Answer a question, with one of its choices or in your own words.

        If `ask.multiple` is true, a list gives several.
        """
        if self.ask.type != "question":
            raise UsageError("This is not a question. Use approve() or deny().")
        if not isinstance(text, str):
            if not text or (len(text) > 1 and not self.ask.multiple):
                raise UsageError(f"This question takes {'at least ' * self.ask.multiple}one answer.")
            quote = len(text) > 1
            text = ", ".join(
                json.dumps(each, ensure_ascii=False) if quote and "," in each else each for each in text
            )
        self._settle(Decision(Answer(True, encodable(text))))

    def _settle(self, decision: Decision) -> None:
        try:
            self._decision.set_result(decision)
        except InvalidStateError:
            raise ApprovalClosedError(
                "This request is closed: it was answered before, or its run has ended."
            ) from None


@dataclass
class ApprovalPolicy:
    """The rules by which one run's requests are decided with nobody being asked.

    Attributes:
        approve: The mode, or the callback.
        provider: Who asks. A replay has none, so no grant to a provider covers a recording's code.
        boundary: What confines the provider.
        workspace: The folder that it works in.
        definitions: The definition of each host tool, by its name.
        recorded: The calls that this user allowed when a replayed turn was first asked.
        standing: The standing grants of the notebook that shows the run.
        scopes: Those of them that the run lies in.
    """

    approve: str | Callable[[ApprovalRequest], object]
    provider: str | None = None
    boundary: Boundary | None = None
    workspace: Path | None = None
    definitions: Mapping[str, str] = field(default_factory=dict)
    recorded: Collection[Ask] = ()
    standing: Grants = field(default_factory=Grants)
    scopes: Sequence[Scope] = ()

    @property
    def grants(self) -> list[Grant]:
        """The standing grants that cover this run. They count only where a person would be asked."""
        if self.approve not in ("ask", "sandboxed"):
            return []
        in_scope = (each for each in self.standing if each.scope in self.scopes)
        return [each for each in in_scope if each == self._grant_for(each.scope, each.category, each.tool)]

    def grant(self, ask: Ask, scope: Scope) -> None:
        """Always allow the tool that is asked about, for this provider in this boundary."""
        self.standing.add(self._grant_for(scope, ask.category, ask.tool))

    def decide(self, ask: Ask) -> Decision | None:
        """Apply the first rule that fits. `None` leaves the request to the person or the callback."""
        if self.approve == "deny":
            refusal = Decision(Answer(False, "This run may not do that."), "policy")
            return _NOBODY if ask.type == "question" else refusal
        if ask.type != "permission":
            return Decision(Answer(True), "policy") if (self.approve, ask.type) == ("all", "plan") else None
        if any((ask.tool, ask.arguments) == (earlier.tool, earlier.arguments) for earlier in self.recorded):
            return Decision(Answer(True), "record")
        confined = self.boundary and self.boundary.sandbox and ask.category in ("shell", "edit", "read")
        if self.approve == "all" or (self.approve == "sandboxed" and confined):
            return Decision(Answer(True), "policy")
        for grant in self.grants:
            if (grant.category, grant.tool) == (ask.category, ask.tool):
                return Decision(Answer(True, grant.scope.span), "policy")
        return None

    def _grant_for(self, scope: Scope, category: str, tool: str) -> Grant:
        """The grant that this run would need. How its boundary was spelt makes no difference."""
        boundary = self.boundary and replace(self.boundary, text="", fallback="")
        if category == "host":
            return Grant(scope, self.provider, boundary, None, category, tool, self.definitions.get(tool, ""))
        return Grant(scope, self.provider, boundary, self.workspace, category, tool)


class Gate:
    """The place where one run's requests wait: for the policy, the callback, or the stream's reader."""

    def __init__(
        self, policy: ApprovalPolicy, *, emit: Callable[[Event], None], fail: Callable[[Reason, str], None]
    ) -> None:
        self.policy = policy
        self.has_person = False
        """Whether a notebook shows the run to somebody who can answer."""
        self.answers_by_person = 0
        self._emit = emit
        self._fail = fail
        self._waiting: list[ApprovalRequest] = []
        self._unattended = False

    @property
    def waiting(self) -> list[ApprovalRequest]:
        """The requests that wait for a person."""
        return [request for request in self._waiting if request.is_open]

    async def ask(self, ask: Ask, *, person_only: bool = False) -> Answer:
        """Get a request decided, and record the decision. `person_only` passes over policy and callback."""
        request, approve = ApprovalRequest(ask), "ask" if person_only else self.policy.approve
        try:
            if not person_only and (ruling := self.policy.decide(ask)):
                request._settle(ruling)
            elif callable(approve):
                await self._call_back(approve, request)
            else:
                self._waiting.append(request)
                self._emit(request)
                self.set_unattended(self._unattended)
            answer = (await asyncio.wrap_future(request._decision)).answer
            # A yes to a permission has text only in the record, where it names a standing grant.
            return Answer(True) if answer.allowed and ask.type == "permission" else answer
        finally:
            given, by = (None, None) if request._decision.cancel() else request._decision.result()
            by = by or ("callback" if callable(approve) else "user")
            self.answers_by_person += by == "user"
            self._emit(ApprovalResolved(request.id, ask, given, by))

    def honour(self, standing: Grants, scopes: Sequence[Scope]) -> None:
        """Let a notebook's standing grants cover this run from now on. It is safe from any thread."""
        self.policy.standing, self.policy.scopes = standing, scopes
        self._apply_grants()

    def allow_always(self, request: ApprovalRequest, scope: Scope) -> None:
        """Allow a request and every later one for its tool. It is safe from any thread.

        Raises:
            ApprovalClosedError: The request is closed, and nothing was granted.
        """
        if request.is_open:  # The grant comes first, or the agent's next call could overtake it.
            self.policy.grant(request.ask, scope)
        request._settle(Decision(Answer(True, scope.span)))
        self._apply_grants()

    def _apply_grants(self) -> None:
        """Allow the waiting requests that a grant covers by now."""
        for request in self.waiting:
            if request.ask.type == "permission" and (ruling := self.policy.decide(request.ask)):
                with suppress(ApprovalClosedError):
                    request._settle(ruling)

    def set_unattended(self, unattended: bool) -> None:
        """Note whether the stream has no reader. If so, end the wait of every request."""
        self._unattended = unattended
        self._waiting = self.waiting
        for request in self._waiting if unattended else ():
            if request.ask.type == "question" and self.policy.approve != "ask":
                with suppress(ApprovalClosedError):
                    request._settle(_NOBODY)
            else:
                advice = _REVIEW_ADVICE if request.ask.type == "share" else _ADVICE
                self._fail("approval_denied", f"Nobody is there to answer “{request.ask.title}”. {advice}")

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
