"""The connection to Copilot CLI, which holds a conversation over its JSON-RPC server protocol."""

import math
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream

from agentcell.driver import (
    Checkpoint,
    Host,
    Message,
    Peer,
    Prompt,
    ProviderError,
    RPCError,
    Setup,
    Wire,
    side_tasks,
)
from agentcell.errors import NotInstalledError, ResumeError
from agentcell_copilot._permissions import Permissions
from agentcell_copilot._session import capture
from agentcell_copilot._turn import Turn

_PROTOCOL = 3
_REFUSALS: dict[str, tuple[str, Message]] = {
    "sampling.requested": ("Sampling", {}),  # An MCP server wants the use of the model.
    "auto_mode_switch.requested": ("AutoModeSwitch", {"response": "no"}),  # After a rate limit.
    "session_limits_exhausted.requested": ("SessionLimitsExhausted", {"response": {"action": "cancel"}}),
}
"""Events at which the CLI waits for an answer, though no client has offered one, and how to say no."""
_SIGN_IN_FAILURE = re.compile(
    r"(?:Authentication|token validation) failed: (?P<detail>(?:.*?[( ](?P<status>[45]\d\d)[) ])?.*)"
)


class CopilotConnection:
    """The `Connection` to one Copilot CLI process. It keeps what lasts from turn to turn."""

    def __init__(self, wire: Wire, setup: Setup) -> None:
        self._peer = Peer(wire)
        self._setup = setup
        self._session: str = setup.resume.state["session"] if setup.resume else str(uuid.uuid4())
        self._options: Message = {}
        self._turn: Turn | None = None

    async def open(self, options: Message) -> None:
        """Check the protocol, and create or resume the session."""
        self._options = options
        async with self._peer.listening():
            await self._greet()
            try:
                await self._call("session.resume" if self._setup.resume else "session.create", **options)
            except RPCError as error:
                # Every failure here has the same code: only its words tell a bad token from a bad file.
                if failure := _SIGN_IN_FAILURE.search(str(error)):
                    if not failure["status"]:
                        raise ProviderError(failure["detail"], "model_unavailable") from error
                    raise ProviderError.from_status(int(failure["status"]), failure["detail"]) from error
                if self._setup.resume:
                    raise ResumeError("Copilot CLI could not read its conversation") from error
                raise ProviderError(str(error)) from error
            if self._setup.resume and "reasoningEffort" not in options:
                await self._clear_effort()

    async def turn(self, prompt: Prompt, host: Host) -> None:
        self._turn = turn = Turn(host, self._setup.workspace)
        permissions = Permissions(host, self._setup, turn.calls)
        inbox, events = anyio.create_memory_object_stream[Message](math.inf)

        def receive(method: str, params: Message) -> None:
            match method, params:
                case "session.event", {"sessionId": self._session, "event": dict(event)}:
                    inbox.send_nowait(event)

        with inbox, events:
            async with self._peer.listening(receive, permissions.serve):
                try:
                    await self._call("session.send", **_message(prompt))
                except RPCError as error:
                    raise ProviderError(str(error)) from error
                await self._follow(events, turn, permissions)
        if turn.failure and not turn.interrupted:
            raise turn.failure

    async def steer(self, text: str) -> None:
        assert self._turn is not None
        await self._turn.started.wait()
        if not (self._turn.over or self._turn.interrupted):
            self._turn.queued.append(text)
            try:
                await self._call("session.send", prompt=text, mode="immediate")
            except RPCError as error:
                raise ProviderError(f"Copilot CLI refused a message: {error}") from error

    async def interrupt(self) -> None:
        if self._turn:
            self._turn.interrupted = True
            with suppress(RPCError):  # The turn has ended by itself.
                await self._call("session.abort")

    async def reset(self) -> None:
        async with self._peer.listening():
            await self._call("sessions.close")
            self._session = str(uuid.uuid4())
            await self._call("session.create", **self._options)

    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint:
        return capture(self._session, read)

    async def _greet(self) -> None:
        with suppress(RPCError):  # Older versions lack the method.
            match await self._peer.request("connect", {}):
                case {"protocolVersion": version} if version == _PROTOCOL:
                    return
        raise NotInstalledError(
            f"This Copilot CLI does not speak version {_PROTOCOL} of the server protocol. "
            "Run `npm install -g @github/copilot@1.0.102`."
        )

    async def _clear_effort(self) -> None:
        """Go back to the model's default. A resumed session keeps the effort of its last turn."""
        try:
            match await self._call("session.model.getCurrent"):
                case {"modelId": str(model), "reasoningEffort": str()}:
                    await self._call("session.model.switchTo", modelId=model, reasoningEffort=None)
        except RPCError as error:
            raise ProviderError(f"Copilot CLI would not change its effort: {error}") from error

    async def _follow(
        self, events: ObjectReceiveStream[Message], turn: Turn, permissions: Permissions
    ) -> None:
        asking: dict[str, anyio.CancelScope] = {}

        async def answer(id: str, request: Message) -> None:
            with asking[id], suppress(RPCError):  # The CLI may have just withdrawn it.
                reply = {"requestId": id, "result": await permissions.decide(request)}
                await self._call("session.permissions.handlePendingPermissionRequest", **reply)

        async with side_tasks() as tasks:
            while not turn.over:
                with turn.retries.patience():
                    event = await events.receive()
                match event.get("type"), event.get("data"):
                    case "permission.requested", {"requestId": str(id), "permissionRequest": dict(request)}:
                        asking[id] = anyio.CancelScope()
                        tasks.start_soon(answer, id, request)
                    case "permission.requested", _:  # It would wait for the answer for ever.
                        raise ProviderError("Copilot CLI sent an unreadable request.", "provider_crash")
                    case "permission.completed", {"requestId": str(id)} if id in asking:
                        asking[id].cancel()
                    case str(kind), {"requestId": str(id)} if kind in _REFUSALS:
                        name, refusal = _REFUSALS[kind]
                        with suppress(RPCError):
                            await self._call(f"session.ui.handlePending{name}", requestId=id, **refusal)
                    case "session.todos_changed", _:
                        with suppress(RPCError):
                            turn.plan(await self._call("session.plan.readSqlTodos"))
                    case _:
                        turn.translate(event)

    async def _call(self, method: str, **params: Any) -> Any:
        return await self._peer.request(method, {"sessionId": self._session, **params})


def _message(prompt: Prompt) -> Message:
    images = [{"type": "blob", "mimeType": image.mime, "data": image.base64} for image in prompt.images]
    message: Message = {"prompt": prompt.text, "attachments": images}
    if prompt.output_schema:
        schema = {"name": "answer", "schema": dict(prompt.output_schema)}
        message["responseFormat"] = {"type": "json_schema", "jsonSchema": schema}
    return message
