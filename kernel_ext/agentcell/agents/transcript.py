"""The transcript: a run's events, folded into messages and steps. Every view of a run starts from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, overload

from agentcell.driver import (
    ApprovalResolved,
    Event,
    ModelChosen,
    Notice,
    PlanUpdated,
    Retrying,
    RunFinished,
    RunStarted,
    TextDelta,
    ThinkingDelta,
    ToolAction,
    ToolCall,
    ToolProgress,
    ToolResult,
    Usage,
    UsageReported,
    UserMessage,
)
from agentcell.driver.events import Recorded


@dataclass
class Message:
    """One stretch of the agent's answer or reasoning."""

    kind: Literal["text", "thinking"]
    id: str
    _pieces: list[str] = field(default_factory=list, repr=False, compare=False)

    def __repr__(self) -> str:
        return f"Message(kind={self.kind!r}, text={self.text!r})"

    @property
    def text(self) -> str:
        self._pieces[:] = ["".join(self._pieces)]
        return self._pieces[0]


@dataclass
class Step:
    """A tool call and all that belongs to it. `result` is `None` if it never finished."""

    call: ToolCall
    result: ToolResult | None = None
    progress: ToolProgress | None = None
    actions: list[ToolAction] = field(default_factory=list)
    decisions: list[ApprovalResolved] = field(default_factory=list)
    kind: Literal["step"] = "step"


Entry = Message | Step | ApprovalResolved | PlanUpdated | Retrying | Notice | UserMessage


class Transcript(Sequence[Entry]):
    """A run's entries in order, each with a `kind`. It depends on the events alone."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.started: RunStarted | None = None
        self.finished: RunFinished | None = None
        self.model: str | None = None
        self.usage: Usage | None = None
        self.context: float | None = None
        """The share of the model's context that is in use, from 0 to 1, if the provider has reported it."""
        self._entries: list[Entry] = []
        self._steps: dict[str, int] = {}
        self._plan: int | None = None
        for event in events:
            self.add(event)

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Entry]: ...
    def __getitem__(self, index: int | slice) -> Entry | Sequence[Entry]:
        return self._entries[index]

    def __repr__(self) -> str:
        return f"<Transcript: {', '.join(entry.kind for entry in self) or 'empty'}>"

    @property
    def text(self) -> str:
        """The agent's last message. Reasoning or a notice in the middle of it does not end it."""
        stretches: list[Message] = []
        for entry in reversed(self._entries):
            if isinstance(entry, Message) and entry.kind == "text":
                if stretches and entry.id != stretches[0].id:
                    break
                stretches.append(entry)
            elif stretches and not isinstance(entry, Message | Notice):
                break
        return "".join(stretch.text for stretch in reversed(stretches))

    @property
    def steps(self) -> list[Step]:
        return [entry for entry in self._entries if isinstance(entry, Step)]

    def add(self, event: Event) -> int | None:
        """Take in the next event. Returns the position of the entry that it added or changed."""
        match event:
            case TextDelta() | ThinkingDelta():
                return self._add_delta(event)
            case ToolCall() | ToolResult() | ToolProgress() | ToolAction() | ApprovalResolved():
                return self._add_to_step(event)
            case PlanUpdated():
                self._plan = self._put(event, at=self._plan)
                return self._plan
            case Retrying():
                return self._put(event, at=len(self) - 1 if self and isinstance(self[-1], Retrying) else None)
            case Notice() | UserMessage():
                return self._put(event)
            case RunStarted():
                self.started, self.model = event, event.model
            case ModelChosen():
                self.model = event.model
            case UsageReported():
                self._add_usage(event)
            case RunFinished():
                self.finished = event
        return None

    def _add_usage(self, report: UsageReported) -> None:
        tokens, window = report.context_tokens, report.context_window
        if has_context := tokens > 0 and window > 0:
            self.context = min(tokens, window) / window
        if report.usage != Usage() or not has_context:  # A report of the context alone counts nothing.
            self.usage = (self.usage or Usage()) + report.usage

    def _add_delta(self, delta: TextDelta | ThinkingDelta) -> int:
        message = Message("text" if isinstance(delta, TextDelta) else "thinking", delta.message)
        if self and isinstance(last := self[-1], Message) and last == message:
            message = last
        else:
            self._put(message)
        message._pieces.append(delta.text)
        return len(self) - 1

    def _add_to_step(
        self, event: ToolCall | ToolResult | ToolProgress | ToolAction | ApprovalResolved
    ) -> int | None:
        if isinstance(event, ToolCall):
            at = self._steps.get(event.id)
            known = None if at is None else self[at]  # It may have been decided before all of it was known.
            decisions = known.decisions if isinstance(known, Step) and not known.result else []
            self._steps[event.id] = self._put(Step(event, decisions=decisions), at=at)
            return self._steps[event.id]
        index = self._steps.get(event.ask.call_id if isinstance(event, ApprovalResolved) else event.call_id)
        if index is None:
            return self._put(event) if isinstance(event, ApprovalResolved) else None
        step = self[index]
        assert isinstance(step, Step)
        match event:
            case ToolResult():
                step.result = event
            case ToolProgress():
                step.progress = event
            case ToolAction():
                step.actions.append(event)
            case ApprovalResolved():
                step.decisions.append(event)
        return index

    def _put(self, entry: Entry, at: int | None = None) -> int:
        at = len(self) if at is None else at
        self._entries[at : at + 1] = [entry]
        return at


def for_the_record(events: Iterable[Event]) -> Iterator[Event]:
    """The events worth storing, with each message's deltas joined. They fold to the same entries."""
    recorded = (event for event in events if isinstance(event, Recorded))
    for (cls, message), run in groupby(recorded, lambda event: (type(event), getattr(event, "message", ""))):
        if cls is TextDelta or cls is ThinkingDelta:
            yield cls("".join(getattr(delta, "text", "") for delta in run), message)
        else:
            yield from run
