"""The events of a run, as plain data.

Drivers report the provider's side, and the core adds the rest.
"""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Category = Literal["shell", "edit", "read", "web", "host", "other"]
"""What a tool does. `host` is a tool of this process, which the provider reaches over MCP."""

Reason = Literal[
    "agent_error",
    "approval_denied",
    "cancelled",
    "halted",
    "invalid_output",
    "model_unavailable",
    "provider_crash",
    "rate_limited",
    "timeout",
    "unauthorized",
]
"""Why a run failed."""


class _FromWire:
    """The base of the data that an adapter fills with what its provider sent. It checks the values.

    A text or a count of another type fails the turn here. Stored, it would make the thread unreadable.
    """

    def __post_init__(self) -> None:
        for name, wanted in type(self).__annotations__.items():
            if (wanted is str or wanted is int) and not isinstance(value := getattr(self, name), wanted):
                label = f"{type(self).__name__}.{name}"
                raise TypeError(f"{label} must be {wanted.__name__}, not {type(value).__name__}")


@dataclass(frozen=True)
class Part:
    """A piece of content.

    An image has `data`; a table may have `html` to show beside its `text`.
    """

    text: str = ""
    mime: str = "text/plain"
    data: bytes = field(default=b"", repr=False)
    html: str = field(default="", repr=False)

    @property
    def base64(self) -> str:
        """The `data` in base64, as wires carry it."""
        return b64encode(self.data).decode()


@dataclass(frozen=True)
class Usage(_FromWire):
    """What one run consumed.

    `cost` is in US dollars, and only there when the provider names a real price.
    """

    input_tokens: int = 0
    """All that the model read, `cached_tokens` included."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            sum(costs) if costs else None,
        )


@dataclass(frozen=True)
class Ask:
    """A request that only a person, or their policy, can decide."""

    type: Literal["permission", "plan", "question", "share"]
    """`share` is the host's own: may the model see this data? No approval mode says yes to it."""
    title: str
    preview: Part = Part()
    """Exactly what will run: the whole code, command, diff or plan."""
    tool: str = ""
    category: Category = "other"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    call_id: str = ""
    choices: tuple[str, ...] = ()
    images: tuple[Part, ...] = ()
    multiple: bool = False
    """Whether several of the `choices` may be chosen. The answer lists them, with commas between."""


@dataclass(frozen=True)
class Answer:
    """The decision on an `Ask`. `text` is a question's answer, or the reason for a denial."""

    allowed: bool
    text: str = ""


@dataclass(frozen=True)
class Task(_FromWire):
    """One line of the agent's plan."""

    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Event:
    """The base of all events.

    Tell them apart by class or by `kind`, and pass over those you do not know.
    """

    kind: str


@dataclass(frozen=True)
class RunStarted(Event):
    """The first event of every run, which says how the run is set up."""

    id: str
    prompt: str
    provider: str
    model: str | None = None
    thread: str | None = None
    credential: str = ""
    """The name of the credential in use, never its value."""
    boundary: str = "host"
    approve: str = "ask"
    scripted: bool = False
    """Whether the model is a `ScriptedModel`."""
    replayed: bool = False
    """Whether the run comes from a recording."""
    scratch: bool = False
    """Whether the agent got an empty folder, because the workspace holds the user's home."""
    breakglass: bool = False
    """Whether the boundary's network was open, and the whole workspace writable."""
    openings: tuple[str, ...] = ()
    """The hosts and paths that the user opened in the boundary."""
    has_shell: bool = field(default=True, kw_only=True)
    """Whether the provider has a shell and files. If not, the boundary holds MCP servers, or is `none`."""
    kind: Literal["run_started"] = field(default="run_started", repr=False)


@dataclass(frozen=True)
class ModelChosen(_FromWire, Event):
    """An event that names the model that answers, as the provider reports it."""

    model: str
    kind: Literal["model_chosen"] = field(default="model_chosen", repr=False)


@dataclass(frozen=True)
class TextDelta(_FromWire, Event):
    """An event that carries more of the answer. Deltas of one message share their `message` id."""

    text: str
    message: str = ""
    kind: Literal["text_delta"] = field(default="text_delta", repr=False)


@dataclass(frozen=True)
class ThinkingDelta(_FromWire, Event):
    """An event that carries more of the model's reasoning."""

    text: str
    message: str = ""
    kind: Literal["thinking_delta"] = field(default="thinking_delta", repr=False)


@dataclass(frozen=True)
class ToolCall(_FromWire, Event):
    """An event which says that the agent wants to use a tool.

    If it comes again with the same id, more is known about the call.
    """

    id: str
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    category: Category = "other"
    title: str = ""
    """The call in a few words, such as the file that it reads."""
    preview: Part = Part()
    kind: Literal["tool_call"] = field(default="tool_call", repr=False)


@dataclass(frozen=True)
class ToolProgress(Event):
    """An event that says how far a running tool has come."""

    call_id: str
    done: float | None = None
    total: float | None = None
    message: str = ""
    kind: Literal["tool_progress"] = field(default="tool_progress", repr=False)


@dataclass(frozen=True)
class ToolAction(Event):
    """An event that carries a tool's `UIAction` to whatever shows the run."""

    call_id: str
    action: str
    payload: Any = None
    kind: Literal["tool_action"] = field(default="tool_action", repr=False)


@dataclass(frozen=True)
class ToolResult(_FromWire, Event):
    """An event that carries the result of a tool call."""

    call_id: str
    parts: tuple[Part, ...] = ()
    is_error: bool = False
    kind: Literal["tool_result"] = field(default="tool_result", repr=False)


@dataclass(frozen=True)
class ApprovalResolved(Event):
    """An event that records how one request was decided.

    `answer` is `None` when it was withdrawn, or the run ended first.
    """

    id: str
    ask: Ask
    answer: Answer | None
    by: Literal["user", "callback", "policy", "record"] = "user"
    """`record` stands for a decision that a replay took over."""
    kind: Literal["approval_resolved"] = field(default="approval_resolved", repr=False)


@dataclass(frozen=True)
class PlanUpdated(Event):
    """An event that carries the agent's whole plan, as it stands now."""

    tasks: tuple[Task, ...]
    kind: Literal["plan_updated"] = field(default="plan_updated", repr=False)


@dataclass(frozen=True)
class Retrying(_FromWire, Event):
    """An event which says that a request to the model failed, and that the provider tries it again."""

    message: str
    attempt: int = 1
    kind: Literal["retrying"] = field(default="retrying", repr=False)


@dataclass(frozen=True)
class Notice(_FromWire, Event):
    """An event that tells the person something that they should know about the run."""

    text: str
    kind: Literal["notice"] = field(default="notice", repr=False)


@dataclass(frozen=True)
class ServerFailure(Notice):
    """A provider's report that it has given up an MCP server. The core replaces it with the cause."""

    server: str = ""
    status: str = ""

    @classmethod
    def of(cls, server: str, status: str) -> "ServerFailure":
        return cls(f"The MCP server {server} is not available ({status}).", server=server, status=status)


@dataclass(frozen=True)
class UserMessage(_FromWire, Event):
    """A message that was sent to the running turn, at the point where the agent got it."""

    text: str
    kind: Literal["user_message"] = field(default="user_message", repr=False)


@dataclass(frozen=True)
class UsageReported(_FromWire, Event):
    """An event that says what the run has consumed since the last report, and how full the context is."""

    usage: Usage
    context_tokens: int = field(default=0, kw_only=True)
    """What the model read and wrote in the main conversation's latest request, or 0 if that is unknown."""
    context_window: int = field(default=0, kw_only=True)
    """The tokens that the context holds, as the provider reports it, or 0 if that is unknown."""
    kind: Literal["usage_reported"] = field(default="usage_reported", repr=False)


@dataclass(frozen=True)
class RunFinished(Event):
    """The last event of every run. `error` is empty if the run went well."""

    seconds: float
    error: str = ""
    reason: Reason | None = None
    """Set when the run itself failed, rather than the machine or the store."""
    kind: Literal["run_finished"] = field(default="run_finished", repr=False)


Recorded = (
    RunStarted
    | ModelChosen
    | TextDelta
    | ThinkingDelta
    | ToolCall
    | ToolAction
    | ToolResult
    | ApprovalResolved
    | PlanUpdated
    | Retrying
    | Notice
    | UserMessage
    | UsageReported
    | RunFinished
)
"""The events that outlast their run. Their fields are a stored format."""


def format_of(events: Iterable[Event]) -> int:
    """Return the oldest format of stores and recordings that can hold these events."""
    return 2 if any(isinstance(event, UserMessage) for event in events) else 1
