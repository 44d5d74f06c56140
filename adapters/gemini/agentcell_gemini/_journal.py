"""The file in which Gemini CLI keeps a conversation. It is the checkpoint, and says what the wire omits."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from agentcell.driver import Checkpoint, Message, Usage, open_below, whole_lines

CODEC = "gemini-session"
PROJECT = "workspace"
"""What the CLI is told to call the workspace, so that its files are in the same place for every one."""
SESSION = "a9e7ce11-0000-4000-8000-000000000000"
"""A home holds one conversation, so all can have one id, and a fork need not rewrite its file."""
JOURNAL = f".gemini/tmp/{PROJECT}/chats/session-0-{SESSION[:8]}.jsonl"

_VERSION = 1
_STORED_AS = "session.jsonl"


def first_content(checkpoint: Checkpoint | None) -> bytes:
    """The journal to start with: a checkpoint's, or that of a conversation in which nothing was said."""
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
    alone: bool = False
    """Whether it was the only call in the model's reply."""
    has_result: bool = False


class Journal:
    """Follows the file as it grows. The CLI appends a reply again each time it knows more about it."""

    def __init__(self, home: Path) -> None:
        self.model: str | None = None
        """The model that gave the latest reply."""
        self._open = partial(open_below, home, home / JOURNAL)
        self.length = 0
        """How much of the file has been read."""
        self._calls: dict[str, Call] = {}
        self._counted: set[str] = set()
        self._usage: Usage | None = None
        self.take_usage()  # Earlier turns have reported theirs.

    def call(self, id: str) -> Call:
        self._catch_up()
        return self._calls.get(id) or Call(id.partition("__")[0])  # An id starts with its tool's name.

    def cut(self, length: int) -> None:
        """Remove what was written since the journal had this length."""
        with suppress(OSError), self._open(writable=True) as file:
            file.truncate(length)
            self.length = length

    def take_usage(self) -> Usage | None:
        """What the replies since the last call consumed."""
        self._catch_up()
        usage, self._usage = self._usage, None
        return usage

    def _catch_up(self) -> None:
        for record in self._new_records():
            match record:
                case {"type": "gemini", "id": str(id)}:
                    self._take_calls(record)
                    self._take_tokens(id, record)

    def _take_calls(self, reply: object) -> None:
        match reply:
            case {"toolCalls": [*calls]}:
                for call in calls:
                    match call:
                        case {"id": str(id), "name": str(name), "args": dict(arguments)}:
                            self._calls[id] = Call(name, arguments, len(calls) == 1, "result" in call)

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

    def _new_records(self) -> Iterator[object]:
        lines = b""
        with suppress(OSError), self._open() as file:
            file.seek(self.length)
            lines = whole_lines(file.read())
        self.length += len(lines)
        for line in lines.splitlines():
            with suppress(ValueError, RecursionError):
                # Through UTF-8, as on the wire: JavaScript writes half characters, which nothing can store.
                yield json.loads(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
