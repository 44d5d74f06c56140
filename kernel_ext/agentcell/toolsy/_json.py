"""JSON from outside, read within limits on its size and depth."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from ._errors import ToolError

M = TypeVar("M", bound=BaseModel)

Arguments: TypeAlias = Mapping[str, Any] | str | bytes

MAX_ARGUMENT_BYTES = 4 * 2**20
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_DEPTH = 64


def load(text: str | bytes, max_bytes: int) -> Any:
    """Parse standard JSON of bounded size and depth, or raise ValueError."""
    data = text.encode() if isinstance(text, str) else text
    if not isinstance(data, bytes):
        raise ValueError(f"it is {type(data).__name__}, not JSON text")
    if len(data) > max_bytes:
        raise ValueError(f"it is larger than {max_bytes:,} bytes")
    value = from_json(data, allow_inf_nan=False)
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH and _depth(value) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


def load_document(text: str | bytes, model: type[M], what: str, *, code: str) -> M:
    """Read a stored format of version 1, or raise a ToolError with this code."""
    try:
        document = load(text, MAX_DOCUMENT_BYTES)
        version = document.get("version") if isinstance(document, dict) else None
        if type(version) is not int or version != 1:
            raise ValueError(f"its version is {version!r:.20}, and only 1 is known")
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ToolError(f"The {what} is damaged at {where:.200}: {first['msg']}.", code=code) from error
    except ValueError as error:
        raise ToolError(f"The {what} cannot be read: {error}.", code=code) from error


def dump_arguments(arguments: Arguments) -> str:
    """Give arguments as JSON text, which nobody can change between a check and its use."""
    if isinstance(arguments, str):
        return arguments
    try:
        if isinstance(arguments, bytes):
            return arguments.decode()
        return to_json(dict(arguments) if isinstance(arguments, Mapping) else arguments).decode()
    except ValueError as error:
        raise malformed(error) from error


def load_arguments(text: str) -> Any:
    try:
        return load(text, MAX_ARGUMENT_BYTES)
    except ValueError as error:
        raise malformed(error) from error


def malformed(reason: object) -> ToolError:
    return ToolError(f"The JSON of the arguments cannot be used: {reason}.", code="SCHEMA_INVALID")
