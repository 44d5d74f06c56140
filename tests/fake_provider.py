"""Providers that start in milliseconds. `Fake` obeys its prompt, and `FakeChat` a scripted model."""

import json
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentcell.driver import (
    HOST_SERVER,
    MODEL,
    Ask,
    Checkpoint,
    Driver,
    Launch,
    Part,
    ProviderError,
    ProviderSpec,
    Route,
    TextDelta,
    ThinkingDelta,
    ToolCall,
    ToolResult,
    Usage,
    UsageReported,
    side_tasks,
)

KEY = "made-up-key-for-the-fake-provider"


@dataclass(frozen=True, kw_only=True)
class Fake(Driver):
    """The driver of `fake_cli`, which fails on request as no real CLI will."""

    spec = ProviderSpec(
        name="fake",
        title="Fake",
        command=sys.executable,
        install="pip install fake",
        credentials=("FAKE_KEY",),
        codec="fake-history",
    )

    credentials: dict = field(default_factory=lambda: {"FAKE_KEY": KEY}, repr=False)

    def routes(self, credential, base_url):
        return {MODEL: Route(base_url, ("POST /chat(/.+)?",)) if base_url else Route("http://127.0.0.1", ())}

    def launch(self, setup):
        return Launch(
            args=["-I", "-S", str(Path(__file__).with_name("fake_cli.py"))],
            env={"FAKE_KEY": setup.credential.value, "FAKE_URL": setup.model_url or ""},
            files=setup.resume.files if setup.resume else {},
        )

    async def connect(self, wire, setup):
        return _Connection(wire, self.spec.codec)


class Frozen(Fake):
    """A provider whose conversations keep their first instructions."""

    spec = replace(Fake.spec, frozen_instructions=True)


class FakeChat(Fake):
    """The driver of `fake_chat_cli`. It needs a scripted model: see the `fake_model` fixture."""

    spec = replace(
        Fake.spec,
        name="fakechat",
        title="FakeChat",
        codec="fake-messages",
        skills="skills",
        native_output="process",
        efforts=("low", "high"),
    )

    def launch(self, setup):
        launch = super().launch(setup)
        servers = {
            name: {"url": each.url, "headers": dict(each.headers)}
            for name, each in setup.servers.items()
            if name == HOST_SERVER
        }
        settings = {
            "model": setup.model,
            "effort": setup.effort,
            "instructions": setup.instructions,
            "structured": bool(setup.output_schema),
        }
        files = {"settings.json": settings, "mcp.json": {"mcpServers": servers}}
        return replace(
            launch,
            args=["-I", "-S", str(Path(__file__).with_name("fake_chat_cli.py"))],
            files={**launch.files, **{name: json.dumps(value).encode() for name, value in files.items()}},
        )

    async def connect(self, wire, setup):
        return _ReusableConnection(wire, self.spec.codec)


class _Connection:
    def __init__(self, wire, codec):
        self._wire = wire
        self._codec = codec

    async def turn(self, prompt, host):
        await self._wire.send({"prompt": prompt.text})
        async with side_tasks() as tasks:  # So that a crash is noticed while a request is open.
            while True:
                match await self._wire.receive():
                    case {"ask": ask}:
                        tasks.start_soon(self._relay, Ask(**ask), host)
                    case {"failed": status, "detail": detail}:
                        raise ProviderError.from_status(status, detail)
                    case {"done": True, **rest}:
                        return rest.get("value")
                    case message if event := _event(message):
                        host.emit(event)

    async def _relay(self, ask, host):
        await self._wire.send(vars(await host.ask(ask)))

    async def interrupt(self):
        await self._wire.send({"interrupt": True})

    def checkpoint(self, read):
        return Checkpoint(self._codec, 1, read("history"), {})


class _ReusableConnection(_Connection):
    async def reset(self):
        await self._wire.send({"reset": True})


def _event(message):
    match message:
        case {"say": text}:
            return TextDelta(text, message.get("message", ""))
        case {"think": text}:
            return ThinkingDelta(text, message["message"])
        case {"call": call}:
            return ToolCall(**call)
        case {"result": id, "output": output, "is_error": is_error}:
            return ToolResult(id, (Part(output),), is_error)
        case {"usage": tokens}:
            return UsageReported(Usage(*tokens))
    return None
