"""The chunks that a call produces, and the outcome that they fold into."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar, overload

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from agentcell.errors import UsageError

from ._errors import ToolError
from ._manifest import Completion
from ._signals import Halt, Pause, Progress, Signal, UIAction, Yield

T = TypeVar("T")

JSON = "application/json"
TEXT = "text/plain"


@dataclass(frozen=True, slots=True, init=False)
class Chunk:
    """One piece of a call's output: data, an error, progress or a control signal.

    Attributes:
        data: The content. Text is stored as UTF-8.
        mime: Its type: by default plain text for a string, and an octet stream for bytes. A chunk that
            holds only progress or a signal has the type "".
        error: The failure, if this is an error chunk. `is_error=True` makes one from the text.
        progress: How far the work has come, if this is a progress chunk.
        control: The signal, if this is a control chunk.
    """

    data: bytes
    mime: str
    error: ToolError | None
    progress: Progress | None
    control: Pause | Yield | Halt | UIAction | None

    def __init__(
        self,
        data: str | bytes | None = None,
        mime: str | None = None,
        *,
        is_error: bool = False,
        error: ToolError | None = None,
        progress: Progress | None = None,
        control: Pause | Yield | Halt | UIAction | None = None,
    ) -> None:
        if isinstance(data, str):
            data, mime = data.encode(errors="replace"), mime or TEXT
        elif isinstance(data, (bytes, bytearray, memoryview)):
            data, mime = bytes(data), mime or "application/octet-stream"
        elif data is None and not mime and (progress or control):
            data, mime = b"", ""
        else:
            raise UsageError(f"A chunk holds str or bytes, not {type(data).__name__}. Use Chunk.of(value).")
        if is_error and error is None:
            error = ToolError(data.decode(errors="replace"))
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "mime", mime)
        object.__setattr__(self, "error", error)
        object.__setattr__(self, "progress", progress)
        object.__setattr__(self, "control", control)

    @classmethod
    def of(cls, value: object) -> "Chunk":
        """Make the chunk that stands for whatever a handler returned or yielded.

        Data becomes JSON. A string, and a value that has no JSON form, becomes plain text.
        """
        match value:
            case Chunk():
                return value
            case str() | bytes():
                return cls(value)
            case Progress():
                return cls(progress=value)
            case Yield(result=result) if result is not None:
                chunk = cls.of(result)
                return cls(chunk.data, chunk.mime, control=value)
            case Pause() | Yield() | Halt() | UIAction():
                return cls(control=value)
            case ToolError():
                return cls(value.message, error=value)
        try:
            data = to_json(value, inf_nan_mode="null", fallback=_plain)
        except (TypeError, ValueError):  # A cycle, say, or binary data inside a container.
            return cls(str(value))
        return cls(from_json(data)) if data.startswith(b'"') else cls(data, JSON)

    @property
    def is_error(self) -> bool:
        return self.error is not None

    @property
    def text(self) -> str:
        """The data read as UTF-8."""
        return self.data.decode(errors="replace")

    @overload
    def decode(self, kind: type[T]) -> T: ...
    @overload
    def decode(self, kind: Any) -> Any: ...
    def decode(self, kind: Any) -> Any:
        """Give the data as anything that pydantic validates; `bytes` gives it untouched.

        Raises:
            ToolError: The chunk's own error, or `DECODE_FAILED`.
        """
        if self.error:
            raise self.error
        if kind is bytes and self.mime:
            return self.data
        if self.mime != JSON and not self.mime.startswith("text/"):
            raise ToolError(f"Cannot decode {self.mime or 'no data'} as {kind}.", code="DECODE_FAILED")
        adapter = _adapter(kind)
        if self.mime != JSON:
            with suppress(ValidationError):  # Text is a string first, but may spell JSON.
                return adapter.validate_json(to_json(self.text))
        try:
            return adapter.validate_json(self.data)
        except ValidationError as error:
            raise ToolError(f"Cannot decode the result as {kind}: {error}", code="DECODE_FAILED") from error


def _plain(value: Any) -> Any:
    is_array_scalar = getattr(value, "shape", None) == () and hasattr(value, "item")
    return value.item() if is_array_scalar else str(value)


_cached_adapter = lru_cache(maxsize=256)(TypeAdapter[Any])


def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Only plain classes are cached: unions in a different order are equal, yet validate differently.
    return _cached_adapter(kind) if isinstance(kind, type) else TypeAdapter(kind)


@dataclass(frozen=True, slots=True)
class Outcome:
    """Everything that one call produced.

    Attributes:
        name: The tool that was called.
        id: The id of the call.
        chunks: Every chunk in order, progress and signals included.
        completion: What the agent should do next: the manifest's policy after a success, "halt" after
            `Halt`, "silent_yield" after `Yield`, and "continue" after `Pause` or a failure.
    """

    name: str
    id: str
    chunks: tuple[Chunk, ...]
    completion: Completion = "continue"

    @property
    def error(self) -> ToolError | None:
        """The first failure. No later result hides it."""
        return next((chunk.error for chunk in self.chunks if chunk.error), None)

    @property
    def control(self) -> Pause | Yield | Halt | None:
        """The signal that ended the call. A `UIAction` ends nothing, and is found in `chunks`."""
        signals = (chunk.control for chunk in reversed(self.chunks))
        return next((signal for signal in signals if isinstance(signal, Pause | Yield | Halt)), None)

    @property
    def result(self) -> Chunk | None:
        """The last chunk with data, unless the call failed."""
        return None if self.error else next((chunk for chunk in reversed(self.chunks) if chunk.mime), None)

    @overload
    def decode(self, kind: type[T]) -> T: ...
    @overload
    def decode(self, kind: Any) -> Any: ...
    def decode(self, kind: Any) -> Any:
        """Give the result as anything that pydantic validates.

        Raises:
            ToolError: The call's own error, or `DECODE_FAILED`.
        """
        if result := self.result:
            return result.decode(kind)
        raise self.error or ToolError(f"The tool {self.name!r} gave no result.", code="DECODE_FAILED")


def fold(name: str, id: str, chunks: list[Chunk], completion: Completion) -> Outcome:
    """Make the outcome of a call to a tool whose policy after a success is `completion`."""
    for chunk in chunks:
        if chunk.error:
            completion = "continue"
        elif isinstance(chunk.control, Signal):
            completion = chunk.control._completion
    return Outcome(name, id, tuple(chunks), completion)
