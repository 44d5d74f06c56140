"""The connection to Claude Code, which runs and captures a conversation over its `stream-json` wire."""

import re
import uuid
from collections import Counter
from collections.abc import Callable

import anyio

from agentcell.driver import (
    Checkpoint,
    Host,
    Message,
    Prompt,
    ProviderError,
    Setup,
    Usage,
    UsageReported,
    Wire,
    side_tasks,
    whole_lines,
)
from agentcell.errors import ResumeError
from agentcell_claude._output import with_schema
from agentcell_claude._permissions import decide
from agentcell_claude._tools import tool_call
from agentcell_claude._turn import Turn

CODEC = "claude-session"
_VERSION = 1
_TRANSCRIPT = "session.jsonl"
_READ = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")


def restored_files(checkpoint: Checkpoint) -> tuple[str, dict[str, bytes]]:
    """Return a checkpoint's session id, and its transcript at a path where the CLI will find it.

    Any project folder will do.
    """
    checkpoint.require(_VERSION)
    session = str(checkpoint.state.get("session"))
    if not (re.fullmatch(r"[0-9a-f-]{36}", session) and _TRANSCRIPT in checkpoint.files):
        raise ResumeError("its checkpoint is damaged")
    return session, {f"claude/projects/restored/{session}.jsonl": checkpoint.files[_TRANSCRIPT]}


class ClaudeConnection:
    """The `Connection` to one Claude Code process. It keeps what lasts from turn to turn."""

    def __init__(self, wire: Wire, setup: Setup) -> None:
        self._wire = wire
        self._setup = setup
        self._session: str = setup.resume.state["session"] if setup.resume else ""
        self._unchecked_policy = setup.account.settings
        self._totals: Counter[str] = Counter()
        self._interrupted = False
        self._turn: Turn | None = None

    async def turn(self, prompt: Prompt, host: Host) -> str | None:
        self._interrupted = False
        policy, self._unchecked_policy = self._unchecked_policy, {}
        turn = self._turn = Turn(host, self._setup.workspace, self._setup.effort, policy, self._setup.servers)
        if self._setup.effort or policy:  # What the CLI does not take of either, it drops without a word.
            await self._request("get_settings")
        images = [
            {"type": "image", "source": {"type": "base64", "media_type": image.mime, "data": image.base64}}
            for image in prompt.images
        ]
        content = [*images, {"type": "text", "text": with_schema(prompt.text, prompt.output_schema)}]
        # Without client_composed, a leading / runs a command and @/a/path sends that file unasked.
        await self._say(content, client_composed=True, uuid=str(uuid.uuid4()))
        while True:  # A message that comes after the last step gets a result of its own.
            result = await self._follow(turn, host)
            if turn.started.is_set():
                self._session = result["session_id"]
                tokens, window = turn.context(result)
                host.emit(UsageReported(self._usage(result), context_tokens=tokens, context_window=window))
            elif self._setup.resume:
                raise ResumeError("Claude Code could not read its conversation")
            output = None if self._interrupted else turn.outcome(result)
            if not await self._takes_up_a_message(turn):
                self._turn = None
                return output

    async def steer(self, text: str) -> None:
        if turn := self._turn:
            await turn.started.wait()
        if turn and turn is self._turn and turn.has_receipts and not self._interrupted:
            turn.queued[id := str(uuid.uuid4())] = text
            await self._say([{"type": "text", "text": text}], client_composed=True, uuid=id)

    async def interrupt(self) -> None:
        self._interrupted = True
        await self._request("interrupt", cancel_queued=True)

    async def reset(self) -> None:
        await self._say("/clear")
        while (message := await self._wire.receive()).get("type") != "result":
            pass
        if message["session_id"] == self._session:
            raise ProviderError("Claude Code did not clear its conversation.")
        self._session, self._totals = message["session_id"], Counter()

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        transcript = max(read(f"claude/projects/*/{self._session}.jsonl").values(), key=len, default=b"")
        return Checkpoint(CODEC, _VERSION, {_TRANSCRIPT: whole_lines(transcript)}, {"session": self._session})

    async def _follow(self, turn: Turn, host: Host) -> Message:
        """Translate and answer the CLI's messages up to the next result, and return that."""
        asking: dict[str, anyio.CancelScope] = {}
        async with side_tasks() as tasks:
            while (message := await self._wire.receive()).get("type") != "result":
                match message:
                    case {"type": "control_request", "request_id": id, "request": request}:
                        asking[id] = anyio.CancelScope()
                        tasks.start_soon(self._answer, id, request, host, asking[id])
                    case {"type": "control_request"}:  # It would wait for the answer for ever.
                        raise ProviderError("Claude Code sent an unreadable request.", "provider_crash")
                    case {"type": "control_cancel_request", "request_id": id} if id in asking:
                        asking[id].cancel()
                    case _:
                        turn.translate(message)
        return message

    async def _takes_up_a_message(self, turn: Turn) -> bool:
        """Wait until the CLI has begun on one of the queued messages, or has dropped them all."""
        taken = turn.taken
        while turn.queued and turn.taken == taken:
            turn.translate(await self._wire.receive())
        return turn.taken > taken

    async def _request(self, subtype: str, **fields: object) -> None:
        request = {"subtype": subtype, **fields}
        await self._wire.send({"type": "control_request", "request_id": uuid.uuid4().hex, "request": request})

    async def _say(self, content: object, **options: object) -> None:
        message = {"role": "user", "content": content}
        await self._wire.send({"type": "user", "message": message, "parent_tool_use_id": None, **options})

    async def _answer(self, id: str, request: Message, host: Host, scope: anyio.CancelScope) -> None:
        with scope:
            response: Message = {"subtype": "error", "error": "Not supported."}
            if request.get("subtype") == "can_use_tool":
                tool = request["tool_use_id"], request["tool_name"], request["input"]
                call = tool_call(*tool, self._setup.workspace)
                response = {"subtype": "success", "response": await decide(call, host)}
            await self._wire.send({"type": "control_response", "response": {**response, "request_id": id}})

    def _usage(self, result: Message) -> Usage:
        """Return the turn's usage, which is what the totals have grown by.

        The result's own `usage` leaves out subagents and compaction.

        The totals are those of this process: the CLI saves them as it exits, which no checkpoint waits for.
        """
        models = result.get("modelUsage", {}).values()
        counted = (*_READ, "outputTokens", "costUSD")
        new = Counter({key: sum(model.get(key, 0) for model in models) for key in counted}) - self._totals
        self._totals += new
        credential = self._setup.credential
        # The cost is a list price, which only API keys pay. For a model that is not listed it is a guess.
        priced = credential and credential.name == "ANTHROPIC_API_KEY" and not self._setup.base_url
        guessed = any(model.get("costBasis") == "unknown" for model in models)
        cost = float(new["costUSD"]) if priced and not guessed else None
        return Usage(sum(new[key] for key in _READ), new["outputTokens"], new["cacheReadInputTokens"], cost)
