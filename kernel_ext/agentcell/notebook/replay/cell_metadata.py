"""A cell's turns as its metadata holds them: identities, code and digests, but no answer and no result.

Clearing a notebook's outputs leaves them. This is a stored format.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from agentcell._text import encodable
from agentcell.agents.transcript import Step, Transcript
from agentcell.driver import Event, Part, RunStarted, ToolCall, ToolResult, command_preview
from agentcell.errors import ReplayError
from agentcell.notebook.kernel.info import CellRef
from agentcell.notebook.replay.recordings import VERSION, Origin, Recording, make_key
from agentcell.notebook.steps.capture import TRACEBACK
from agentcell.notebook.syntax.calls import magic_calls, without_comments
from agentcell.notebook.tools.kernel_tools import acts
from agentcell.notebook.tracing.traces import Trace
from agentcell.notebook.views.html import CODE_TOOLS

SHELL = "(shell)"
"""The tool of a provider's own step. No function can have that name."""
MAX_STEPS = 5000
MAX_TURNS = 5000

_ERROR_LINE = re.compile(r'File "<agent-\w+>", line (\d+), in <module>')


class SavedStep(BaseModel):
    """A step that a replay runs again."""

    tool: str = "run_python"
    code: list[str] = []
    """The lines of a step of Python or of a shell command, so that a diff shows them one by one."""
    arguments: dict[str, Any] = {}
    """Those of any other tool."""
    error_line: int | None = None
    """The line at which it raised, counted from 1, or 0 if it failed elsewhere. `None` if it went well."""
    trace: Trace | None = None

    @classmethod
    def of(cls, step: Step, trace: Trace | None) -> Self:
        assert step.result is not None
        call = step.call
        if trace and call.category != "host":
            return cls(tool=SHELL, code=trace.command.split("\n"), trace=trace.without_data())
        reports = "".join(part.text for part in step.result.parts if part.mime == TRACEBACK)
        is_code = call.name in CODE_TOOLS
        return cls(
            tool=call.name,
            code=str(call.arguments.get("code", "")).split("\n") if is_code else [],
            arguments={} if is_code else dict(call.arguments),
            error_line=int([0, *_ERROR_LINE.findall(reports)][-1]) if step.result.is_error else None,
            trace=trace and trace.without_data(),
        )

    @property
    def whole_trace(self) -> Trace:
        command = "\n".join(self.code) if self.tool == SHELL else ""
        return (self.trace or Trace()).model_copy(update={"command": command})

    def events(self, id: str) -> Iterator[Event]:
        code = "\n".join(self.code)
        if self.tool == SHELL:
            yield ToolCall(id, "shell", {"command": code}, "shell", preview=command_preview(code))
        elif self.tool in CODE_TOOLS:
            yield ToolCall(id, self.tool, {"code": code}, "host", preview=Part(code, "text/x-python"))
        else:
            yield ToolCall(id, self.tool, self.arguments, "host")
        yield ToolResult(id, (), is_error=self.error_line is not None)


class SavedTurn(BaseModel):
    """A turn's identity, its place in the conversation, and its steps."""

    id: Annotated[str, Field(max_length=64)]
    key: Annotated[str, Field(max_length=64)]
    call: int
    """The number of its call within the cell's run, or -1 for a turn of the cell's chat."""
    recording: Literal[1, 2, 3] = 3
    """The format of the recording that it was taken from, which says what its digests are."""
    source: str = ""
    """The `text_hash` of its prompt, or of the cell's code without comments if that has made the prompt."""
    thread: str | None = None
    fork: str | None = None
    new: bool = False
    aside: bool = False
    undone: bool = False
    context: str | None = None
    """A hash of the ids of all the turns that stood above it."""
    digests: dict[str, str] = {}
    steps: Annotated[list[SavedStep], Field(max_length=MAX_STEPS)] = []

    def dump(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def is_chat(self) -> bool:
        return self.call < 0

    def as_recording(self, prompt: str) -> Recording:
        """The recording that can be made of the code alone."""
        steps = {f"step-{number}": step for number, step in enumerate(self.steps, 1)}
        events = [event for id, step in steps.items() for event in step.events(id)]
        return Recording.model_construct(
            version=self.recording,
            id=self.id,
            key=self.key,
            cell=CellRef(None, self.call),
            digests=self.digests,
            traces={id: step.whole_trace for id, step in steps.items() if step.trace},
            context=self.context,
            code_only=True,
            undone=self.undone,
            events=[RunStarted(self.id, prompt, "agent"), *events],
        )


class CellMetadata(BaseModel):
    """What `metadata.agentcell` of a cell holds."""

    version: Literal[3] = 3
    turns: Annotated[list[SavedTurn], Field(max_length=MAX_TURNS)] = []
    outdated: bool = False
    """Whether the conversation above has changed since it was answered."""


def text_hash(text: str) -> str:
    """A hash of a prompt or of a cell's text, whatever its spacing."""
    return make_key(text=encodable(text).split())[:12]


def code_hashes(source: str) -> set[str]:
    """What a turn's `source` may be, if the cell's code has made its prompt."""
    return {text_hash(source), text_hash(without_comments(source))}


def prompts_by_hash(source: str) -> dict[str, str]:
    """The prompt for each `source` of a turn that a cell still holds. One that code makes is empty."""
    written = {text_hash(call.text): call.text for call in magic_calls(source)}
    return dict.fromkeys(code_hashes(source), "") | written


def saved_steps(origin: Origin, events: Sequence[Event]) -> list[SavedStep]:
    """The steps of a turn that act: its code, its calls of the user's own tools, and its traced commands."""
    steps = ((step, origin.traces.get(step.call.id)) for step in Transcript(events).steps)
    return [SavedStep.of(step, trace) for step, trace in steps if acts(step) or (trace and trace.command)]


def parse_metadata(data: object, where: str) -> CellMetadata:
    version = data.get("version") if isinstance(data, Mapping) else None
    if isinstance(version, int) and version > VERSION:
        raise ReplayError(
            f"The code in {where} is from a newer agentcell (format {version}). Upgrade agentcell."
        )
    try:
        return CellMetadata.model_validate({} if data is None else data)
    except ValidationError:
        raise ReplayError(
            f"The metadata of {where} is damaged. Delete its entry `agentcell`, and run that cell again."
        ) from None


def undone_in(data: object) -> set[str]:
    """The ids of the turns that a cell's metadata marks as undone. Damage is reported where it is parsed."""
    with suppress(ReplayError):
        return {turn.id for turn in parse_metadata(data, "a cell").turns if turn.undone}
    return set()
