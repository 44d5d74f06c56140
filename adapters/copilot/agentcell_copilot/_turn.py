"""The translation of one turn's session events. Those that it does not know are passed over."""

import re
from pathlib import Path

import anyio

from agentcell.driver import (
    Host,
    Message,
    ModelChosen,
    Notice,
    PlanUpdated,
    ProviderError,
    Task,
    TextDelta,
    ThinkingDelta,
    ToolCall,
    Usage,
    UsageReported,
    UserMessage,
)
from agentcell.driver.events import ServerFailure
from agentcell_copilot._retries import Retries
from agentcell_copilot._tools import tool_call, tool_result

_STATUSES = {"authentication": 401, "quota": 402, "authorization": 403, "rate_limit": 429}
_FILTERED = "The model refused to go on, or a content filter stopped it. Ask in another way."


class Turn:
    """The translator of one turn's events, which knows when the turn is over and how it went."""

    def __init__(self, host: Host, workspace: Path) -> None:
        self.over = False
        self.interrupted = False
        self.failure: ProviderError | None = None
        self.retries = Retries()
        self.calls: dict[str, ToolCall] = {}
        """The calls that have no result yet."""
        self.started = anyio.Event()
        self.queued: list[str] = []
        """The user's messages that the CLI has not yet taken up."""
        self._host = host
        self._workspace = workspace
        self._model = ""
        self._streamed: set[str] = set()
        self._message = ""
        self._cut_off = False
        self._lost_servers: set[str] = set()

    def translate(self, event: Message) -> None:
        match event:
            case {"type": str(kind)}:  # Such as `session.idle`, an event may count even without its data.
                data = given if isinstance(given := event.get("data"), dict) else {}
                own = not event.get("agentId")
                self._work(kind, data, own=own)
                if own:  # A subagent's words and failures are for its parent.
                    self._speech(kind, data)
                    self._remarks(kind, data)
                    self._servers(kind, data)
                    self._progress(kind, data)

    def plan(self, todos: object) -> None:
        """Report the result of `session.plan.readSqlTodos`."""
        match todos:
            case {"rows": list(rows)}:
                self._host.emit(PlanUpdated(tuple(_task(row) for row in rows if isinstance(row, dict))))

    def _work(self, kind: str, data: Message, *, own: bool) -> None:
        match kind, data:
            case "tool.execution_start", {"toolCallId": str(id), "toolName": str()}:
                self.calls[id] = tool_call(data, self._workspace)
                self._host.emit(self.calls[id])
            case "tool.execution_complete", {"toolCallId": str(id)} if self.calls.pop(id, None):
                self._host.emit(tool_result(data))
            case "assistant.usage", {
                "interactionType": "conversation-agent" | "conversation-user",
                "maxPromptTokens": int(window),
            } if own:
                usage = _usage(data)
                tokens = usage.input_tokens + usage.output_tokens
                self._host.emit(UsageReported(usage, context_tokens=tokens, context_window=window))
            case "assistant.usage", _:
                self._host.emit(UsageReported(_usage(data)))
            case "session.compaction_complete", {"compactionTokensUsed": dict(used)}:
                self._host.emit(UsageReported(_usage(used)))

    def _speech(self, kind: str, data: Message) -> None:
        match kind, data:
            case "assistant.message_delta", {"messageId": str(id), "deltaContent": str(text)}:
                self._streamed.add(id)
                self._say(text, id)
            case "assistant.reasoning_delta", {"reasoningId": str(id), "deltaContent": str(text)}:
                self._streamed.add(id)
                self._host.emit(ThinkingDelta(text, id))
            case "assistant.message", {"messageId": str(id), "content": str(text)}:
                if text and id not in self._streamed:  # Some models cannot stream.
                    self._say(text, id)
            case "assistant.reasoning", {"reasoningId": str(id), "content": str(text)}:
                if text and id not in self._streamed:
                    self._host.emit(ThinkingDelta(text, id))
            case "assistant.usage", _:
                self._cut_off = data.get("finishReason") == "length"

    def _say(self, text: str, id: str) -> None:
        # The CLI has the model finish a reply that was cut off, under a new id. It is still one answer.
        self._message = self._message if self._cut_off else id
        self._host.emit(TextDelta(text, self._message))

    def _remarks(self, kind: str, data: Message) -> None:
        match kind, data:
            case "session.tools_updated" | "assistant.usage", {"model": str(model)} if model != self._model:
                self._model = model
                self._host.emit(ModelChosen(model))
            case "session.warning", {"message": str(text)}:
                self._host.emit(Notice(text))
            case "session.compaction_complete", {"success": True}:
                self._host.emit(Notice("The conversation was long, so Copilot summarised its earlier part."))
            case "session.truncation", _:
                self._host.emit(Notice("The conversation was long, so Copilot dropped its earlier part."))
            case "assistant.server_tool_progress", {"kind": "web_search", "status": "completed"}:
                self._host.emit(Notice("The model searched the web at its provider, without asking."))

    def _servers(self, kind: str, data: Message) -> None:
        """Report the MCP servers that are not available.

        One that wants a sign-in is still pending in the list, and fails later, again and again.
        """
        match kind, data:
            case "session.mcp_servers_loaded", {"servers": list(servers)}:
                for server in servers:
                    match server:
                        case {"name": str(name), "status": status}:
                            self._server_status(name, status)
            case "session.mcp_server_status_changed", {"serverName": str(name), "status": status}:
                self._server_status(name, status)

    def _server_status(self, name: str, status: object) -> None:
        if status in ("failed", "needs-auth") and name not in self._lost_servers:
            self._lost_servers.add(name)
            self._host.emit(ServerFailure.of(name, str(status)))

    def _progress(self, kind: str, data: Message) -> None:
        match kind, data:
            case "user.message", _:
                self.started.set()
                self._take_up(str(data.get("content")))
            case "session.warning", {"originatingMessageId": _}:  # All that a blocked message gets.
                self.started.set()
                del self.queued[:1]
            case "model.call_failure", {"source": "top_level"}:
                self.retries.failed(data)
            case "assistant.turn_retry", _:
                self._host.emit(self.retries.retried())
            case "assistant.usage", _:
                # The CLI takes a filtered reply for a success, and puts its own words in an empty one.
                filtered = data.get("contentFilterTriggered")
                self.retries, self.failure = Retries(), ProviderError(_FILTERED) if filtered else None
            case "session.error", _:
                self.retries, self.failure = Retries(), self._error(data)
            case "session.idle", {"aborted": True} if self.started.is_set():
                self.over = True
                self.failure = self.failure or ProviderError("Copilot CLI stopped the turn. Run it again.")
            case "session.idle", _:  # One that is left over from between the turns does not count.
                self.over = (
                    (self.started.is_set() and not self.queued)
                    or self.interrupted
                    or self.failure is not None
                )

    def _take_up(self, content: str) -> None:
        if text := next((text for text in self.queued if text.strip() == content.strip()), None):
            self.queued.remove(text)
            self._host.emit(UserMessage(text))

    def _error(self, data: Message) -> ProviderError:
        message = str(data.get("message") or "Copilot CLI gave no reason")
        match data:
            case {"statusCode": int(status)}:
                return ProviderError.from_status(
                    status, re.sub(f"^(Execution failed: )?{status} ", "", message)
                )
            case {"errorType": str(kind)} if kind in _STATUSES:
                known = ProviderError.from_status(_STATUSES[kind], message)
                return ProviderError(message, known.reason, known.cause)
        if message.startswith("No response was returned"):  # All that the CLI makes of a refusal.
            return ProviderError("The model gave no answer", cause="no_answer")
        return self.retries.failure or ProviderError(message)


def _usage(used: Message) -> Usage:
    """Return the token counts of a usage event.

    Its `cost` is a multiplier for premium requests, and no price.
    """
    counts = (used.get(key) for key in ("inputTokens", "outputTokens", "cacheReadTokens"))
    read, written, cached = (count if isinstance(count, int) else 0 for count in counts)
    return Usage(read, written, cached)


def _task(row: Message) -> Task:
    text = str(row.get("title") or row.get("id"))
    match row.get("status"):
        case "done":
            return Task(text, "completed")
        case "in_progress":
            return Task(text, "in_progress")
    return Task(text)
