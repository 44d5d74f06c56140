"""A session's typed state, and its snapshots."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, JsonValue, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from agentcell.errors import UsageError

from . import _json
from ._errors import ToolError

T = TypeVar("T")


class StateCodec(Generic[T]):
    """The type of one key of a session's state, and how its value is saved.

    Args:
        kind: Anything that pydantic validates; with `encode` and `decode`, any class.
        version: Raise it when saved values no longer mean the same. A snapshot of another is refused.
        required: A snapshot must have this key.
        encode: Turns a value into plain JSON data.
        decode: Turns that data back.

    Raises:
        UsageError: Only one of `encode` and `decode` is given, or the type needs them.
    """

    def __init__(
        self,
        kind: type[T] | Any,
        *,
        version: int = 1,
        required: bool = False,
        encode: Callable[[T], Any] | None = None,
        decode: Callable[[Any], T] | None = None,
    ) -> None:
        if (encode is None) != (decode is None):
            raise UsageError("A state codec takes encode and decode together.")
        try:
            self._adapter: TypeAdapter[T] = TypeAdapter(kind)
        except PydanticUserError as error:
            if encode is None:
                raise UsageError(f"{kind!r} has no JSON form. Give its codec encode and decode.") from error
            self._adapter = TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))
        self._version, self._required = version, required
        self._encode, self._decode = encode, decode

    def _check(self, value: T) -> T:
        checked = self._adapter.validate_python(value, strict=True)
        # Validation copies containers. Keep the caller's own, so that changing it in place still counts.
        return value if checked is value or checked == value else checked

    def _dump(self, value: T) -> Any:
        if self._encode:
            return _PLAIN.validate_python(self._encode(value))
        return self._adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings="error")

    def _load(self, data: Any) -> T:
        return self._check(self._decode(data)) if self._decode else self._adapter.validate_json(to_json(data))


_PLAIN: TypeAdapter[JsonValue] = TypeAdapter(
    JsonValue, config=ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)
)


class _Slot(BaseModel, strict=True, extra="forbid", defer_build=True):
    codec: int | None
    value: Any


class _StoredState(BaseModel, strict=True, extra="forbid", defer_build=True):
    version: Literal[1]
    # Names only: rewording a description or adding a parameter does not change what the state means.
    tools: list[str]
    state: dict[str, _Slot]


class State(MutableMapping[str, Any]):
    """A mapping that refuses a value of the wrong type for a key that has a codec."""

    def __init__(self, codecs: Mapping[str, Any]) -> None:
        self._codecs: dict[str, StateCodec[Any]] = {
            key: codec if isinstance(codec, StateCodec) else StateCodec(codec)
            for key, codec in codecs.items()
        }
        self._values: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str):
            raise ToolError(f"A key of the state is a string, not {key!r}.", code="STATE_INVALID")
        try:
            self._values[key] = self._codecs[key]._check(value) if key in self._codecs else value
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise ToolError(f"The state {key!r} cannot hold this: {reason}.", code="STATE_INVALID") from error

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values.copy())  # Handlers on other threads may be writing.

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def dump(self, tools: Iterable[str]) -> str:
        slots = {key: self._dump_slot(key, value) for key, value in sorted(self._values.copy().items())}
        try:
            text = to_json(_StoredState(version=1, tools=list(tools), state=slots).model_dump()).decode()
            self._read(text, tools)  # Better to learn now than on the day that it is needed.
        except (ToolError, ValueError) as error:
            raise ToolError(f"This state could not be restored. {error}", code="STATE_INVALID") from error
        return text

    def load(self, text: str | bytes, tools: Iterable[str]) -> None:
        self._values = self._read(text, tools)

    def _dump_slot(self, key: str, value: Any) -> _Slot:
        codec = self._codecs.get(key)
        try:
            if codec:
                return _Slot(codec=codec._version, value=codec._dump(value))
            return _Slot(codec=None, value=_PLAIN.validate_python(value))
        except Exception as error:
            if codec:
                raise ToolError(f"The state {key!r} does not fit its codec.", code="STATE_INVALID") from error
            message = f"The state {key!r} is not plain JSON. Give the session a codec for it."
            raise ToolError(message, code="STATE_CODEC_MISSING") from error

    def _read(self, text: str | bytes, tools: Iterable[str]) -> dict[str, Any]:
        snapshot = _json.load_document(text, _StoredState, "snapshot", code="SNAPSHOT_INVALID")
        if different := sorted(set(snapshot.tools).symmetric_difference(tools)):
            message = f"The snapshot is of a session with other tools: {', '.join(different)}."
            raise ToolError(message, code="TOOLS_CONTRACT_MISSING")
        for key, codec in self._codecs.items():
            if codec._required and key not in snapshot.state:
                raise ToolError(f"The snapshot lacks the required state {key!r}.", code="SNAPSHOT_INVALID")
        return {key: self._load_slot(key, slot) for key, slot in snapshot.state.items()}

    def _load_slot(self, key: str, slot: _Slot) -> Any:
        codec = self._codecs.get(key)
        if codec is None:
            if slot.codec is not None:
                raise ToolError(
                    f"The session has no codec for the state {key!r}.", code="STATE_CODEC_MISSING"
                )
            return slot.value
        if slot.codec != codec._version:
            message = f"The state {key!r} was saved by codec version {slot.codec}, not {codec._version}."
            raise ToolError(message, code="SNAPSHOT_INVALID")
        try:
            return codec._load(slot.value)
        except Exception as error:
            raise ToolError(f"The saved {key!r} does not fit its codec.", code="SNAPSHOT_INVALID") from error
