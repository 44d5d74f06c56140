"""Recordings: what a turn needs in order to be replayed, in the store and in a notebook's outputs."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from agentcell._text import cut_middle
from agentcell.agents.toolbox import MAX_RESULT_CHARACTERS
from agentcell.agents.transcript import for_the_record
from agentcell.driver import (
    ApprovalResolved,
    Ask,
    Event,
    Part,
    RunStarted,
    ThinkingDelta,
    ToolCall,
    ToolResult,
)
from agentcell.driver.events import Recorded, format_of
from agentcell.errors import ReplayError
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.tracing.traces import Trace
from agentcell.threads.store import Turn

METADATA_KEY = "agentcell"
REPLAY_KEY = "agentcell_replay"
"""The key in an output's metadata under which a replay leaves its verdict. The recording stays as it was."""
VERSION = 3
"""The newest format that can be read. A recording is written in the oldest one that holds its events."""
_KEY_VERSION = 1
WORDING = 2
MAX_EVENTS = 50_000


class Origin(BaseModel):
    """The origin of a turn: where it was asked, and on what. It is stored as `metadata["agentcell"]`."""

    version: Literal[1, 2, 3] = 1
    id: str
    """The same in the store and in every copy of the notebook."""
    key: str
    cell: CellRef
    agent: str | None = None
    model: str | None = None
    digests: dict[str, str] = {}
    traces: dict[str, Trace] = {}
    """By the id of the step."""
    code_only: bool = False
    """Whether it was made of a cell's metadata, and so has no answer and no results."""
    undone: bool = False
    """Whether the person has taken back what its steps did."""
    context: str | None = None
    """A hash of the ids of all the turns that stood above it on the page."""
    follows: list[str] | None = None
    """The ids of the latest turns before it. It answers only a conversation that stands at one of them."""
    wording: int = 1
    """How its steps' displays were put into words. A replay has to do it alike, in order to compare them."""


class Recording(Origin):
    """An origin with the events. It holds no checkpoint, no raw stream, and no approval that counts."""

    model_config = ConfigDict(val_json_bytes="base64", defer_build=True)

    events: Annotated[list[Annotated[Recorded, Field(discriminator="kind")]], Field(max_length=MAX_EVENTS)]


@dataclass(frozen=True)
class FoundRecording:
    """A cell's recording, and how the conversation above the cell compares with the one that it answered.

    Attributes:
        origin: Where it was asked, and on what.
        events: What happened in it.
        approved: The calls that this user has allowed for it before.
        agent: The variable whose Agent gives the tools, if cells above have named one. No file may pick it.
        above: The id of the turn that now stands directly above.
        is_above_new: Whether another turn stood there when it was answered.
        is_settled: Whether it is a `--fix` whose error is gone, so that its steps have nothing left to do.
        is_outdated: Whether the replay must say that the conversation above has changed.
    """

    origin: Origin
    events: Sequence[Event]
    approved: Sequence[Ask] = ()
    agent: str | None = None
    above: str | None = None
    is_above_new: bool = False
    is_settled: bool = False
    is_outdated: bool = False


def make_key(**facts: object) -> str:
    """Hash what a cell asks. Two cells ask the same if their keys are equal."""
    return hashlib.sha256(json.dumps([_KEY_VERSION, facts], sort_keys=True).encode()).hexdigest()[:32]


def make_tag(workspace: Path, key: str) -> str:
    """Hash a key with the workspace, since a stored recording belongs to one."""
    return make_key(workspace=str(workspace), key=key)


def origin_of(turn: Turn) -> Origin | None:
    try:
        return Origin.model_validate(turn.metadata.get(METADATA_KEY))
    except ValidationError:  # Asked from Python, or by a newer agentcell.
        return None


def output_metadata(origin: Origin, events: Iterable[Event]) -> dict[str, Any]:
    """The recording as it travels in a notebook."""
    travelling = [_for_travel(event) for event in for_the_record(events)]
    recording = origin.model_dump(include=set(Origin.model_fields))
    recording |= {"version": max(origin.version, format_of(travelling)), "events": travelling}
    return {
        METADATA_KEY: to_jsonable_python(recording, bytes_mode="base64", inf_nan_mode="null", fallback=repr)
    }


def _for_travel(event: Event) -> Event:
    """An event without the notebook's path, and with long texts cut as a replay would show them."""
    match event:
        case RunStarted():
            return replace(event, thread=None)
        case ThinkingDelta():
            return replace(event, text=cut_middle(event.text, MAX_RESULT_CHARACTERS))
        case ToolCall() if event.category != "host":
            return replace(event, arguments={}, title=event.title[:1000], preview=_brief(event.preview))
        case ToolResult():
            return replace(event, parts=tuple(map(_brief, event.parts)))
        case ApprovalResolved():  # A preview may be data that the user chose not to share.
            return replace(event, ask=replace(event.ask, arguments={}, preview=Part(), images=()))
    return event


def _brief(part: Part) -> Part:
    """A part without its picture: the output has that, and a replay draws it."""
    return Part(cut_middle(part.text, MAX_RESULT_CHARACTERS), part.mime)


def parse_recording(data: object, where: str) -> Recording:
    version = data.get("version") if isinstance(data, Mapping) else None
    if isinstance(version, int) and version > VERSION:
        raise ReplayError(
            f"The recording in {where} is from a newer agentcell (format {version}). Upgrade agentcell."
        )
    try:
        return Recording.model_validate_json(json.dumps(data))
    except ValidationError as error:
        problem = "too large" if error.errors()[0]["type"] == "too_long" else "damaged"
        raise ReplayError(
            f"The recording in {where} is {problem}. Clear that cell's output, and run it again."
        ) from None
