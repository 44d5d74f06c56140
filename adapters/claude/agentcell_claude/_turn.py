"""The translation of one turn's messages into events.

Those of an unknown type or shape are passed over.
"""

import re
from collections.abc import Collection
from pathlib import Path

import anyio

from agentcell.driver import (
    Cause,
    Host,
    Message,
    ModelChosen,
    Notice,
    PlanUpdated,
    ProviderError,
    Reason,
    Retrying,
    Task,
    TextDelta,
    ThinkingDelta,
    UserMessage,
)
from agentcell.driver.events import ServerFailure
from agentcell_claude._output import unrounded
from agentcell_claude._policy import dropped, not_applied
from agentcell_claude._tools import tool_call, tool_result

_REASONS: dict[str, Reason] = {
    "authentication_failed": "unauthorized",
    "billing_error": "unauthorized",
    "rate_limit": "rate_limited",
    "overloaded": "model_unavailable",
    "server_error": "model_unavailable",
}
_CAUSES: dict[str, Cause] = {"billing_error": "billing", "overloaded": "overloaded"}
_OWN_ADVICE = re.compile(
    r"( This is a server-side issue|(?<=\.) [^.]*inference gateway| · Update or unset| Log in again).*",
    re.DOTALL,
)
"""The CLI's advice would send the user to our gateway's address, or to a sign-in that is not in use."""
_BLOCKED = "Claude Code left it out: your organisation's policy forbids it, or its name is reserved"
"""The status of an MCP server that the CLI leaves out of its list, without a word."""
_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


class Turn:
    """The translator of one turn's messages, up to its result.

    Attributes:
        started: Set once the CLI has got as far as having a conversation.
        queued: The user's messages that the CLI has not yet taken up, by id.
        taken: How many of them it has taken up.
        has_receipts: Whether the CLI says what becomes of a message. One that does not is not steered.
    """

    def __init__(
        self,
        host: Host,
        workspace: Path,
        effort: str | None = None,
        policy: Message | None = None,
        servers: Collection[str] = (),
    ) -> None:
        self.started = anyio.Event()
        self.queued: dict[str, str] = {}
        self.taken = 0
        self.has_receipts = False
        self._host = host
        self._workspace = workspace
        self._effort = effort
        self._policy = policy or {}
        self._servers = servers
        self._model = ""
        self._request: dict[str, int] = {}
        self._message = ""
        self._cut_short = False
        self._streamed: set[str] = set()
        self._hidden: set[str] = set()
        self._told: set[str] = set()
        self._error = ""
        self._input: list[str] = []  # Of the latest tool call, as the model wrote it.
        self._output: str | None = None

    def translate(self, message: Message) -> None:
        own = not message.get("parent_tool_use_id")  # A subagent's words are for its parent; its steps show.
        match message:
            case {"type": "system"}:
                self._system(message)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._limit(limit)
            case {"type": "control_response", "response": {"response": {"applied": dict()} as settings}}:
                self._check_effort(settings["applied"])
                self._check_policy(settings.get("sources", []))
            case {"type": "command_lifecycle", "command_uuid": str(id), "state": str(state)}:
                self._lifecycle(id, state)
            case {"type": "stream_event", "event": event} if own:
                self._stream(event)
            case {"type": "assistant", "error": str(error)}:  # The result repeats its text.
                self._error = error
            case {"type": "assistant", "message": {"id": id, "content": list(blocks)} as reply}:
                self._count(reply, own=own)
                for block in blocks:
                    self._block(block, id, own=own)
            case {"type": "user", "message": {"content": list(blocks)}}:
                self._results(blocks, message.get("tool_use_result"))

    def outcome(self, result: Message) -> str | None:
        """Return the structured output, valid or not: the core checks it. Raises if the turn failed."""
        if not result.get("is_error") or result.get("subtype") == "error_max_structured_output_retries":
            return self._output
        detail = result.get("result") or "; ".join(result.get("errors", [])) or result.get("subtype", "")
        if status := result.get("api_error_status"):
            words = detail.rpartition(f"API Error: {status} ")[2].removeprefix("API Error: ")
            raise ProviderError.from_status(status, _OWN_ADVICE.sub("", words))
        error = self._error if result.get("terminal_reason") == "api_error" else ""
        raise ProviderError(detail, _REASONS.get(error, "agent_error"), _CAUSES.get(error))

    def context(self, result: Message) -> tuple[int, int]:
        """Return the tokens of the main conversation's latest request and its model's window, or zeros.

        The result has only sums of tokens. For a model that the CLI does not know, its window is a guess.
        """
        match result.get("modelUsage", {}).get(self._model):
            case {"contextWindow": int(window)} as model if model.get("costBasis") != "unknown":
                return sum(self._request.values()), window
        return 0, 0

    def _lifecycle(self, id: str, state: str) -> None:
        self.has_receipts = True
        if id in self.queued and state != "queued":
            text = self.queued.pop(id)
            if state == "started":
                self.taken += 1
                self._output = None  # It answered what was asked before.
                self._host.emit(UserMessage(text))

    def _results(self, blocks: list[Message], details: object) -> None:
        for block in blocks:
            if block.get("type") == "tool_result" and block["tool_use_id"] not in self._hidden:
                self._host.emit(tool_result(block, details))

    def _system(self, message: Message) -> None:
        match message:
            case {"subtype": "init"}:
                self._init(message)
            case {"subtype": "api_retry"}:
                self._retry(message)
            case {"subtype": "compact_boundary"}:
                self._tell("The conversation was long, so Claude Code summarised its earlier part.")
            case {"subtype": "informational", "content": str(text), "level": "notice" | "warning"}:
                self._tell(text)
            case {"subtype": "model_fallback" | "model_refusal_fallback", "content": str(text)}:
                self._tell(text)
                if message.get("scope") != "local":  # Else only a subagent changed its model.
                    self._choose(message["fallback_model"])

    def _choose(self, model: str) -> None:
        self._host.emit(ModelChosen(model))
        self._model = model

    def _init(self, message: Message) -> None:
        self.started.set()
        self._choose(message.get("model", ""))
        listed = {str(each.get("name")): str(each.get("status")) for each in message.get("mcp_servers", [])}
        for name, status in (dict.fromkeys(self._servers, _BLOCKED) | listed).items():
            if status not in ("connected", "pending"):
                self._host.emit(ServerFailure.of(name, status))

    def _check_effort(self, applied: Message) -> None:
        if self._effort and (used := applied.get("effort")) != self._effort:
            instead = f"uses {used}" if used else "sends none"
            self._tell(f"{applied.get('model')} lacks the effort {self._effort}, so Claude Code {instead}.")

    def _check_policy(self, sources: list[Message]) -> None:
        if names := list(dropped(self._policy, sources)):
            self._tell(not_applied(names))

    def _retry(self, message: Message) -> None:
        status, error = message.get("error_status"), str(message.get("error", "")).replace("_", " ")
        failure = ProviderError.from_status(status, error if status else "The model cannot be reached")
        # The CLI would go on trying the same key. But of a 403 it gives the cause only when it has given up.
        if status == 401:
            raise failure
        self._host.emit(Retrying(str(failure), message.get("attempt", 1)))

    def _limit(self, limit: Message) -> None:
        if limit.get("isUsingOverage"):
            self._tell("The subscription has reached its limit, so this counts as extra usage.")
        elif limit.get("status") == "allowed_warning":
            self._tell("The subscription is close to its limit.")

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._host.emit(Notice(text))

    def _stream(self, event: Message) -> None:
        self._request |= _counts(event)  # A reply's last event has its final counts.
        match event:
            case {"type": "message_start", "message": {"id": id} as reply}:
                self._request = _counts(reply)
                self._streamed.add(id)
                if not self._cut_short:  # Else the CLI has asked for the rest, which is the same answer.
                    self._message = id
                self._cut_short = False
            case {"delta": {"stop_reason": "max_tokens" | "model_context_window_exceeded"}}:
                self._cut_short = True
            case {"delta": {"type": "text_delta", "text": text}}:
                self._host.emit(TextDelta(text, self._message))
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                self._host.emit(ThinkingDelta(text, self._message))
            case {"type": "content_block_start"}:
                self._input = []
            case {"delta": {"type": "input_json_delta", "partial_json": str(piece)}}:
                self._input.append(piece)

    def _count(self, reply: Message, *, own: bool) -> None:
        if own and reply["id"] not in self._streamed:
            self._request = _counts(reply) or self._request  # A reply without tokens is no request.

    def _block(self, block: Message, id: str, *, own: bool) -> None:
        match block:
            case {"type": "text", "text": text} if own and id not in self._streamed:
                self._host.emit(TextDelta(text, id))  # After a broken stream the CLI asks again without one.
            case {"type": "tool_use", "name": "StructuredOutput", "input": value} if own:
                self._hidden.add(block["id"])
                self._output = unrounded(value, "".join(self._input))
            case {"type": "tool_use", "name": "TodoWrite", "input": {"todos": list(todos)}} if own:
                self._hidden.add(block["id"])
                self._host.emit(PlanUpdated(tuple(map(_task, todos))))
            case {"type": "tool_use", "name": name, "input": dict(arguments)}:
                self._host.emit(tool_call(block["id"], name, arguments, self._workspace))


def _counts(reply: object) -> dict[str, int]:
    """Return the counts of tokens in a reply, or in its last event, without those that are zero."""
    match reply:
        case {"usage": dict(usage)}:
            return {key: count for key in _COUNTS if isinstance(count := usage.get(key), int) and count}
    return {}


def _task(todo: object) -> Task:
    match todo:
        case {"content": str(text), "status": "pending" | "in_progress" | "completed" as status}:
            return Task(text, status)
    return Task(str(todo))
