"""A conversation with Claude Code: its `stream-json` wire translated into events."""

import json
import re
import uuid
from collections.abc import Callable

import anyio

from agentcell.driver import (
    Checkpoint,
    Host,
    Message,
    ModelChosen,
    Notice,
    PlanUpdated,
    Prompt,
    ProviderError,
    Retrying,
    Setup,
    Task,
    TextDelta,
    ThinkingDelta,
    Usage,
    UsageReported,
    Wire,
    side_tasks,
    whole_lines,
)
from agentcell.errors import ResumeError
from agentcell_claude._permissions import decide
from agentcell_claude._tools import tool_call, tool_result

CODEC = "claude-session"
_VERSION = 1
_TRANSCRIPT = "session.jsonl"


def restored_files(checkpoint: Checkpoint) -> tuple[str, dict[str, bytes]]:
    """A checkpoint's session id, and its transcript where the CLI will find it: any project folder does."""
    checkpoint.require(_VERSION)
    session = str(checkpoint.state.get("session"))
    if not (re.fullmatch(r"[0-9a-f-]{36}", session) and _TRANSCRIPT in checkpoint.files):
        raise ResumeError("its checkpoint is damaged")
    return session, {f"claude/projects/restored/{session}.jsonl": checkpoint.files[_TRANSCRIPT]}


class ClaudeConnection:
    """What lasts from turn to turn."""

    def __init__(self, wire: Wire, setup: Setup) -> None:
        state = setup.resume.state if setup.resume else {}
        self._wire = wire
        self._setup = setup
        self._session: str = state.get("session", "")
        self._spent: float = state.get("spent", 0.0)
        self._interrupted = False

    async def turn(self, prompt: Prompt, host: Host) -> str | None:
        self._interrupted = False
        images = [
            {"type": "image", "source": {"type": "base64", "media_type": image.mime, "data": image.base64}}
            for image in prompt.images
        ]
        content = [*images, {"type": "text", "text": prompt.text}]
        # Without client_composed, a leading / runs a command and @/a/path sends that file unasked.
        await self._wire.send(
            {"type": "user", "client_composed": True, "message": {"role": "user", "content": content}}
        )
        turn = _Turn(host, self._setup)
        asking: dict[str, anyio.CancelScope] = {}
        async with side_tasks() as tasks:
            while (message := await self._wire.receive()).get("type") != "result":
                match message:
                    case {"type": "control_request", "request_id": id, "request": request}:
                        asking[id] = anyio.CancelScope()
                        tasks.start_soon(self._answer, id, request, host, asking[id])
                    case {"type": "control_cancel_request", "request_id": id} if id in asking:
                        asking[id].cancel()
                    case _:
                        turn.translate(message)
        if turn.started:
            self._session = message["session_id"]
            host.emit(UsageReported(self._usage(message)))
        elif self._setup.resume:
            raise ResumeError("Claude Code could not read its conversation")
        return None if self._interrupted else turn.outcome(message)

    async def interrupt(self) -> None:
        self._interrupted = True
        request = {"subtype": "interrupt"}
        await self._wire.send({"type": "control_request", "request_id": uuid.uuid4().hex, "request": request})

    async def reset(self) -> None:
        await self._wire.send({"type": "user", "message": {"role": "user", "content": "/clear"}})
        while (message := await self._wire.receive()).get("type") != "result":
            pass
        if message["session_id"] == self._session:
            raise ProviderError("Claude Code did not clear its conversation.")
        self._session, self._spent = message["session_id"], message.get("total_cost_usd", 0.0)

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        transcript = max(read(f"claude/projects/*/{self._session}.jsonl").values(), key=len, default=b"")
        state = {"session": self._session, "spent": self._spent}
        return Checkpoint(CODEC, _VERSION, {_TRANSCRIPT: whole_lines(transcript)}, state)

    async def _answer(self, id: str, request: Message, host: Host, scope: anyio.CancelScope) -> None:
        with scope:
            response: Message = {"subtype": "error", "error": "Not supported."}
            if request.get("subtype") == "can_use_tool":
                call = tool_call(
                    request.get("tool_use_id", id),
                    request["tool_name"],
                    request["input"],
                    self._setup.workspace,
                )
                response = {"subtype": "success", "response": await decide(call, host)}
            await self._wire.send({"type": "control_response", "response": {**response, "request_id": id}})

    def _usage(self, result: Message) -> Usage:
        tokens = result.get("usage") or {}
        cached = tokens.get("cache_read_input_tokens", 0)
        read = tokens.get("input_tokens", 0) + tokens.get("cache_creation_input_tokens", 0) + cached
        # The CLI's total runs over the whole conversation, and is a list price: only API keys pay that.
        before, self._spent = self._spent, result.get("total_cost_usd", 0.0)
        credential = self._setup.credential
        priced = credential and credential.name == "ANTHROPIC_API_KEY" and not self._setup.base_url
        cost = self._spent - before if self._spent >= before else self._spent
        return Usage(read, tokens.get("output_tokens", 0), cached, cost if priced else None)


class _Turn:
    """Translates one turn's messages. Those that it does not know are passed over."""

    def __init__(self, host: Host, setup: Setup) -> None:
        self.started = False
        self._host = host
        self._workspace = setup.workspace
        self._message = ""
        self._streamed: set[str] = set()
        self._hidden: set[str] = set()
        self._unreachable = False
        self._output: str | None = None

    def translate(self, message: Message) -> None:
        own = not message.get("parent_tool_use_id")  # A subagent's words are for its parent; its steps show.
        match message:
            case {"type": "system", "subtype": "init"}:
                self._init(message)
            case {"type": "system", "subtype": "api_retry"}:
                self._retry(message)
            case {"type": "system", "subtype": "compact_boundary"}:
                self._host.emit(
                    Notice("The conversation was long, so Claude Code summarised its earlier part.")
                )
            case {"type": "stream_event", "event": event} if own:
                self._stream(event)
            case {"type": "assistant", "message": {"id": id, "content": list(blocks)}}:
                for block in blocks:
                    self._block(block, id, spoken=own and not message.get("error"))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result" and block["tool_use_id"] not in self._hidden:
                        self._host.emit(tool_result(block))

    def outcome(self, result: Message) -> str | None:
        """The structured output, valid or not: the core checks it. Raises if the turn failed."""
        if result.get("is_error") and result.get("subtype") != "error_max_structured_output_retries":
            detail = result.get("result") or "; ".join(result.get("errors", [])) or result.get("subtype", "")
            status = result.get("api_error_status")
            if not status and result.get("terminal_reason") == "api_error" and self._unreachable:
                raise ProviderError(detail, "model_unavailable")
            raise ProviderError.from_status(status, detail.removeprefix(f"API Error: {status} "))
        return self._output

    def _init(self, message: Message) -> None:
        self.started = True
        self._host.emit(ModelChosen(message.get("model", "")))
        for server in message.get("mcp_servers", []):
            if server.get("status") not in ("connected", "pending"):
                self._host.emit(
                    Notice(f"The MCP server {server.get('name')} is not available ({server.get('status')}).")
                )

    def _retry(self, message: Message) -> None:
        status, error = message.get("error_status"), str(message.get("error", "")).replace("_", " ")
        failure = ProviderError.from_status(status, error if status else "The model cannot be reached")
        if failure.reason == "unauthorized":  # The CLI would go on trying the same key.
            raise failure
        self._unreachable = not status
        self._host.emit(Retrying(str(failure), message.get("attempt", 1)))

    def _stream(self, event: Message) -> None:
        match event:
            case {"type": "message_start", "message": {"id": id}}:
                self._message = id
                self._streamed.add(id)
            case {"delta": {"type": "text_delta", "text": text}}:
                self._host.emit(TextDelta(text, self._message))
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                self._host.emit(ThinkingDelta(text, self._message))

    def _block(self, block: Message, id: str, *, spoken: bool) -> None:
        match block:
            case {"type": "text", "text": text} if spoken and id not in self._streamed:
                self._host.emit(TextDelta(text, id))  # After a broken stream the CLI asks again without one.
            case {"type": "tool_use", "name": "StructuredOutput", "input": value}:
                self._hidden.add(block["id"])
                self._output = json.dumps(value, ensure_ascii=False)
            case {"type": "tool_use", "name": "TodoWrite", "input": {"todos": list(todos)}}:
                self._hidden.add(block["id"])
                self._host.emit(PlanUpdated(tuple(map(_task, todos))))
            case {"type": "tool_use", "name": name, "input": dict(arguments)}:
                self._host.emit(tool_call(block["id"], name, arguments, self._workspace))


def _task(todo: object) -> Task:
    match todo:
        case {"content": str(text), "status": "pending" | "in_progress" | "completed" as status}:
            return Task(text, status)
    return Task(str(todo))
