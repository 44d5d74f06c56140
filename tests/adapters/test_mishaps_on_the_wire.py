"""A turn of each real CLI is recorded, and played to its adapter again with one field missing or mistyped."""

import json
from collections import deque
from contextlib import suppress
from functools import reduce
from operator import getitem

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pydantic_core import to_json

from agentcell.driver import Answer, ApprovalResolved, Prompt, Wire
from agentcell.driver.events import Recorded
from agentcell.testing import Call, Think
from support import cases

MISSING = object()
ENVELOPE = {"id", "method", "type", "params", "params.sessionId", "params.event", "params.event.type"}
"""Without these a message is nobody's, and is passed over. Only a time-out or a person ends that wait."""
SESSION = "THE-SESSION"
"""Stands on a tape for the id that an adapter makes up anew each time."""
STORED = TypeAdapter(list[Recorded])


def session_of(sent):
    ids = (message.get("params", {}).get("sessionId") for message in sent)
    return next(filter(None, ids), SESSION)


class Stuck(BaseException):
    """The provider waits for its adapter, and the adapter for its provider."""


class Player:
    """The wire and the host of one turn. A message comes once the adapter has sent all that preceded it."""

    def __init__(self, tape):
        self.tape, self.sent, self.events = deque(tape), [], []
        self.foreseen = tape[-1][0]

    async def send(self, message):
        self.sent.append(message)

    async def receive(self):
        for _ in range(100):  # Nothing waits for time or input here, so by then every task is at rest.
            await anyio.lowlevel.checkpoint()
            if self.tape and self.tape[0][0] <= len(self.sent):
                return json.loads(self.tape.popleft()[1].replace(SESSION, session_of(self.sent)))
            if not self.tape and len(self.sent) > self.foreseen:  # Such as a request to tidy up.
                self.foreseen += 1
                return {"id": self.sent[self.foreseen - 1].get("id"), "result": {}}
        raise Stuck

    def emit(self, event):
        self.events.append(event)

    async def ask(self, ask):
        self.emit(ApprovalResolved("id", ask, Answer(True)))
        return Answer(True)


@pytest.fixture
def recording(provider, shell, make, model, monkeypatch):
    """A driver, its setup, and each message that it got, with the number that it had sent by then."""
    driver, setups, sent, tape = model.driver(provider), [], [], []
    connect, send, receive = type(driver).connect, Wire.send, Wire.receive

    async def noting_receive(wire):
        message = await receive(wire)
        tape.append((len(sent), json.dumps(message)))
        return message

    def look() -> str:
        return "Seen."

    with monkeypatch.context() as patch:
        patch.setattr(type(driver), "connect", lambda *args: setups.append(args[-1]) or connect(*args))
        patch.setattr(Wire, "send", lambda *args: sent.append(args[-1]) or send(*args))
        patch.setattr(Wire, "receive", noting_receive)
        model.script([Think("Hm."), "Now.", shell("touch x; echo y")], Call("look"), "Done.")
        make(driver, tools=[look], approve="all").thread("main").run("Go")
    session = session_of(sent)
    return driver, setups[0], [(after, text.replace(session, SESSION)) for after, text in tape]


def paths(value, above=()):
    for key in value if isinstance(value, dict) else range(min(len(value), 2)):
        yield (*above, key)
        if isinstance(value[key], dict | list):
            yield from paths(value[key], (*above, key))


def spoiled(text, path, value):
    message = json.loads(text)
    holder = reduce(getitem, path[:-1], message)
    if value is MISSING:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return json.dumps(message)


def test_no_spoiled_message_stalls_a_turn_or_gets_into_the_store(recording, monkeypatch):
    driver, setup, tape = recording
    # Gemini CLI's file is not on the tape. Its adapter has to find the recorded answer there, as a new one.
    monkeypatch.setattr("agentcell_gemini._journal.Journal.begin_turn", lambda _: None)
    places = [
        (index, path)
        for index, (_, text) in enumerate(tape)
        for path in paths(json.loads(text))
        if ".".join(map(str, path)) not in ENVELOPE
    ]

    async def play(player):
        connection = await driver.connect(player, setup)
        await connection.turn(Prompt("Go"), player)
        return connection

    def check(place, value):
        index, path = place
        after, text = tape[index]
        player = Player([*tape[:index], (after, spoiled(text, path, value)), *tape[index + 1 :]])
        connection = None
        with suppress(Exception):  # The core turns any of these into a RunError.
            connection = anyio.run(play, player)
        if connection:
            connection.checkpoint(lambda _: {})
        STORED.validate_json(to_json([event for event in player.events if isinstance(event, Recorded)]))

    anyio.run(play, Player(tape))
    for place in places:  # Too few for chance to find, and a turn waits on each.
        if place[1][-1] in ("request_id", "request", "data", "requestId", "permissionRequest"):
            check(place, MISSING)
    values = st.sampled_from([MISSING, None, 7, 0.5, "x", [None], {}])
    settings(max_examples=cases(200))(given(st.sampled_from(places), values)(check))()
