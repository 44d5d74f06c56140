"""One turn of an agent: its updates as events, and the answers to its requests for permission."""

from collections.abc import Awaitable, Callable

import anyio

from agentcell.driver import (
    Answer,
    Host,
    Message,
    Notice,
    PlanUpdated,
    ProviderError,
    RPCError,
    Setup,
    Task,
    TextDelta,
    ThinkingDelta,
    ToolCall,
    Usage,
    UsageReported,
)
from agentcell_acp._calls import CallState

_AUTHENTICATION_REQUIRED = -32000
_CANCELLED = {"outcome": {"outcome": "cancelled"}}
_LIMITS = {
    "max_tokens": "The agent stopped early: it reached its model's limit on tokens.",
    "max_turn_requests": "The agent stopped early: it took too many steps, or kept repeating itself.",
}


class Turn:
    """The translator of one turn into events.

    What it does not know, or finds in another shape, is passed over.

    A subclass takes the agent's own habits out of an update in `translate`, and hands the rest on.

    Args:
        host: Gets the events and the requests.
        setup: What the agent was started with.
        cancel: Tells the agent to end its current prompt.
    """

    def __init__(self, host: Host, setup: Setup, cancel: Callable[[], Awaitable[None]]) -> None:
        self.host = host
        self.interrupted = False
        self._setup = setup
        self._cancel = cancel
        self._calls: dict[str, CallState] = {}
        self._shown: dict[str, ToolCall] = {}
        self._asking: dict[anyio.CancelScope, CallState] = {}
        self._denials: list[tuple[ToolCall, str]] = []
        self._prompts = 0
        self._context = (0, 0)

    def translate(self, update: Message) -> None:
        """Take in the `update` of one `session/update`."""
        message = str(update.get("messageId") or f"prompt-{self._prompts}")
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}} if text:
                # The agent went on by itself, so only a denial that has a reason is still news to it.
                self._denials = [(call, reason) for call, reason in self._denials if reason]
                self.host.emit(TextDelta(text, message))
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}} if text:
                self.host.emit(ThinkingDelta(text, message))
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(id)}:
                self._track(id, update)
            case {"sessionUpdate": "plan", "entries": [*entries]}:
                self.host.emit(PlanUpdated(tuple(filter(None, map(_task, entries)))))
            case {"sessionUpdate": "usage_update", "used": int(used), "size": int(size)}:
                self._context = (used, size) if used > 0 and size > 0 else (0, 0)
            case {"sessionUpdate": "notice", "title": str(title)}:
                detail = update.get("description")
                self.host.emit(Notice(f"{title}: {detail}" if detail else title))
            case {"sessionUpdate": "compaction_update", "status": "completed"}:
                self.host.emit(Notice("The conversation was long, so the agent summarised its earlier part."))

    async def serve(self, method: str, request: Message) -> Message:
        """Answer a request of the agent. No permission ever covers more than one call."""
        if method != "session/request_permission":  # The agent must use its own files and terminals.
            raise RPCError(f"{method} is not supported.")
        match request:
            case {"toolCall": {"toolCallId": str(id)} as fields, "options": [*options]}:
                state = self._track(id, {**fields, "status": "pending"}, asked=True)
            case _:
                return _CANCELLED
        answer = Answer(True) if state.call().category == "host" else await self._ask(state)
        if answer is None:
            return _CANCELLED
        if not answer.allowed:
            self._denials.append((state.call(), answer.text))
            if answer.text and not self.interrupted and self.can_cut_in(id):
                await self._cancel()
        wanted = "allow_once" if answer.allowed else "reject_once"
        for option in options:
            if isinstance(option, dict) and option.get("kind") == wanted:
                return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
        if answer.allowed:
            self.host.emit(Notice("The agent offered no way to allow this only once, so it was not allowed."))
        return _CANCELLED

    def can_cut_in(self, call_id: str) -> bool:
        """Tell whether the prompt can be cancelled at this denied call with nothing lost.

        If so, the agent hears the reason for the denial at once.
        """
        return False

    def withdraw(self, call: CallState | None = None) -> None:
        """Close the open requests about one call, or about all."""
        for scope, state in self._asking.items():
            if call in (None, state):
                scope.cancel()

    def conclude(self, response: Message) -> str:
        """Take in the response to a prompt. Returns what to tell the agent next, if the turn is not over.

        The protocol has no place for the reason of a denial, and some agents stop at one.
        """
        self._prompts += 1
        tokens, window = self._context
        usage = _usage(reported) if isinstance(reported := response.get("usage"), dict) else None
        if usage or window:
            self.host.emit(UsageReported(usage or Usage(), context_tokens=tokens, context_window=window))
        if self.interrupted:
            return ""
        stop, denials = str(response.get("stopReason")), self._take_denials()
        if stop == "refusal":
            raise ProviderError("The model refused to go on. Ask in another way.")
        if stop in _LIMITS:
            self.host.emit(Notice(_LIMITS[stop]))
        elif denials:
            return "\n".join([*denials, "Go on with that in mind, and end with your whole answer."])
        elif stop == "cancelled":
            raise ProviderError("The agent cancelled the turn by itself. Run it again.")
        return ""

    def failure(self, error: RPCError) -> ProviderError:
        """Return the error that an error response to a prompt stands for."""
        return failure(error)

    def _take_denials(self) -> list[str]:
        """Return the denials that the agent has not been told of, each as a sentence."""
        denials, self._denials = self._denials, []
        return [f"The user denied {call.name} ({call.title}). {why}".strip() for call, why in denials]

    async def _ask(self, state: CallState) -> Answer | None:
        with anyio.CancelScope() as scope:
            self._asking[scope] = state
            try:
                if not self.interrupted:
                    return await self.host.ask(state.ask())
            finally:
                del self._asking[scope]
        return None

    def _track(self, id: str, fields: Message, *, asked: bool = False) -> CallState:
        state = self._calls.setdefault(id, CallState(id, self._setup))
        if state.finished and fields.get("sessionUpdate") == "tool_call_update":
            return state
        state.update(fields)
        call, shown = state.call(), self._shown.get(id)
        if call.category == "host":  # The core matches each announcement to one MCP call, by its arguments.
            due = not shown and (asked or state.status != "pending" or bool(call.arguments))
        else:
            due = call != shown
        if due:
            self._shown[id] = call
            self.host.emit(call)
        if state.finished:
            self.withdraw(state)
            self.host.emit(state.result())
        return state


def failure(error: RPCError) -> ProviderError:
    """Return the error that an error response stands for.

    Some agents use the model's HTTP status as its code.
    """
    details = error.data.get("details") if isinstance(error.data, dict) else None
    message = f"{error}: {details}" if details else str(error)
    if error.code == _AUTHENTICATION_REQUIRED:
        return ProviderError(message, "unauthorized")
    return ProviderError.from_status(error.code if 400 <= error.code < 600 else None, message)


def _usage(reported: Message) -> Usage:
    """Return what one prompt consumed. An agent's cost is its own estimate, so it is left out."""

    def count(*kinds: str) -> int:
        return sum(n for kind in kinds if isinstance(n := reported.get(f"{kind}Tokens"), int))

    # Agents differ on whether these two include what was cached and thought. Their total tells.
    if count("total") == count("input", "output"):
        return Usage(count("input"), count("output"), count("cachedRead"))
    return Usage(count("input", "cachedRead", "cachedWrite"), count("output", "thought"), count("cachedRead"))


def _task(entry: object) -> Task | None:
    match entry:
        case {"content": str(text), "status": "in_progress" | "completed" as status}:
            return Task(text, status)
        case {"content": str(text)}:
            return Task(text)
    return None
