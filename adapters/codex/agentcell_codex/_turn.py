"""The translation of one turn's notifications into events.

Those of an unknown name or shape are passed over.
"""

from pathlib import Path

import anyio

from agentcell.driver import (
    Host,
    Message,
    ModelChosen,
    Notice,
    Part,
    PlanUpdated,
    ProviderError,
    Retrying,
    Task,
    TextDelta,
    ThinkingDelta,
    ToolCall,
    ToolProgress,
    ToolResult,
    Usage,
    UsageReported,
    UserMessage,
)
from agentcell.driver.events import ServerFailure
from agentcell_codex._failures import explain
from agentcell_codex._tools import tool_call, tool_result

_SAVING_SECONDS = 5
_NEAR_LIMIT_PERCENT = 90
_UNKNOWN_MODEL = "fallback metadata"


class Turn:
    """The translator of one turn's notifications, up to its end.

    Attributes:
        running: The tool calls that have no result yet, by id.
        queued: The user's messages that Codex has not yet taken up, by id.
        tokens: Codex's count for the whole conversation.
    """

    def __init__(self, host: Host, workspace: Path, tokens: int, warned: set[str]) -> None:
        """Begin a turn.

        `warned` holds the warnings shown so far, and is added to. Codex repeats some in every turn.
        """
        self.id = ""
        self.workspace = workspace
        self.tokens = tokens
        self.running: dict[str, ToolCall] = {}
        self.queued: dict[str, str] = {}
        self.started = anyio.Event()
        self.ended = anyio.Event()
        self.failure: ProviderError | None = None
        self._host = host
        self._warned = warned
        self._streamed: set[str] = set()
        self._taken: list[str] = []
        self._retries = 0
        self._answered = False
        self._unsaved: anyio.Event | None = None

    def translate(self, method: str, params: Message) -> None:
        match method, params:
            case "turn/started", {"turn": {"id": str(id)}}:
                self.id = id
                self.started.set()
            case "turn/completed", _:
                self.failure = self._outcome(params.get("turn", {}))
                self.ended.set()
            case "item/started", {"item": dict(item)}:
                self._start(item)
            case "item/completed", {"item": dict(item)}:
                self._complete(item)
            case "error", {"willRetry": True, "error": error}:
                self._retry(explain(error, retried=True))
            case "thread/tokenUsage/updated", {"tokenUsage": dict(usage)}:
                self._count(usage)
            case "warning", {"message": str(text)}:
                self._warn(text)
            case "account/rateLimits/updated", {"rateLimits": dict(limits)} if _nearly_spent(limits):
                self._warn("The subscription is close to its limit.")
            case _:
                self._stream(method, params)

    async def results_saved(self) -> None:
        """Wait until the conversation holds the results so far, or an interrupt would lose them.

        Codex announces a result first and saves it later. It counts tokens once it has saved them all.
        """
        with anyio.move_on_after(_SAVING_SECONDS):  # Another call of the same step may be a long one.
            if self._unsaved:
                await self._unsaved.wait()

    def abandon_calls(self) -> None:
        """Close the steps that the turn ended without."""
        for id in self.running:
            self._host.emit(ToolResult(id, (Part("Stopped at the end of the turn."),), is_error=True))
        self.running.clear()

    def _outcome(self, turn: Message) -> ProviderError | None:
        match turn:
            case {"status": "failed"} | {"error": dict()}:
                # A turn that Codex breaks off by itself is "interrupted", and has an error too.
                return explain(turn.get("error"), retried=self._retries > 0)
            case {"status": "completed"} if not self._answered:
                # Codex cannot read a message that holds a refusal, and ends the turn without it.
                return ProviderError("The model gave no answer", cause="no_answer")
        return None

    def _stream(self, method: str, params: Message) -> None:
        emit = self._host.emit
        match method, params:
            case "item/agentMessage/delta", {"itemId": str(id), "delta": str(text)}:
                self._streamed.add(id)
                emit(TextDelta(text, id))
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta", {
                "itemId": str(id),
                "delta": str(text),
            }:
                self._streamed.add(id)
                emit(ThinkingDelta(text, f"{id}-{params.get('summaryIndex', '')}"))
            case "item/commandExecution/outputDelta", {"itemId": str(id), "delta": str(text)}:
                if id in self.running:
                    emit(ToolProgress(id, message=text.rstrip().rpartition("\n")[2][-200:]))
            case "turn/plan/updated", {"plan": list(steps)}:
                emit(PlanUpdated(tuple(map(_task, steps))))
            case "model/rerouted", {"toModel": str(model)}:
                emit(ModelChosen(model))
            case "mcpServer/startupStatus/updated", {"name": str(name), "status": "failed"}:
                # Without Codex's own words, which quote the URL and so any token in it.
                emit(ServerFailure.of(name, "failed"))

    def _start(self, item: Message) -> None:
        if item.get("type") == "userMessage":
            if text := self.queued.pop(str(item.get("clientId")), None):
                self._taken.append(text)
            return
        while (
            self._taken
        ):  # Only now: Codex also takes messages up as a turn ends, and asks the model no more.
            self._host.emit(UserMessage(self._taken.pop(0)))
        if (call := tool_call(item, self.workspace)) and call.id not in self.running:
            self._answered = False
            self.running[call.id] = call
            self._host.emit(call)

    def _complete(self, item: Message) -> None:
        self._answered |= item.get("type") == "agentMessage"
        match item:
            case {"type": "agentMessage", "id": str(id), "text": str(text)} if id not in self._streamed:
                self._host.emit(TextDelta(text, id))  # Such as a question that waits for no answer.
            case {"type": "reasoning", "id": str(id), "summary": list(parts)} if id not in self._streamed:
                for index, text in enumerate(parts):
                    self._host.emit(ThinkingDelta(text, f"{id}-{index}"))
            case {"type": "contextCompaction"}:
                self._host.emit(Notice("The conversation was long, so Codex summarised its earlier part."))
            case {"id": str(id)} if id in self.running:
                del self.running[id]
                self._unsaved = self._unsaved or anyio.Event()
                self._host.emit(tool_result(item))

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._host.emit(Notice(text))

    def _retry(self, failure: ProviderError) -> None:
        if failure.reason == "unauthorized":  # The CLI would go on trying the same key.
            raise failure
        self._retries += 1
        self._host.emit(Retrying(str(failure), self._retries))

    def _count(self, usage: Message) -> None:
        """Report the latest request. Codex repeats it, on resuming for one, but then the total stands."""
        if self._unsaved:
            self._unsaved.set()
            self._unsaved = None
        match usage:
            case {
                "total": {"totalTokens": int(total)},
                "last": {
                    "inputTokens": int(read),
                    "outputTokens": int(wrote),
                    "cachedInputTokens": int(cached),
                },
            } if total != self.tokens:
                self.tokens, self._retries = total, 0
                used, window = Usage(read, wrote, cached), self._window(usage)
                self._host.emit(UsageReported(used, context_tokens=read + wrote, context_window=window))

    def _window(self, usage: Message) -> int:
        """Return the size of the context, or 0. For a model that Codex does not know, it is a guess."""
        guessed = any(_UNKNOWN_MODEL in warning for warning in self._warned)
        return size if isinstance(size := usage.get("modelContextWindow"), int) and not guessed else 0


def _nearly_spent(limits: Message) -> bool:
    windows = (limits.get("primary"), limits.get("secondary"))
    return any(window and window["usedPercent"] >= _NEAR_LIMIT_PERCENT for window in windows)


def _task(step: object) -> Task:
    match step:
        case {"step": str(text), "status": "completed"}:
            return Task(text, "completed")
        case {"step": str(text), "status": "inProgress"}:
            return Task(text, "in_progress")
        case {"step": str(text)}:
            return Task(text)
    return Task(str(step))
