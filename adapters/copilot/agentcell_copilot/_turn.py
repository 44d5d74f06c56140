"""One turn's session events, translated. Those that it does not know are passed over."""

from pathlib import Path

from agentcell.driver import (
    Host,
    Message,
    ModelChosen,
    Notice,
    PlanUpdated,
    ProviderError,
    Reason,
    Task,
    TextDelta,
    ThinkingDelta,
    ToolCall,
    Usage,
    UsageReported,
)
from agentcell_copilot._retries import Retries
from agentcell_copilot._tools import tool_call, tool_result

_REASONS: dict[str, Reason] = {
    **dict.fromkeys(("authentication", "authorization"), "unauthorized"),
    **dict.fromkeys(("rate_limit", "quota"), "rate_limited"),
}


class Turn:
    """Reports to the host, and knows when the turn is over and how it went."""

    def __init__(self, host: Host, workspace: Path) -> None:
        self.over = False
        self.interrupted = False
        self.failure: ProviderError | None = None
        self.retries = Retries()
        self.calls: dict[str, ToolCall] = {}
        """The calls that have no result yet."""
        self._host = host
        self._workspace = workspace
        self._started = False
        self._model = ""
        self._streamed: set[str] = set()

    def translate(self, event: Message) -> None:
        match event:
            case {"type": str(kind), "data": dict(data)}:
                self._work(kind, data)
                if not event.get("agentId"):  # A subagent's words and failures are for its parent.
                    self._speech(kind, data)
                    self._remarks(kind, data)
                    self._progress(kind, data)

    def plan(self, todos: object) -> None:
        """Report the result of `session.plan.readSqlTodos`."""
        match todos:
            case {"rows": list(rows)}:
                self._host.emit(PlanUpdated(tuple(_task(row) for row in rows if isinstance(row, dict))))

    def _work(self, kind: str, data: Message) -> None:
        match kind, data:
            case "tool.execution_start", {"toolCallId": str(id), "toolName": str()}:
                self.calls[id] = tool_call(data, self._workspace)
                self._host.emit(self.calls[id])
            case "tool.execution_complete", {"toolCallId": str(id)} if self.calls.pop(id, None):
                self._host.emit(tool_result(data))
            case "assistant.usage", _:
                # Its `cost` is a multiplier for premium requests, and no price.
                counts = (data.get(key) for key in ("inputTokens", "outputTokens", "cacheReadTokens"))
                read, written, cached = (count if isinstance(count, int) else 0 for count in counts)
                self._host.emit(UsageReported(Usage(read, written, cached)))

    def _speech(self, kind: str, data: Message) -> None:
        match kind, data:
            case "assistant.message_delta", {"messageId": str(id), "deltaContent": str(text)}:
                self._streamed.add(id)
                self._host.emit(TextDelta(text, id))
            case "assistant.reasoning_delta", {"reasoningId": str(id), "deltaContent": str(text)}:
                self._host.emit(ThinkingDelta(text, id))
            case "assistant.message", {"messageId": str(id), "content": str(text)}:
                if text and id not in self._streamed:  # Some models cannot stream.
                    self._host.emit(TextDelta(text, id))

    def _remarks(self, kind: str, data: Message) -> None:
        match kind, data:
            case "session.tools_updated" | "assistant.usage", {"model": str(model)} if model != self._model:
                self._model = model
                self._host.emit(ModelChosen(model))
            case "session.warning", {"message": str(text)}:
                self._host.emit(Notice(text))
            case "session.compaction_complete", {"success": True}:
                self._host.emit(Notice("The conversation was long, so Copilot summarised its earlier part."))
            case "session.mcp_servers_loaded", {"servers": list(servers)} if not self._started:
                for server in servers:
                    match server:
                        case {"name": name, "status": "failed" | "needs-auth" as status}:
                            self._host.emit(Notice(f"The MCP server {name} is not available ({status})."))

    def _progress(self, kind: str, data: Message) -> None:
        match kind, data:
            case ("user.message", _) | ("session.warning", {"originatingMessageId": _}):
                self._started = True  # A prompt that a policy blocks gets only the warning.
            case "model.call_failure", {"source": "top_level"}:
                self.retries.failed(data)
            case "assistant.turn_retry", _:
                self._host.emit(self.retries.retried())
            case "assistant.usage", _:
                self.retries, self.failure = Retries(), None
            case "session.error", _:
                self.failure = self._error(data)
            case "session.idle", _:  # One that is left over from between the turns does not count.
                self.over = self._started or self.interrupted or self.failure is not None

    def _error(self, data: Message) -> ProviderError:
        message = str(data.get("message") or "Copilot CLI gave no reason")
        match data:
            case {"errorType": str(kind)} if kind in _REASONS:
                return ProviderError(message, _REASONS[kind])
            case {"statusCode": int(status)}:
                return ProviderError.from_status(status, message.removeprefix(f"{status} "))
        return self.retries.failure or ProviderError(message)


def _task(row: Message) -> Task:
    text = str(row.get("title") or row.get("id"))
    match row.get("status"):
        case "done":
            return Task(text, "completed")
        case "in_progress":
            return Task(text, "in_progress")
    return Task(text)
