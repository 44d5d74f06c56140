"""The wire, which carries JSON messages over a process's standard streams."""

import json
import re
from collections.abc import Callable
from typing import Any, Literal

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream

from agentcell.errors import AgentcellError

Framing = Literal["lines", "content-length"]
Message = dict[str, Any]

_MAX_MESSAGE = 128 * 2**20
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f]\w\w))", re.IGNORECASE)
_LENGTH = re.compile(rb"content-length: *(\d{1,12})", re.IGNORECASE)


class WireError(AgentcellError):
    """The error of a provider that hung up, or sent more than can be read.

    The core reports it as a crash.
    """


class Wire:
    """A channel for JSON objects, both ways. Whatever else the provider prints is passed over."""

    def __init__(
        self,
        source: ByteReceiveStream,
        sink: ByteSendStream,
        framing: Framing = "lines",
        observe: Callable[[str], str] = str,
    ) -> None:
        """Wrap a process's streams.

        `observe` sees the text of each frame, and returns what to parse in its place.
        """
        self._source = BufferedByteReceiveStream(source)
        self._sink = sink
        self._framing = framing
        self._observe = observe
        self._sending = anyio.Lock()
        self._length: int | None = None  # Kept here so that a cancelled read loses nothing.

    async def send(self, message: Message) -> None:
        body = _well_formed(json.dumps(message)).encode()
        frame = (
            body + b"\n" if self._framing == "lines" else b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        try:
            async with self._sending:
                await self._sink.send(frame)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError) as error:
            raise WireError("it stopped reading") from error

    async def receive(self) -> Message:
        while True:
            text = self._observe((await self._frame()).decode(errors="replace"))
            if (message := parse_message(text)) is not None:
                return message

    async def _frame(self) -> bytes:
        try:
            return await (self._line() if self._framing == "lines" else self._body())
        except anyio.DelimiterNotFound:
            raise WireError(f"it sent a message of more than {_MAX_MESSAGE >> 20} MiB") from None
        except (anyio.IncompleteRead, anyio.ClosedResourceError):
            raise WireError("it closed its output") from None

    async def _line(self) -> bytes:
        try:
            return await self._source.receive_until(b"\n", _MAX_MESSAGE)
        except anyio.IncompleteRead:
            if rest := len(self._source.buffer):  # The last line may lack its newline.
                return await self._source.receive_exactly(rest)
            raise

    async def _body(self) -> bytes:
        while self._length is None:
            if header := _LENGTH.search(await self._source.receive_until(b"\r\n\r\n", _MAX_MESSAGE)):
                self._length = int(header[1])
        if self._length > _MAX_MESSAGE:
            raise anyio.DelimiterNotFound(_MAX_MESSAGE)
        body = await self._source.receive_exactly(self._length)
        self._length = None
        return body


def parse_message(text: str) -> Message | None:
    """Parse a JSON object that a provider wrote, keeping only whole characters.

    Returns `None` for any other text.
    """
    try:
        message = json.loads(_well_formed(text))
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None


def _well_formed(text: str) -> str:
    """Replace the lone surrogates in JSON text, which UTF-8 cannot hold.

    JavaScript sends them when it cuts a string, and a strict parser drops a request that has one, unanswered.
    They become U+FFFD, as in the providers, so that a call reads the same here and over MCP.
    """
    if not _SURROGATE.search(text):
        return text
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["lone"] else escape[0], text)
