"""Reads a run's events on a thread of its own, and hands them to a view."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice

from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.stream import Stream
from agentcell.driver import Event, RunFinished
from agentcell.notebook.views.answers import Desk


class Follower:
    """Starts at once. `finished` is done when `show` has had the last event.

    Args:
        stream: The run.
        desk: It answers what is always allowed, and `show` never sees those requests.
        show: Called with each event.
        attended: Whether a person can answer. If not, the run deals with a request instead of waiting.
    """

    def __init__(self, stream: Stream, desk: Desk, show: Callable[[Event], None], *, attended: bool) -> None:
        self.events: list[Event] = []
        self.finished: Future[None] = Future()
        self._stream = stream
        self._desk = desk
        self._show = show
        self._attended = attended
        self._reader = iter(stream)  # Made here, so that the run has a reader before anyone waits for it.
        threading.Thread(target=self._read, name="agentcell-events", daemon=True).start()

    @property
    def error(self) -> str:
        """Why the run failed, once it has."""
        return next((event.error for event in self.events[-1:] if isinstance(event, RunFinished)), "")

    def _read(self) -> None:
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
        except Exception as error:
            self.finished.set_exception(error)
        else:
            self.finished.set_result(None)

    def _take(self, event: Event) -> None:
        self.events.append(event)
        if not isinstance(event, ApprovalRequest) or self._desk.admit(event):
            self._show(event)
