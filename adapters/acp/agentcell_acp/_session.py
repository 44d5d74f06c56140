"""A conversation with an agent: the handshake, and the prompts of each turn."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from agentcell.driver import (
    Checkpoint,
    Host,
    MCPServer,
    Message,
    ModelChosen,
    Notice,
    Part,
    Peer,
    Prompt,
    ProviderError,
    RPCError,
    Setup,
    Wire,
)
from agentcell.errors import ResumeError
from agentcell_acp._turn import Turn, failure

_PROTOCOL_VERSION = 1
_CAPABILITIES: Message = {"session": {"notices": {}, "compaction": {}}}
"""Without these, an agent keeps such news to itself, or mixes it into the answer."""
_COMMAND = re.compile(r"[\s\ufeff]*[/$?!<]")
"""Agents run a prompt that starts like this as a command, or take it for one of their own records."""


class Session(ABC):
    """A `Connection` over the Agent Client Protocol.

    A subclass says how its conversation is captured.
    """

    def __init__(self, wire: Wire, setup: Setup) -> None:
        self.id = ""
        self.setup = setup
        self.preamble = ""
        """Text to put before the next prompt."""
        self._peer = Peer(wire)
        self._capabilities: Message = {}
        self._place: Message = {}
        self._opened: Message = {}
        self._notices: list[Notice] = []
        self._model: str | None = None
        self._turn: Turn | None = None

    @abstractmethod
    def checkpoint(self, read: Callable[[str], dict[str, bytes]]) -> Checkpoint: ...

    def new_turn(self, host: Host) -> Turn:
        """Return the translator of the next turn."""
        return Turn(host, self.setup, self.cancel)

    async def open(self, servers: Mapping[str, MCPServer], *, load: str = "", auth_method: str = "") -> None:
        """Greet the agent, and start a session or `load` the one with that id.

        Raises:
            ProviderError: The agent speaks another version of the protocol, or would not start.
            ResumeError: It would not load the session of `setup.resume`.
        """
        async with self._peer.listening():  # With no handler, since a loaded session replays its past.
            try:
                await self._greet(auth_method)
                self._opened = await self._start(servers, load)
            except RPCError as error:
                raise failure(error) from None
        self.id = load or str(self._opened.get("sessionId"))

    async def reload(self) -> None:
        """Have the agent read the open session again from its files."""
        async with self._peer.listening():
            try:
                await self._load(self.id)
            except RPCError as error:
                raise failure(error) from None

    async def choose_model(self, model: str | None) -> None:
        """Have the open session use this model. With `None`, only learn which one it uses."""
        option = _model_option(self._opened)
        self._model = model or option.get("currentValue")
        if option:
            method, params = "session/set_config_option", {"configId": option["id"], "value": model}
        else:  # The protocol has dropped this method, but some agents have no other.
            method, params = "session/set_model", {"modelId": model}
        if model:
            async with self._peer.listening():
                try:
                    await self._call(method, sessionId=self.id, **params)
                except RPCError as error:
                    raise ProviderError(
                        f"The agent would not use the model {model!r}. {failure(error)}"
                    ) from None

    async def turn(self, prompt: Prompt, host: Host) -> None:
        self._turn = turn = self.new_turn(host)

        def on_notification(method: str, params: Message) -> None:
            match method, params:
                case "session/update", {"sessionId": self.id, "update": dict(update)}:
                    turn.translate(update)
                    if option := _model_option(update):  # An agent may fall back on another model.
                        self._model = option["currentValue"]
                        host.emit(ModelChosen(option["currentValue"]))

        blocks = self._blocks(prompt)
        if self._model:
            host.emit(ModelChosen(self._model))
        while self._notices:
            host.emit(self._notices.pop(0))
        async with self._peer.listening(on_notification, turn.serve):
            while blocks:
                try:
                    response = await self._call("session/prompt", sessionId=self.id, prompt=blocks)
                except RPCError as error:
                    if turn.interrupted:  # Some agents report their own cancellation as an error.
                        break
                    raise turn.failure(error) from None
                follow_up = turn.conclude(response)
                blocks = [_text(follow_up)] if follow_up else []
        # An interrupt has left these untold.
        self.preamble += "".join(f"{denial}\n" for denial in turn._take_denials())

    async def interrupt(self) -> None:
        assert self._turn is not None
        self._turn.interrupted = True
        await self.cancel()
        self._turn.withdraw()  # An agent waits for the answer to each request, even when cancelled.

    async def cancel(self) -> None:
        """Tell the agent to end its current prompt."""
        await self._peer.notify("session/cancel", {"sessionId": self.id})

    async def _call(self, method: str, **params: Any) -> Message:
        result = await self._peer.request(method, params)
        return result if isinstance(result, dict) else {}

    async def _greet(self, auth_method: str) -> None:
        greeting = await self._call(
            "initialize", protocolVersion=_PROTOCOL_VERSION, clientCapabilities=_CAPABILITIES
        )
        if (version := greeting.get("protocolVersion")) != _PROTOCOL_VERSION:
            raise ProviderError(
                f"The agent speaks version {version} of the Agent Client Protocol, and agentcell version "
                f"{_PROTOCOL_VERSION}. Update the older of the two."
            )
        if isinstance(capabilities := greeting.get("agentCapabilities"), dict):
            self._capabilities = capabilities
        if auth_method:
            await self._call("authenticate", methodId=auth_method)

    async def _start(self, servers: Mapping[str, MCPServer], load: str) -> Message:
        entries = []
        for name, server in servers.items():
            if server.command or self._can("mcpCapabilities", _transport(server)):
                entries.append(_server(name, server))
            else:
                lack = f"This agent has no MCP over {_transport(server).upper()}"
                self._notices.append(Notice(f"{lack}, so it lacks the {name} tools."))
        self._place = {"cwd": str(self.setup.workspace), "mcpServers": entries}
        if not load:
            return await self._call("session/new", **self._place)
        try:
            return await self._load(load)
        except RPCError as error:
            if self.setup.resume and failure(error).reason != "unauthorized":
                raise ResumeError("the agent could not load its conversation") from error
            raise

    async def _load(self, id: str) -> Message:
        if self._capabilities.get("loadSession"):
            return await self._call("session/load", sessionId=id, **self._place)
        if self._can("sessionCapabilities", "resume"):
            return await self._call("session/resume", sessionId=id, **self._place)
        raise ResumeError("the agent cannot load a conversation")

    def _can(self, group: str, capability: str) -> bool:
        """Tell whether the agent offers a capability.

        It does so with `true`, or with an object that may be empty.
        """
        offered = self._capabilities.get(group)
        return isinstance(offered, dict) and offered.get(capability) not in (None, False)

    def _blocks(self, prompt: Prompt) -> list[Message]:
        lead, self.preamble = self.preamble, ""
        if lead or _COMMAND.match(prompt.text):
            lead += "The user says:\n"
        blocks = [_text(text) for text in (lead, prompt.text) if text]
        if prompt.images and not self._can("promptCapabilities", "image"):
            raise ProviderError("This agent takes no images. Leave them out, or use another provider.")
        return [*blocks, *map(_image, prompt.images)]


def _model_option(message: Message) -> Message:
    """Return the one of a message's `configOptions` that chooses the model, if any."""
    options = message.get("configOptions")
    for option in options if isinstance(options, list) else ():
        match option:
            case {"category": "model", "id": _, "currentValue": str()}:
                return dict(option)
    return {}


def _text(text: str) -> Message:
    return {"type": "text", "text": text}


def _image(image: Part) -> Message:
    return {"type": "image", "mimeType": image.mime, "data": image.base64}


def _transport(server: MCPServer) -> str:
    return "sse" if server.sse else "http"


def _server(name: str, server: MCPServer) -> Message:
    def pairs(values: Mapping[str, str]) -> list[Message]:
        return [{"name": key, "value": value} for key, value in values.items()]

    if server.command:
        return {"name": name, "command": server.command, "args": server.args, "env": pairs(server.env)}
    return {"type": _transport(server), "name": name, "url": server.url, "headers": pairs(server.headers)}
