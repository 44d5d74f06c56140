"""A run in a terminal: its text as it comes, and a few lines for each step."""

import sys

from agentcell._text import cut_middle
from agentcell.agents.plain_text import headline, narrate_entry, result_text, summary
from agentcell.agents.transcript import Transcript
from agentcell.driver import (
    Event,
    Notice,
    PlanUpdated,
    Retrying,
    RunFinished,
    RunStarted,
    TextDelta,
    ToolCall,
    ToolResult,
    UserMessage,
)
from agentcell.notebook.views.code import printable

_RESULT_CHARACTERS = 800


class TerminalView:
    """A view that prints events in the order they come."""

    def __init__(self) -> None:
        self._out = sys.stdout
        self._transcript = Transcript()
        self._message: str | None = None

    def add(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._transcript = Transcript()
        self._transcript.add(event)
        match event:
            case TextDelta():
                if event.message != self._message:
                    self._end_message()
                self._message = event.message
                self._write(event.text)
            case RunStarted():
                self._line(" · ".join(headline(self._transcript)))
            case ToolCall():
                self._line(f"[{event.name}] {event.title}")
            case ToolResult():
                text = cut_middle(result_text(event), _RESULT_CHARACTERS)
                self._line("\n".join(f"    {line}" for line in text.splitlines()))
            case Notice() | PlanUpdated() | Retrying() | UserMessage():
                self._line(narrate_entry(event))
            case RunFinished():
                self._line(summary(self._transcript))
            case _ if event.kind == "approval_request":
                self._end_message()

    def fail(self, error: object) -> None:
        """Say that an event could not be printed."""
        self._line(f"[Part of this run cannot be shown here: {error!a}]")

    def _line(self, text: str) -> None:
        self._end_message()
        self._write(text and f"{text}\n")

    def _end_message(self) -> None:
        if self._message is not None:
            self._message = None
            self._write("\n")

    def _write(self, text: str) -> None:
        print(printable(text), end="", file=self._out, flush=True)
