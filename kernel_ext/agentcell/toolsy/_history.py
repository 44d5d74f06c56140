"""The stored document of calls and their results, and how it is written and read."""

import base64
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from . import _json
from ._call import Call
from ._chunks import Chunk, Outcome
from ._errors import ToolError
from ._manifest import Completion


class _Record(BaseModel, strict=True, extra="forbid", defer_build=True):
    pass


class _StoredError(_Record):
    message: str
    code: str
    retryable: bool
    fixable: list[str]


class _StoredChunk(_Record):
    mime: str = Field(min_length=1)
    encoding: Literal["utf-8", "base64"]
    data: str
    error: _StoredError | None = None


class _StoredCall(_Record):
    kind: Literal["call"]
    id: str = Field(min_length=1)
    name: str
    arguments: str


class _StoredOutcome(_Record):
    kind: Literal["result"]
    id: str
    name: str
    completion: Completion
    parts: list[_StoredChunk]


class _History(_Record):
    version: Literal[1]
    entries: list[Annotated[_StoredCall | _StoredOutcome, Field(discriminator="kind")]]


def dump_history(entries: Iterable[Call | Outcome]) -> str:
    """Write calls and outcomes as versioned JSON text.

    It keeps what a model saw: ids, names, arguments, data and errors. Attachments, context, progress and
    signals are left out.

    Raises:
        ToolError: `HISTORY_INVALID`, if an entry holds a string that is not valid Unicode.
    """
    try:
        history = _History(version=1, entries=[_record(entry) for entry in entries])
        return history.model_dump_json(exclude_none=True)
    except ValueError as error:
        raise ToolError(f"The history cannot be written: {error}", code="HISTORY_INVALID") from error


def load_history(text: str | bytes) -> list[Call | Outcome]:
    """Read what `dump_history` wrote.

    Raises:
        ToolError: `HISTORY_INVALID`, if it is damaged or of an unknown version.
    """
    history = _json.load_document(text, _History, "history", code="HISTORY_INVALID")
    return [_entry(record) for record in history.entries]


def _record(entry: Call | Outcome) -> _StoredCall | _StoredOutcome:
    if isinstance(entry, Call):
        return _StoredCall(kind="call", id=entry.id, name=entry.name, arguments=entry.arguments)
    parts = [_part(chunk) for chunk in entry.chunks if chunk.mime]
    return _StoredOutcome(
        kind="result", id=entry.id, name=entry.name, completion=entry.completion, parts=parts
    )


def _entry(record: _StoredCall | _StoredOutcome) -> Call | Outcome:
    if isinstance(record, _StoredCall):
        return Call(record.name, record.arguments, id=record.id)
    return Outcome(record.name, record.id, tuple(map(_chunk, record.parts)), record.completion)


def _part(chunk: Chunk) -> _StoredChunk:
    saved = None
    if error := chunk.error:
        saved = _StoredError(
            message=error.message, code=error.code, retryable=error.retryable, fixable=list(error.fixable)
        )
    try:
        return _StoredChunk(mime=chunk.mime, encoding="utf-8", data=chunk.data.decode(), error=saved)
    except UnicodeDecodeError:
        return _StoredChunk(
            mime=chunk.mime, encoding="base64", data=base64.b64encode(chunk.data).decode(), error=saved
        )


def _chunk(part: _StoredChunk) -> Chunk:
    try:
        data = base64.b64decode(part.data, validate=True) if part.encoding == "base64" else part.data
    except ValueError as error:
        raise ToolError(f"The history holds damaged base64: {error}.", code="HISTORY_INVALID") from error
    return Chunk(data, part.mime, error=ToolError(**part.error.model_dump()) if part.error else None)
