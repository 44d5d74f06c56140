"""The journal, a file in which Gemini CLI keeps a conversation: how to read it, and to repair it.

That file is the checkpoint, and says what the wire omits.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from agentcell.driver import Checkpoint, Message, Usage, open_below, parse_message, whole_lines

CODEC = "gemini-session"
PROJECT = "workspace"
"""What the CLI is told to call the workspace, so that its files are in the same place for every one."""
SESSION = "a9e7ce11-0000-4000-8000-000000000000"
"""A home holds one conversation, so all can have one id, and a fork need not rewrite its file."""
JOURNAL = f".gemini/tmp/{PROJECT}/chats/session-0-{SESSION[:8]}.jsonl"

_VERSION = 1
_STORED_AS = "session.jsonl"


def first_content(checkpoint: Checkpoint | None) -> bytes:
    """Return the journal to start with: a checkpoint's, or that of an empty conversation."""
    if checkpoint is None:
        now = datetime.now(UTC).isoformat()
        header = {
            "sessionId": SESSION,
            "projectHash": "-",
            "startTime": now,
            "lastUpdated": now,
            "kind": "main",
        }
        return json.dumps(header).encode() + b"\n"
    checkpoint.require(_VERSION)
    return checkpoint.files.get(_STORED_AS, b"")


def captured(content: bytes) -> Checkpoint:
    return Checkpoint(CODEC, _VERSION, {_STORED_AS: whole_lines(content)}, {})


@dataclass(frozen=True)
class Call:
    """A tool call as the journal has it."""

    name: str
    arguments: Message = field(default_factory=dict)
    reply: str = ""
    """The id of the model's reply that made it."""
    alone: bool = False
    """Whether it was the only call in the model's reply."""
    has_result: bool = False


class Journal:
    """The journal file, followed as it grows.

    The CLI appends a reply again each time it knows more about it.
    """

    def __init__(self, home: Path) -> None:
        self.model: str | None = None
        """The model that gave the latest reply."""
        self.answered = False
        """Whether the latest message is the model's. The CLI does not record a reply that it cannot use."""
        self.summarised = False
        """Whether the CLI has summarised the conversation in this turn."""
        self.length = 0
        """How much of the file has been read."""
        self._open = partial(open_below, home, home / JOURNAL)
        self._calls: dict[str, Call] = {}
        self._counted: set[str] = set()
        self._strays: set[str] = set()
        self._usage: Usage | None = None

    def begin_turn(self) -> None:
        """Pass over what earlier turns, and the loading of the session, have written."""
        self.take_usage()
        self.model, self.answered, self.summarised = None, False, False
        self._strays.clear()

    def call(self, id: str) -> Call:
        self._catch_up()
        return self._calls.get(id) or Call(id.partition("__")[0])  # An id starts with its tool's name.

    def mend(self, length: int) -> None:
        """Remove what was written since the journal had this length, and the strays.

        After a summary, the CLI adds each result to a reply that the summary replaced, which brings that
        stray reply back. Left there, it would show the model those calls twice on resuming.
        """
        with suppress(OSError), self._open(writable=True) as file:
            self.length = file.seek(file.truncate(length))
            if self._strays:
                file.write(json.dumps({"$patch": {"removeIds": sorted(self._strays)}}).encode() + b"\n")

    def erase(self) -> None:
        """Leave a conversation in which nothing was said. It takes a new `Journal` to follow that."""
        with self._open(writable=True) as file:
            file.truncate(file.write(first_content(None)))

    def take_usage(self) -> Usage | None:
        """Return what the replies since the last call consumed."""
        self._catch_up()
        usage, self._usage = self._usage, None
        return usage

    def _catch_up(self) -> None:
        for record in self._new_records():
            match record:
                case {"type": "gemini", "id": str(id)}:
                    self.answered = True
                    self._take_calls(id, record)
                    self._take_tokens(id, record)
                case {"type": "user"}:
                    self.answered = False
                case {"$set": {"sessionId": _}}:  # The CLI has begun a new chat in the same file.
                    self.summarised = True

    def _take_calls(self, reply_id: str, reply: object) -> None:
        match reply:
            case {"toolCalls": [*calls]}:
                for call in calls:
                    match call:
                        case {"id": str(id), "name": str(name), "args": dict(arguments)}:
                            first = self._calls.get(id) or Call(name, reply=reply_id, alone=len(calls) == 1)
                            self._calls[id] = replace(first, arguments=arguments, has_result="result" in call)
                            if self.summarised and first.reply != reply_id:
                                self._strays.add(reply_id)

    def _take_tokens(self, id: str, reply: object) -> None:
        match reply:
            case {"tokens": dict(tokens), "model": str(model)} if id not in self._counted:
                read, written, thought, cached = (
                    n if isinstance(n := tokens.get(kind), int) else 0
                    for kind in ("input", "output", "thoughts", "cached")
                )
                self._usage = (self._usage or Usage()) + Usage(read, written + thought, cached)
                self._counted.add(id)
                self.model = model

    def _new_records(self) -> list[Message | None]:
        lines = b""
        with suppress(OSError), self._open() as file:
            file.seek(self.length)
            lines = whole_lines(file.read())
        self.length += len(lines)
        return [parse_message(line.decode(errors="replace")) for line in lines.splitlines()]
