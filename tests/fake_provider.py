"""The driver of `fake_cli`. It starts in milliseconds, and fails on request as no real CLI will."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentcell.driver import MODEL, Ask, Checkpoint, Driver, Launch, ProviderSpec, Route, TextDelta

KEY = "made-up-key-for-the-fake-provider"


@dataclass(frozen=True, kw_only=True)
class Fake(Driver):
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
        return _Connection(wire)


class Frozen(Fake):
    """A provider whose conversations keep their first instructions."""

    spec = replace(Fake.spec, frozen_instructions=True)


class _Connection:
    def __init__(self, wire):
        self._wire = wire

    async def turn(self, prompt, host):
        await self._wire.send({"prompt": prompt.text})
        while True:
            match await self._wire.receive():
                case {"say": text}:
                    host.emit(TextDelta(text))
                case {"ask": ask}:
                    await self._wire.send(vars(await host.ask(Ask(**ask))))
                case {"done": True}:
                    return

    async def interrupt(self):
        raise AssertionError("No test of this provider ends a turn early.")

    def checkpoint(self, read):
        return Checkpoint(Fake.spec.codec, 1, read("history"), {})
