"""Shows a cell's run while the cell blocks, gets its requests answered, and leaves the saved output."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from IPython.display import display

from agentcell.agents.approvals import ApprovalRequest
from agentcell.agents.result import Result
from agentcell.agents.stream import Stream
from agentcell.agents.transcript import Transcript
from agentcell.driver import Event, RunStarted
from agentcell.notebook.desk import Desk
from agentcell.notebook.main_thread import MainThread
from agentcell.notebook.session import Session
from agentcell.notebook.views.cards import typed_prompt
from agentcell.notebook.views.static import bundle
from agentcell.notebook.views.terminal import TerminalView

if TYPE_CHECKING:
    from agentcell.notebook.views.live import LiveView

_WIDGET = "application/vnd.jupyter.widget-view+json"
_PATIENCE_SECONDS = {True: 30, None: 8, False: 1}
"""How long a widget may take to answer before `input()` asks instead, by whether the last one did."""


class Screen:
    """One cell's output: a widget, a terminal, or nothing until `close` leaves the saved output."""

    def __init__(self, session: Session, main: MainThread) -> None:
        self.events: list[Event] = []
        """Of the last run that was followed."""
        self._session = session
        self._main = main
        self._desk = Desk(session.always_allowed)
        self._headless = session.kernel.headless
        self._terminal = TerminalView() if session.kernel.ipykernel is None else None
        self._live: LiveView | None = None
        self._handle: Any = None
        self._stream: Stream | None = None
        self._deadline = 0.0

    def follow(self, stream: Stream) -> Result:
        """Block until the run ends, lending this thread to its tools. An interrupt cancels it."""
        self._stream, self.events = stream, []
        finished: Future[None] = Future()
        reader = threading.Thread(
            target=self._read, args=(stream, finished), name="agentcell-events", daemon=True
        )
        try:
            with stream:
                if not (self._headless or self._terminal or self._live):
                    self._open_widget()
                tap = self._session.tap if self._live else None
                with tap.blocking() if tap else nullcontext():
                    reader.start()
                    self._main.serve(until=finished)
        finally:
            if reader.ident:
                reader.join()
        finished.result()
        return stream.result()

    def close(self, metadata: Mapping[str, Any]) -> None:
        if self._terminal or not self.events:
            return
        saved = bundle(Transcript(self.events))
        if self._live is None:
            display(saved, raw=True, metadata=metadata)
            return
        self._handle.update(saved, raw=True, metadata=metadata)
        if self._live.connected.is_set() or time.monotonic() > self._deadline:
            self._session.widgets_show = self._live.connected.is_set()
        if (
            self._live.pages < 2
        ):  # A page that was reloaded ignores the update, and goes on showing the widget.
            self._live.close()

    def _open_widget(self) -> None:
        from agentcell.notebook.views.live import LiveView

        self._live = LiveView(self._desk, self._stop, self._session.tap)
        view = {"version_major": 2, "version_minor": 0, "model_id": self._live.model_id}
        self._handle = display(
            {_WIDGET: view, "text/plain": "The agent is working…"}, raw=True, display_id=True
        )
        self._deadline = time.monotonic() + (
            _PATIENCE_SECONDS[self._session.widgets_show] if self._session.tap else 0
        )

    def _stop(self) -> None:
        if self._stream:
            self._stream.cancel()

    def _read(self, stream: Stream, finished: Future[None]) -> None:
        try:
            for event in stream:
                self._show(event)
                if self._headless and isinstance(event, ApprovalRequest):
                    break  # With no reader, the run deals with a request instead of waiting.
            with suppress(Exception):  # `follow` raises it.
                stream.result()
            for event in islice(stream, len(self.events), None):
                self._show(event)
        except Exception as error:
            finished.set_exception(error)
        else:
            finished.set_result(None)

    def _show(self, event: Event) -> None:
        self.events.append(event)
        if isinstance(event, ApprovalRequest) and not self._desk.admit(event):
            return
        if view := self._live or self._terminal:
            view.add(event)
        if isinstance(event, ApprovalRequest) and not self._headless:
            self._main.submit(self._ask_by_typing, event)

    def _ask_by_typing(self, request: ApprovalRequest) -> None:
        """Unless a browser shows the buttons."""
        if self._live:
            if self._live.connected.wait(max(0, self._deadline - time.monotonic())):
                return
            self._live.take_buttons_off(request)
        started = self.events[0]
        assert isinstance(started, RunStarted)
        try:
            while request.is_open:
                self._desk.answer_typed(request, input(typed_prompt(request.ask, started.boundary)))
        except EOFError:
            self._stop()
