"""The connection to `codex app-server`, which opens, runs and captures a conversation."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

from agentcell.driver import (
    Checkpoint,
    Credential,
    Host,
    Message,
    ModelChosen,
    Notice,
    Peer,
    Prompt,
    ProviderError,
    RPCError,
    Setup,
    Wire,
    whole_lines,
)
from agentcell.driver.events import ServerFailure
from agentcell.errors import ResumeError
from agentcell_codex import _chatgpt
from agentcell_codex._failures import SummariesRefusedError
from agentcell_codex._output import ask_for
from agentcell_codex._requests import Requests
from agentcell_codex._settings import APPROVALS, thread_settings
from agentcell_codex._turn import Turn

CODEC = "codex-rollout"
_VERSION = 1
_SESSIONS = "codex/sessions/"
_NO_SUMMARIES = "OpenAI gives this organisation or model no reasoning summaries, so no thinking is shown."


def restored_files(checkpoint: Checkpoint) -> dict[str, bytes]:
    """Return a checkpoint's files, where the CLI will find them. It rebuilds its databases from these."""
    checkpoint.require(_VERSION, "thread")
    return {_SESSIONS + name: content for name, content in checkpoint.files.items()}


class CodexConnection:
    """The `Connection` to one Codex process. It keeps what lasts from turn to turn."""

    def __init__(self, wire: Wire, setup: Setup) -> None:
        state = setup.resume.state if setup.resume else {}
        self._peer = Peer(wire)
        self._setup = setup
        self._thread: str = state.get("thread", "")
        self._tokens: int = state.get("tokens", 0)
        self._model = ""
        self._hidden_skills: list[str] | None = None  # None until this process has the thread.
        self._warned: set[str] = set()
        self._summaries: Message = {}
        self._turn: Turn | None = None

    async def greet(self) -> None:
        """Sign in. Over the wire the credential reaches neither a file nor a command's environment."""
        assert self._setup.credential is not None
        login = _login(self._setup.credential)
        client = {"name": "agentcell", "version": version("agentcell")}
        async with self._peer.listening():
            await self._call("initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}})
            await self._peer.notify("initialized", {})
            await self._call("account/login/start", login)

    async def turn(self, prompt: Prompt, host: Host) -> str | None:
        message = _turn_input(prompt)
        try:
            await self._run(message, host)
        except SummariesRefusedError:
            self._summaries = {"summary": "none"}
            host.emit(Notice(_NO_SUMMARIES))
            await self._run(message | {"input": []}, host)  # The conversation has kept the prompt.
        return None

    async def _run(self, message: Message, host: Host) -> None:
        turn = self._turn = Turn(host, self._setup.workspace, self._tokens, self._warned)
        requests = Requests(host, turn, self._tell)
        async with self._peer.listening(partial(self._notified, turn), requests.answer):
            await self._open()
            host.emit(ModelChosen(self._model))
            for name in (name for name, server in self._setup.servers.items() if server.sse):
                host.emit(ServerFailure.of(name, "Codex has no MCP over SSE: give its streamable HTTP URL"))
            await self._call("turn/start", {"threadId": self._thread, **message, **self._summaries})
            await turn.ended.wait()
            if turn.running:  # Codex would leave its commands running, with nobody to see or stop them.
                await self._call("thread/backgroundTerminals/clean", {"threadId": self._thread})
        turn.abandon_calls()
        self._tokens = turn.tokens
        if turn.failure:
            raise turn.failure

    async def steer(self, text: str) -> None:
        assert self._turn is not None
        await self._turn.started.wait()
        self._turn.queued[id := uuid.uuid4().hex] = text
        await self._tell(text, clientUserMessageId=id)

    async def interrupt(self) -> None:
        if self._turn:
            await self._turn.results_saved()
            with suppress(RPCError):  # It has just ended by itself.
                await self._peer.request(
                    "turn/interrupt", {"threadId": self._thread, "turnId": self._turn.id}
                )

    async def reset(self) -> None:
        async with self._peer.listening():
            await self._call("thread/unsubscribe", {"threadId": self._thread})
        self._thread, self._tokens, self._hidden_skills = "", 0, None

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        files = {
            name.removeprefix(_SESSIONS): whole_lines(content)
            for name, content in read(f"{_SESSIONS}**/rollout-*{self._thread}*.jsonl").items()
        }
        return Checkpoint(CODEC, _VERSION, files, {"thread": self._thread, "tokens": self._tokens})

    async def _open(self) -> None:
        """Have the thread loaded, without the workspace's skills.

        Codex takes those even from a workspace that it distrusts. They can be switched off only one by one
        and only while a thread loads, so it is loaded again when they have changed.
        """
        hidden = await self._foreign_skills()
        if hidden == self._hidden_skills:
            return
        if self._hidden_skills is not None:
            await self._call("thread/unsubscribe", {"threadId": self._thread})
        settings = thread_settings(self._setup, hidden)
        opened = await (self._resume(settings) if self._thread else self._call("thread/start", settings))
        # Codex replaces what an administrator's requirements forbid, and would then run commands unasked.
        for setting, needed in APPROVALS.items():
            if opened.get(setting) != needed:
                raise ProviderError(
                    f"Codex would not ask you before it acts: its {setting} is {opened.get(setting)!r}. "
                    f"Ask your administrator to allow {needed!r} in Codex's requirements."
                )
        self._thread, self._model, self._hidden_skills = opened["thread"]["id"], opened["model"], hidden

    async def _resume(self, settings: Message) -> Message:
        try:
            return await self._call(
                "thread/resume", {**settings, "threadId": self._thread, "excludeTurns": True}
            )
        except ProviderError as error:
            if self._hidden_skills is None:
                raise ResumeError("Codex could not read its conversation") from error
            raise

    async def _foreign_skills(self) -> list[str]:
        listed = await self._call("skills/list", {"cwds": [str(self._setup.workspace)], "forceReload": True})
        paths = (skill["path"] for folder in listed["data"] for skill in folder["skills"])
        return sorted(path for path in paths if not Path(path).is_relative_to(self._setup.home))

    async def _tell(self, text: str, **fields: str) -> None:
        """Add a message to the running turn."""
        assert self._turn is not None
        message = {"threadId": self._thread, "expectedTurnId": self._turn.id, "input": [_text(text)]}
        with suppress(RPCError):  # The turn is over, so there is nobody to tell.
            await self._peer.request("turn/steer", message | fields)

    def _notified(self, turn: Turn, method: str, params: Message) -> None:
        match method, params:
            case "serverRequest/resolved", {"requestId": int() | str() as id}:
                self._peer.withdraw(id)
            case _:
                turn.translate(method, params)

    async def _call(self, method: str, params: Message) -> Message:
        try:
            result: Message = await self._peer.request(method, params)
        except RPCError as error:
            raise ProviderError(f"Codex refused {method}: {error}") from error
        return result


def _login(credential: Credential) -> Message:
    if credential.name != _chatgpt.KEY:
        return {"type": "apiKey", "apiKey": credential.value}
    account = _chatgpt.account_id(credential.value)
    return {"type": "chatgptAuthTokens", "accessToken": credential.value, "chatgptAccountId": account}


def _turn_input(prompt: Prompt) -> Message:
    images = [{"type": "image", "url": f"data:{image.mime};base64,{image.base64}"} for image in prompt.images]
    text, schema = ask_for(prompt.text, prompt.output_schema)
    return {"input": [*images, _text(text)], "outputSchema": schema}


def _text(text: str) -> Message:
    return {"type": "text", "text": text}
