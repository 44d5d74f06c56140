"""A run's output under a cell, and the reader that hands the run's events to its view."""

import threading
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import Any

from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.stream import Stream
from agentcell.driver import Event
from agentcell.notebook.steps.areas import OutputArea

WIDGET_MARK = "agentcell_widget"
"""The key in an output's metadata by which the extension knows our widgets, once their kernel is gone."""

_WIDGET = "application/vnd.jupyter.widget-view+json"
_PLACEHOLDER = "The agent is working… If this stays, `%agentcell show` has the run."


class CellOutput:
    """One output of a cell or a chat. Whatever is shown in it takes the place of what was shown before."""

    def __init__(self, area: OutputArea) -> None:
        self.is_shown = False
        self._area = area
        self._id = uuid.uuid4().hex

    def show_widget(self, model_id: str) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": model_id}
        self.show({_WIDGET: view, "text/plain": _PLACEHOLDER}, {WIDGET_MARK: "run"})

    def show(self, data: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        self._area.display(data, metadata, self._id, update=self.is_shown)
        self.is_shown = True


class EventReader(threading.Thread):
    """A thread that reads a run's events. It starts at once, and `finished` is done after the last one.

    Args:
        stream: The run.
        show: Called with each event. It must not raise.
        attended: Whether a person can answer. If not, the run deals with a request instead of waiting.
    """

    def __init__(self, stream: Stream, show: Callable[[Event], None], *, attended: bool) -> None:
        super().__init__(name="agentcell-events", daemon=True)
        self.events: list[Event] = []
        self.finished: Future[None] = Future()
        self._stream = stream
        self._show = show
        self._attended = attended
        self._reader = iter(stream)  # Made here, so that the run has a reader before anyone waits for it.
        self.start()

    def run(self) -> None:
        try:
            for event in self._reader:
                self._take(event)
                if isinstance(event, ApprovalRequest) and not self._attended:
                    break
            del self._reader
            with suppress(Exception):  # It is in the last event too.
                self._stream.result()
            for event in islice(self._stream, len(self.events), None):
                self._take(event)
        finally:
            self.finished.set_result(None)

    def _take(self, event: Event) -> None:
        self.events.append(event)
        self._show(event)
