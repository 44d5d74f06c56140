"""The requests that a scripted model gets, and the replies that it can give."""

import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias


@dataclass(frozen=True)
class Think:
    """A piece of reasoning in a scripted reply."""

    text: str


@dataclass(frozen=True)
class Call:
    """A tool call in a scripted reply.

    A host tool goes by its own name: the provider's prefix is added for you.
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


class Hold:
    """A point at which a reply stops until `release` or `drop` is called, or for at most `seconds`."""

    def __init__(self, seconds: float | None = None) -> None:
        self._seconds = seconds
        self._reached = threading.Event()
        self._released = threading.Event()
        self._dropped = False

    def release(self) -> None:
        self._released.set()

    def drop(self) -> None:
        """Break the connection at this point, as a failing network does. It may be called in advance."""
        self._dropped = True
        self.release()

    def wait_until_reached(self, timeout: float = 60) -> None:
        """Block until all that stands before it has been sent."""
        if not self._reached.wait(timeout):
            raise TimeoutError(f"No reply came to this Hold within {timeout:g} s.")

    def _block(self) -> None:
        self._reached.set()
        self._released.wait(self._seconds)
        if self._dropped:
            raise ConnectionAbortedError


@dataclass(frozen=True)
class HTTPError:
    """A scripted failure of a request.

    It answers `times` requests; by default all, until the next script.
    """

    status: int
    times: int | None = None


@dataclass(frozen=True)
class ModelRequest:
    """One request of a provider to the model. Header names are in lower case."""

    path: str
    headers: Mapping[str, str] = field(repr=False)
    body: Mapping[str, Any] = field(repr=False)

    @property
    def text(self) -> str:
        """Every string in the body, to search in: instructions, history, prompt and tool results."""
        return "\n".join(_strings(self.body))


Block: TypeAlias = str | Think | Call | Hold
Reply: TypeAlias = Block | Sequence[Block] | HTTPError | Callable[[ModelRequest], "Reply"]


class Dialect(Protocol):
    """One model API. A module with these functions is one."""

    def serves(self, request: ModelRequest) -> bool:
        """Return whether this is a request for the model's next step."""

    def aside(self, request: ModelRequest) -> Mapping[str, Any] | None:
        """Return the JSON answer to one of the API's other requests, such as counting tokens."""

    def tool_names(self, request: ModelRequest) -> list[str]: ...

    def events(self, request: ModelRequest, blocks: Iterator[str | Think | Call]) -> Iterator[str]:
        """Return the reply as server-sent events.

        Send each block whole before taking the next: that may wait.
        """

    def error(self, status: int, message: str) -> Mapping[str, Any]: ...


INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
"""What every reply reports as its usage."""


def words(text: str) -> list[str]:
    """Split text into the small pieces that a model streams. Long text comes in larger ones."""
    return re.findall(r"(?s).{1,4000}" if len(text) > 200_000 else r"\s*\S+\s*|\s+", text)


def server_event(data: Mapping[str, Any], name: str = "") -> str:
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {json.dumps(data)}\n\n"


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
