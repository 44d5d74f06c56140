"""The ACP session, adapted to Gemini CLI.

The CLI says less than the protocol allows, and mixes its own words into the model's.
"""

import re
from collections.abc import Awaitable, Callable

import anyio

from agentcell.driver import (
    Checkpoint,
    Host,
    Message,
    ModelChosen,
    Notice,
    Prompt,
    ProviderError,
    Retrying,
    RPCError,
    Setup,
    UsageReported,
    Wire,
)
from agentcell_acp import Session, Turn
from agentcell_gemini._effort import has_levels
from agentcell_gemini._failures import explain
from agentcell_gemini._journal import JOURNAL, Journal, captured

_RECORDING_SECONDS = 2
_RETRIES = 1
"""The CLI waits 5 s before the first, and twice as long before each one after that."""
_RETRY = re.compile(r"\[Retry (\d+)/\d+\] (.+)\. Retrying in \d+s\.\.\.", re.DOTALL)


class GeminiSession(Session):
    """The `Connection` to one Gemini CLI process. It keeps what lasts from turn to turn."""

    def __init__(self, wire: Wire, setup: Setup) -> None:
        super().__init__(wire, setup)
        self._journal = Journal(setup.home)
        self._current: _GeminiTurn | None = None
        self._interrupted_at: int | None = None

    def new_turn(self, host: Host) -> Turn:
        self._current = _GeminiTurn(host, self.setup, self.cancel, self._journal)
        return self._current

    async def turn(self, prompt: Prompt, host: Host) -> None:
        self._journal.begin_turn()
        self._interrupted_at = None
        await super().turn(prompt, host)
        if self.setup.effort and (model := self._journal.model) and not has_levels(model):
            host.emit(Notice(f"Gemini CLI has no thinking levels for {model}, so the effort had no effect."))
        if self._journal.summarised:
            host.emit(Notice("The conversation was long, so Gemini CLI summarised its earlier part."))
        if self._interrupted_at or self._journal.summarised:
            # The CLI erases a cancelled prompt with all its steps. But they happened, so undo that.
            self._journal.mend(self._interrupted_at or self._journal.length)
            await self.reload()

    async def interrupt(self) -> None:
        assert self._current is not None
        self._current.interrupted = True
        with anyio.move_on_after(_RECORDING_SECONDS):  # The CLI reports a result just before it records it.
            while not self._journal.call(self._current.last_finished).has_result:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        self._interrupted_at = self._journal.length
        await super().interrupt()

    async def reset(self) -> None:
        self._journal.erase()
        self._journal = Journal(self.setup.home)
        await self.reload()

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        return captured(read(JOURNAL).get(JOURNAL, b""))


class _GeminiTurn(Turn):
    def __init__(
        self, host: Host, setup: Setup, cancel: Callable[[], Awaitable[None]], journal: Journal
    ) -> None:
        super().__init__(host, setup, cancel)
        self.last_finished = ""
        self._journal = journal
        self._reply = 0
        self._last_spoken: int | None = None

    def translate(self, update: Message) -> None:
        match update:
            case {"sessionUpdate": "agent_thought_chunk", "_meta": {"retry": True}}:
                self._reply += 1  # What was said so far is not the start of what follows.
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}}:
                self._think(text)
            case {"sessionUpdate": "agent_message_chunk"}:
                self._last_spoken = self._reply
                super().translate({**update, "messageId": str(self._reply)})
            case {"sessionUpdate": "usage_update"}:  # It ends each reply of the model.
                self._reply += 1
                super().translate(update)
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(id)}:
                self._step(id, update)
            case _:
                super().translate(update)

    def can_cut_in(self, call_id: str) -> bool:
        return self._journal.call(call_id).alone  # A cancellation drops the results of the others.

    def conclude(self, response: Message) -> str:
        journal, stop = self._journal, response.get("stopReason")
        if usage := journal.take_usage():  # The response to a cancelled prompt has none.
            self.host.emit(UsageReported(usage))
        if journal.model:
            self.host.emit(ModelChosen(journal.model))
        if stop == "max_tokens":  # Not a reply that was cut off: the CLI has not asked the model at all.
            raise ProviderError("The model's context is full. Send less, or start a new thread.")
        if stop == "end_turn" and not journal.answered:
            if self._last_spoken == self._reply:
                raise ProviderError("The model's reply broke off", "model_unavailable")
            raise ProviderError("The model gave no answer", cause="no_answer")
        return super().conclude({"stopReason": stop})

    def failure(self, error: RPCError) -> ProviderError:
        return explain(str(error), error.code) if 400 <= error.code < 600 else super().failure(error)

    def _think(self, text: str) -> None:
        if retry := _RETRY.fullmatch(text):
            attempt, failure = int(retry[1]), explain(retry[2])
            # With the model `auto`, the CLI ignores its own limit.
            if attempt > _RETRIES or failure.reason == "unauthorized":
                raise failure
            self.host.emit(Retrying(str(failure), attempt))
        else:
            thought = text.removeprefix("****\n").rstrip()  # The heading of a thought that has none.
            super().translate({"sessionUpdate": "agent_thought_chunk", "content": {"text": f"{thought}\n\n"}})

    def _step(self, id: str, update: Message) -> None:
        """Translate an update of a tool call, with its name and arguments from the journal.

        The wire has only a title for a call, cut short.
        """
        call, status = self._journal.call(id), update.get("status")
        if status in ("completed", "failed"):
            self.last_finished = id
        match call.name, call.arguments, status:
            case "write_todos", {"todos": [*todos]}, "completed":
                entries = [
                    {"content": todo.get("description"), "status": todo.get("status")}
                    for todo in todos
                    if isinstance(todo, dict) and todo.get("status") != "cancelled"
                ]
                super().translate({"sessionUpdate": "plan", "entries": entries})
            case "write_todos", _, "in_progress":
                pass
            case name, arguments, _:
                kind = "fetch" if name == "google_web_search" else update.get("kind")
                super().translate({**update, "name": name, "rawInput": arguments, "kind": kind})
